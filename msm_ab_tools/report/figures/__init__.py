"""The figures of `msmab plot` and of the report."""
