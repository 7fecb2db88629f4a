"""Caption metrics. Nothing here imports torch, unless CLIPScore is asked for."""
