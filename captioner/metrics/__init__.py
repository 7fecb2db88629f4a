"""Caption metrics. Nothing here imports torch."""
