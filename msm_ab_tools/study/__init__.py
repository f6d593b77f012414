"""Running a study: planning its runs, scoring them and storing the results."""
