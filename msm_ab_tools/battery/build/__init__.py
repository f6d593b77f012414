"""Turning a source of A/B pairs into a battery."""
