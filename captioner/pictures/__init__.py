"""Finding, loading and preprocessing pictures, and knowing a picture again."""
