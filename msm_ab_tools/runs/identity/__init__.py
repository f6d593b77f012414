"""What a run is, and the labels that runs are shown under."""
