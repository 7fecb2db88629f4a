"""Captions to tokens to ids, and back."""
