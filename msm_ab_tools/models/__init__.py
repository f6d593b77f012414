"""Which model is meant: sources, checkpoints, adapters and their hashes."""
