"""What a run is, which stored results are current, and the labels that runs are shown under."""
