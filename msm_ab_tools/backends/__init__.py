"""The Backend protocol, and the back ends for a model in memory and for a model on a server.

The back ends that need lm_eval are in `harness`.
"""
