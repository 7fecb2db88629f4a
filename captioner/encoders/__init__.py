"""The CNN, the features that it gives, and their cache."""
