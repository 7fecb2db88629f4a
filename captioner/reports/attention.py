"""A sheet that shows where the model looked for each word of a caption."""

import math
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError
from captioner.reports.captioned import CaptionedPicture
from captioner.reports.fonts import font_for
from captioner.reports.overlay import levels, overlay, thumbnail

PHOTO_SIDE = 280
MIN_CELL_WIDTH = 170  # Leaves room for the label of a tall, narrow photo.
LABEL_HEIGHT = 42
GAP = 16
MAX_COLUMNS = 5
INK, FAINT_INK, TRACK, ACCENT = "#1b1f27", "#667085", "#e4e7ec", "#d97a06"


def save_attention_figure(entry: CaptionedPicture, path: Path) -> None:
    """Write a PNG: the plain photo, then the photo under each word's attention, with the word and its probability."""
    if entry.attention is None:
        raise CaptionerError("this model has no attention to draw; use an attention LSTM or a Transformer")
    photo = thumbnail(entry.image, (PHOTO_SIDE, PHOTO_SIDE))
    cells = [_cell(photo, entry.image.name)]
    for word, probability, grid in zip(entry.words, entry.probabilities, levels(entry.attention), strict=True):
        cells.append(_cell(overlay(photo, grid), word, probability))

    rows = math.ceil(len(cells) / MAX_COLUMNS)
    columns = math.ceil(len(cells) / rows)  # Evens the rows out: 4 + 4 + 3 rather than 5 + 5 + 1.
    step_x, step_y = cells[0].width + GAP, cells[0].height + GAP
    sheet = Image.new("RGB", (GAP + columns * step_x, GAP + rows * step_y), "white")
    for index, cell in enumerate(cells):
        sheet.paste(cell, (GAP + index % columns * step_x, GAP + index // columns * step_y))
    with atomic_write(path, durable=False) as file:
        sheet.save(file, "PNG", compress_level=1)  # Photos barely shrink at the slower levels.


def _cell(photo: Image.Image, label: str, probability: float | None = None) -> Image.Image:
    width = max(photo.width, MIN_CELL_WIDTH)
    cell = Image.new("RGB", (width, photo.height + LABEL_HEIGHT), "white")
    cell.paste(photo, ((width - photo.width) // 2, 0))
    draw = ImageDraw.Draw(cell)
    baseline = photo.height + 31
    if probability is None:
        _write(draw, label, (0, baseline), "ls", size=15, room=width, colour=FAINT_INK)
        return cell
    top = photo.height + 4
    draw.rectangle((0, top, width, top + 3), TRACK)
    draw.rectangle((0, top, round(width * probability), top + 3), ACCENT)
    _write(draw, label, (0, baseline), "ls", size=21, room=width - 50, colour=INK)
    _write(draw, f"{probability:.0%}", (width, baseline), "rs", size=16, room=50, colour=FAINT_INK)
    return cell


def _write(
    draw: ImageDraw.ImageDraw, text: str, at: tuple[int, int], anchor: str, *, size: int, room: int, colour: str
) -> None:
    """Draw one line within `room` pixels: smaller if it is too long, and cut short if that is not enough."""
    text = "".join(character if character.isprintable() else " " for character in text)
    font = ImageFont.truetype(font_for(text), size)
    if (length := font.getlength(text)) > room:
        font = font.font_variant(size=max(12, int(size * room / length)))
    while font.getlength(text) > room:
        text = text[: len(text) * 9 // 10 - 1] + "…"
    draw.text(at, text, colour, font, anchor)
