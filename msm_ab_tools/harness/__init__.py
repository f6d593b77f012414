"""All code that imports lm_eval: msm-ab's tasks, its model loader, and writing result files."""
