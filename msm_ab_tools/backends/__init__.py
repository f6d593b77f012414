"""What answers prompts: the protocol, a model in memory, and servers. `harness` has the others."""
