"""Turning a decoder's next-word scores into captions, blind to the kind of decoder."""
