"""Figures and pages. Nothing here imports torch."""
