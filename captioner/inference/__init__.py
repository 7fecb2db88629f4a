"""Captioning with a trained model, in torch or from an exported file."""
