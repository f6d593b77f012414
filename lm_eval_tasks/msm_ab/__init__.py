"""The task and group configs. This file only lets the entry point name the folder."""
