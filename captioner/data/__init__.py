"""Annotations, pictures and the features made from them."""
