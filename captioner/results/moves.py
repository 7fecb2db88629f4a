"""Telling, by their content, where the pictures of an earlier run have gone."""

from collections import defaultdict, deque
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from captioner.datasets.records import ImageId
from captioner.results.writer import FileState, read_state


class Missing(NamedTuple):
    image: ImageId  # As its row spells it.
    name: str  # Of its file, without the folder.
    digest: str


def find_moves(missing: list[Missing], newcomers: Iterable[Path]) -> dict[ImageId, tuple[Path, FileState]]:
    """Each missing picture's new place. Among copies of one picture, those that kept their names are paired first."""
    states = {path: read_state(path) for path in newcomers} if missing else {}
    moves: dict[ImageId, tuple[Path, FileState]] = {}
    for by_name in (True, False):
        waiting: dict[tuple[str, str], deque[Path]] = defaultdict(deque)
        for path, state in states.items():
            waiting[state.digest, path.name if by_name else ""].append(path)
        for image, name, digest in missing:
            if image not in moves and (paths := waiting.get((digest, name if by_name else ""))):
                moves[image] = paths[0], states.pop(paths.popleft())
    return moves
