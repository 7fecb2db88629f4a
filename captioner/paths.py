"""Paths as people type them."""

import os
from pathlib import Path


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Shells leave `~` alone inside quotes and after `=`. `Path.expanduser` would raise on "~draft.jpg"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111
