"""One self-contained HTML page of captions, to be sorted, searched and pointed at."""

import base64
import bisect
import io
import logging
import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from tqdm import tqdm

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError
from captioner.reports.captioned import CaptionedPicture
from captioner.reports.overlay import PALETTE, levels, thumbnail

logger = logging.getLogger(__name__)

MAX_IMAGES = 5000  # The usual COCO test and validation splits fit whole.
THUMBNAIL_BOX = (320, 240)
CONFIDENCE = "Confidence"


class _Card(NamedTuple):
    rank: float
    image: Path
    fields: dict[str, Any]  # what the page's script reads


class Report:
    """Collects entries for a page. Past `limit` it keeps the worst half and the best half, and the page says so."""

    def __init__(self, title: str, summary: Mapping[str, str] | None = None, *, limit: int = MAX_IMAGES) -> None:
        self.title = title
        self.summary = dict(summary or {})
        self._limit = limit
        self._total = 0
        self._measures: list[str] = []  # The first one ranks the cards.
        self._cards: list[_Card] = []  # worst first

    def add(self, entry: CaptionedPicture) -> None:
        scores = {name: float(score) for name, score in entry.scores.items() if math.isfinite(score)}
        scores[CONFIDENCE] = _confidence(entry)
        self._measures += [name for name in sorted(scores, key=lambda n: n != "CIDEr-D") if name not in self._measures]
        fields = {
            "caption": entry.caption,
            "words": list(entry.words),
            "probabilities": [round(float(probability), 4) for probability in entry.probabilities],
            "references": list(entry.references),
            "scores": {name: round(score, 3) for name, score in scores.items()},
        }
        if entry.attention is not None:
            fields |= {"grid": entry.attention.shape[1:], "attention": _base64(levels(entry.attention).tobytes())}
        card = _Card(scores.get(self._measures[0], 0), entry.image, fields)
        bisect.insort(self._cards, card, key=lambda card: card.rank)
        self._total += 1
        if len(self._cards) > self._limit:
            del self._cards[self._limit // 2]

    def write(self, path: Path) -> None:
        """Write the page. Pictures are read only now, so none is decoded just to be dropped."""
        images = [card.image.absolute() for card in self._cards]
        # Names keep the folders that tell them apart, and give away nothing else about this computer.
        shared = len(os.path.commonprefix([image.parent.parts for image in images]))  # noqa: RUF071 - whole parts
        templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "assets"), autoescape=True)
        with ThreadPoolExecutor(os.cpu_count()) as pool, atomic_write(path) as file:
            photos = tqdm(pool.map(_photo, images), "Report", len(images), leave=False, unit="image", disable=None)
            page = templates.get_template("page.html").generate(
                title=self.title,
                summary=self.summary,
                total=self._total,
                kept=len(images),
                measures=self._measures,
                has_attention=any("attention" in card.fields for card in self._cards),
                palette=PALETTE.tolist(),
                cards=(
                    {**card.fields, "name": "/".join(image.parts[shared:]), "photo": photo}
                    for card, image, photo in zip(self._cards, images, photos, strict=True)
                ),
            )
            try:
                file.writelines(chunk.encode(errors="replace") for chunk in page)
            finally:
                pool.shutdown(cancel_futures=True)  # Ctrl-C should not wait for thousands of thumbnails.


def _confidence(entry: CaptionedPicture) -> float:
    """The geometric mean of the words' probabilities, times 100; a product would just rank captions by length."""
    count = len(entry.probabilities)
    return 100 * math.prod(float(probability) ** (1 / count) for probability in entry.probabilities) if count else 0


def _photo(path: Path) -> dict[str, Any] | None:
    try:
        photo = thumbnail(path, THUMBNAIL_BOX)
    except CaptionerError as error:
        logger.warning("no thumbnail in the report: %s", error)
        return None
    encoded = io.BytesIO()
    photo.save(encoded, "WEBP", quality=60, method=1)
    return {"width": photo.width, "height": photo.height, "webp": _base64(encoded.getvalue())}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
