"""Exact next-token scores and adapters, with torch and without lm_eval."""
