"""One self-contained HTML page of captions, to be sorted, searched, pointed at and corrected."""

import bisect
import hashlib
import json
import logging
import math
import os
import re
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from tqdm import tqdm

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError
from captioner.reports.captioned import CaptionedPicture
from captioner.reports.cards import CONFIDENCE, caption_fields, photo_fields, template
from captioner.reports.overlay import thumbnail
from captioner.text.cells import FORMULA, UNSAFE
from captioner.text.scripts import UNSPACED

logger = logging.getLogger(__name__)

MAX_IMAGES = 5000  # The usual COCO test and validation splits fit whole.
MAX_NAMED = 100  # For each reason, the page names this many of the missing pictures and counts the rest.
THUMBNAIL_BOX = (320, 240)


class _Card(NamedTuple):
    rank: float
    image: Path
    fields: dict[str, Any]  # what the page's script reads


class Report:
    """Collects entries for a page. Past `limit` it keeps the worst half and the best half, and the page says so.

    Pictures are named by their paths inside `root`, or else inside the deepest folder that holds them all. So the page
    gives away nothing else about this computer.
    """

    def __init__(
        self, title: str, summary: Mapping[str, str] | None = None, *, root: Path | None = None, limit: int = MAX_IMAGES
    ) -> None:
        self.title = title
        self.summary = dict(summary or {})
        self.interrupted = False  # Set it if the run stopped before it had seen every picture.
        self._root = _absolute(root).parts if root else None
        self._limit = limit
        self._total = 0
        self._measures: list[str] = []  # The first one ranks the cards.
        self._cards: list[_Card] = []  # worst first
        self._missing: Counter[str] = Counter()  # by reason
        self._missing_named: dict[str, list[Path]] = {}

    def add(self, entry: CaptionedPicture) -> None:
        fields = caption_fields(entry)
        scores = fields["scores"]
        self._measures += [name for name in sorted(scores, key=lambda n: n != "CIDEr-D") if name not in self._measures]
        rank = scores.get(self._measures[0], math.inf) if scores else math.inf
        self._enclose(entry.image)
        bisect.insort(self._cards, _Card(rank, entry.image, fields), key=lambda card: card.rank)
        self._total += 1
        if len(self._cards) > self._limit:
            del self._cards[self._limit // 2]

    def leave_out(self, image: Path, reason: str | CaptionerError) -> None:
        """Have the page say that it lacks this picture, and why."""
        reason = str(reason).rpartition(f"{image.name}: ")[2]  # A picture's error starts with its path.
        self._enclose(image)
        self._missing[reason] += 1
        if self._missing[reason] <= MAX_NAMED:
            self._missing_named.setdefault(reason, []).append(image)

    def write(self, path: Path) -> Path:
        """Write the page and return its path: a page that lacks pictures goes beside a fuller one, not over it."""
        if (self.interrupted or self._missing) and _pictures_covered(path) > self._total:
            logger.warning("Keeping %s, because the new report lacks some pictures.", path)
            path = path.with_stem(f"{path.stem}.incomplete")
        images = [card.image for card in self._cards]
        # Pictures are read only now, so none is decoded just to be dropped.
        with ThreadPoolExecutor(os.cpu_count()) as pool, atomic_write(path) as file:
            photos = tqdm(pool.map(_photo, images), "Report", len(images), leave=False, unit="image", disable=None)
            page = template(__package__, "report.html").generate(
                title=self.title,
                summary=self.summary,
                total=self._total,
                kept=len(images),
                interrupted=self.interrupted,
                missing=self._missing,
                missing_names={why: list(map(self._name, named)) for why, named in self._missing_named.items()},
                measures=self._measures,
                has_attention=any("attention" in card.fields for card in self._cards),
                patterns={"unspaced": UNSPACED, "unsafe": UNSAFE.pattern, "formula": FORMULA},
                cards=map(self._record, self._cards, photos),
            )
            try:
                file.writelines(chunk.encode(errors="replace") for chunk in page)
            finally:
                pool.shutdown(cancel_futures=True)  # Ctrl-C should not wait for thousands of thumbnails.
        return path

    def _enclose(self, image: Path) -> None:
        folder = _absolute(image).parent.parts
        known = folder if self._root is None else self._root
        self._root = tuple(os.path.commonprefix([known, folder]))  # noqa: RUF071 - whole parts

    def _name(self, image: Path) -> str:
        return "/".join(_absolute(image).parts[len(self._root or ()) :])

    def _record(self, card: _Card, photo: dict[str, Any] | None) -> dict[str, Any]:
        # The browser keeps a correction under this key. It follows the picture into a later report, but never reaches
        # another picture of the same name, or covers a caption that a person has since written in the captions file.
        name, from_model = self._name(card.image), CONFIDENCE in card.fields["scores"]
        identity = json.dumps([name, photo, None if from_model else card.fields["caption"]])
        return {**card.fields, "name": name, "photo": photo, "key": hashlib.sha256(identity.encode()).hexdigest()[:24]}


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - Drops `..` and, unlike `resolve`, keeps the names of links.


def _pictures_covered(page: Path) -> float:
    """By the report that is at this path. A file that does not say is taken to be complete."""
    if not page.is_file():
        return 0
    with page.open("rb") as file:
        stated = re.search(rb'<meta name="pictures" content="(\d+)">', file.read(1024))
    return int(stated[1]) if stated else math.inf


def _photo(path: Path) -> dict[str, Any] | None:
    try:
        return photo_fields(thumbnail(path, THUMBNAIL_BOX), quality=60)
    except CaptionerError as error:
        logger.warning("no thumbnail in the report: %s", error)
        return None


def is_report(file: Path) -> bool:
    """Whether captioner wrote this file. The reports of every release start with the same security policy."""
    if not file.is_file():
        return False
    with file.open("rb") as page:
        start = page.read(1024)
    return start.startswith(b"<!doctype html>") and b"default-src 'none'; img-src data:; style-src" in start
