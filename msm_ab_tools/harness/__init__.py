"""Everything that imports lm_eval: the task, the back end and the sweep."""
