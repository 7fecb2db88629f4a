"""Finding, loading and preprocessing pictures, and knowing a picture again."""

from pathlib import Path

MAX_PIXELS = 300_000_000
STANDARD_INPUT = Path("-")
