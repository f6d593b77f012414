"""Running a study: its file, its plan, its cells on disk, and models in memory."""
