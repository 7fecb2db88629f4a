"""Finding, loading and preprocessing pictures, and knowing a picture again."""

MAX_PIXELS = 300_000_000
