"""Everything that imports lm_eval: the task, the back end, and writing its files."""
