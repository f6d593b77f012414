"""The statistics take arrays and return estimates. They read no files and print nothing."""
