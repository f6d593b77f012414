"""Computes exact next-token scores and applies adapters, with torch and without lm_eval."""
