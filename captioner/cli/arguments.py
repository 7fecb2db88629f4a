"""Argument types that the commands share."""

import argparse
from pathlib import Path


def path(text: str) -> Path:
    """Shells leave `~` alone inside quotes and after `--option=`."""
    return Path(text).expanduser()


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of 1 or more, not {text!r}")
    return int(text)
