"""What the report and the server's page share: their templates, and the data from which card.js draws a card."""

import base64
import io
import math
from typing import Any

import jinja2
from PIL import Image

from captioner.reports.captioned import CaptionedPicture
from captioner.reports.overlay import PALETTE, levels

CONFIDENCE = "Confidence"


def template(package: str, name: str) -> jinja2.Template:
    """A page from the package's `assets` folder. It can extend and include the files in ours."""
    loaders = [jinja2.PackageLoader(owner, "assets") for owner in (package, __package__)]
    environment = jinja2.Environment(loader=jinja2.ChoiceLoader(loaders), autoescape=True)
    return environment.get_template(name, globals={"palette": PALETTE.tolist()})


def caption_fields(entry: CaptionedPicture) -> dict[str, Any]:
    scores = dict(entry.scores) | ({} if entry.confidence is None else {CONFIDENCE: 100 * entry.confidence})
    fields = {
        "caption": entry.caption,
        "words": list(entry.words),
        "probabilities": [round(float(probability), 4) for probability in entry.probabilities],
        "references": list(entry.references),
        "scores": {name: round(float(score), 3) for name, score in scores.items() if math.isfinite(score)},
    }
    if entry.attention is not None:
        fields |= {"grid": entry.attention.shape[1:], "attention": _base64(levels(entry.attention).tobytes())}
    return fields


def photo_fields(photo: Image.Image, quality: int) -> dict[str, Any]:
    encoded = io.BytesIO()
    photo.save(encoded, "WEBP", quality=quality, method=1)
    return {"width": photo.width, "height": photo.height, "webp": _base64(encoded.getvalue())}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
