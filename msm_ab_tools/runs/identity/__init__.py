"""Deciding which results belong to the same run, and giving each run a label."""
