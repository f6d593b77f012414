"""Which runs a study file or a folder stands for."""
