"""This package turns stored runs into levels, contrasts and leaderboards."""
