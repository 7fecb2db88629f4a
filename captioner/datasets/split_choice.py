"""How to make a model's automatic splits again, so that its validation and test pictures stay the same ones."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError

SPLIT_FILE = "split.json"  # In a run's folder.


@dataclass(frozen=True)
class SplitChoice:
    """The arguments of `load_dataset` that decide it."""

    held_out: Mapping[str, str] | None = None
    keep_twins: bool = True

    @classmethod
    def of_run(cls, folder: Path, *, format_1: bool) -> "SplitChoice":
        """A run of format 1 stored no split, and drew it by the pictures' names alone."""
        try:
            return cls(dict(json.loads((folder / SPLIT_FILE).read_bytes())))
        except FileNotFoundError:
            return cls(keep_twins=not format_1)
        except (ValueError, TypeError, RecursionError) as error:
            raise CaptionerError(f"{folder / SPLIT_FILE}: damaged; delete it to have the split drawn again") from error


def save_split(held_out: Mapping[str, str], folder: Path) -> None:
    with atomic_write(folder / SPLIT_FILE) as file:
        file.write(json.dumps(held_out, indent=0).encode())
