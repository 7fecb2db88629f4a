"""A whole model, and its file."""
