"""What answers prompts: the protocol, and a model in memory. `harness` has the others."""
