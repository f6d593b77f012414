"""Levels, contrasts and leaderboards from audited runs."""
