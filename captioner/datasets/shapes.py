"""Generated scenes of coloured shapes: a data set that needs no download, and where every object's place is known."""

import json
import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from captioner.atomic import atomic_write
from captioner.errors import CaptionerError, Setting

SPLITS = {"train2017": 400, "val2017": 50, "test": 50}
COLOURS = {
    "red": (220, 40, 40),
    "green": (40, 160, 60),
    "blue": (40, 80, 220),
    "yellow": (240, 205, 30),
    "purple": (140, 50, 180),
    "black": (25, 25, 25),
}
KINDS = ("circle", "square", "triangle")


@dataclass(frozen=True)
class Shape:
    colour: str
    kind: str
    x: float  # Of its centre, as a share of the picture's width.
    y: float
    radius: float

    def __str__(self) -> str:
        return f"{self.colour} {self.kind}"


def random_scene(rng: random.Random) -> list[Shape]:
    """One shape, or two of different colours: side by side (the left one first), or stacked (the upper one first)."""

    def place(colour: str, x: float, y: float) -> Shape:
        x, y = (value + rng.uniform(-0.05, 0.05) for value in (x, y))
        return Shape(colour, rng.choice(KINDS), x, y, rng.uniform(0.13, 0.18))

    first, second = rng.sample(list(COLOURS), 2)
    across = rng.uniform(0.25, 0.75)
    layout = rng.randrange(3)
    if layout == 0:
        return [place(first, across, rng.uniform(0.25, 0.75))]
    if layout == 1:
        return [place(first, 0.25, across), place(second, 0.75, across)]
    return [place(first, across, 0.25), place(second, across, 0.75)]


def draw(scene: list[Shape], size: tuple[int, int] = (224, 224), background: int = 240) -> Image.Image:
    image = Image.new("RGB", size, (background,) * 3)
    pen = ImageDraw.Draw(image)
    for shape in scene:
        circle = (shape.x * size[0], shape.y * size[1], shape.radius * min(size))
        if shape.kind == "circle":
            pen.circle(circle[:2], circle[2], COLOURS[shape.colour])
        else:
            pen.regular_polygon((*circle[:2], 1.2 * circle[2]), 3 + (shape.kind == "square"), 0, COLOURS[shape.colour])
    return image


def describe(scene: list[Shape], rng: random.Random) -> list[str]:
    if len(scene) == 1:
        phrases = [f"a {scene[0]}", f"a single {scene[0]}", f"a {scene[0]} on its own"]
    else:
        first, second = scene
        side_by_side = second.x - first.x > second.y - first.y
        relation, converse = ("to the left of", "to the right of") if side_by_side else ("above", "below")
        phrases = [f"a {first} {relation} a {second}", f"a {second} {converse} a {first}", f"a {first} and a {second}"]
    return [f"{rng.choice(['', '', 'there is ', 'a drawing of '])}{phrase}.".capitalize() for phrase in phrases]


def generate_shapes(root: Path) -> None:
    """Write the set in COCO's layout, unless it is there already. It is the same every time."""
    mark = root / ".shapes"
    if root.is_dir() and any(root.iterdir()) and not mark.exists():
        raise CaptionerError(
            f"{root} holds other files, so shapes are not drawn into it. To read it, use ", Setting("data", "custom")
        )
    root.mkdir(parents=True, exist_ok=True)
    mark.touch()
    number = 0
    for split, count in SPLITS.items():
        annotations = root / "annotations" / f"captions_{split}.json"
        ids, number = range(number, number + count), number + count
        if annotations.exists():
            continue
        names, captions = [], []
        for image_id in ids:
            rng = random.Random(image_id)
            scene = random_scene(rng)
            names.append({"id": image_id, "file_name": f"scene_{image_id:03}.png"})
            captions += [{"image_id": image_id, "caption": caption} for caption in describe(scene, rng)]
            folder = "train2017" if split == "train2017" else "val2017"
            with atomic_write(root / folder / f"scene_{image_id:03}.png", durable=False) as file:
                draw(scene, background=rng.randint(215, 255)).save(file, "PNG", compress_level=1)
        document = {"images": names, "annotations": [{"id": n, **note} for n, note in enumerate(captions)]}
        with atomic_write(annotations) as file:
            file.write(json.dumps(document).encode())
