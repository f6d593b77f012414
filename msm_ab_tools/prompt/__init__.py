"""Rendering a question into a context, and checking its tokens."""
