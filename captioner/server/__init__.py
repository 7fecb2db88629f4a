"""Captioning over HTTP. It needs the `serve` extra, and docs/serving.md describes it."""
