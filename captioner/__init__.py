"""Image captioning with a CNN encoder and interchangeable decoders."""

__version__ = "0.1.0"
