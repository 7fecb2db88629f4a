"""`captioner inspect`: report what a data set holds, before training."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from captioner.cli.arguments import path, shell_quote
from captioner.datasets.source import DataSource

if TYPE_CHECKING:
    from captioner.datasets.survey import Survey

EXAMPLES = 5
FEW_PICTURES = 1000


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="captioner inspect",
        description="Report a data set's form, splits, captions and faults. Exits with 1 if pictures have faults.",
        epilog="Options can also be typed as they are for train, such as data.caption_column=NAME.",
    )
    parser.add_argument("root", type=path, metavar="DIR", help="the data set's folder, or its captions file")
    presets = ["custom", "coco", "coco_karpathy", "flickr8k", "flickr30k"]
    parser.add_argument("--data", dest="name", choices=presets, default="custom", help="the preset (default: custom)")
    parser.add_argument("--annotations", type=path, metavar="FILE", help="the captions file, in full or from DIR")
    parser.add_argument("--images", type=path, metavar="FOLDER", help="the pictures folder, in full or from DIR")
    for column in ("image", "caption", "split", "style", "names", "objects"):
        parser.add_argument(f"--{column}-column", metavar="NAME", help=f"the column or JSON key of the {column}")
    parser.add_argument("--instances", type=path, metavar="FILE", help="COCO's object labels, in full or from DIR")
    parser.add_argument("--year", type=int, choices=[2014, 2017], help="COCO's edition (default: the newest in DIR)")
    for split in ("val", "test"):
        explanation = f"the share of pictures for a {split} split, if one is made (default: 0.1, or 0 if they are few)"
        parser.add_argument(f"--{split}-fraction", type=float, metavar="F", help=explanation)
    parser.add_argument("--quick", action="store_true", help="do not open the pictures")
    parser.add_argument("--all", action="store_true", help=f"list every fault, not the first {EXAMPLES} of each kind")
    args = parser.parse_args([_as_option(argument) for argument in argv])
    if args.root.is_file():
        args.root, args.annotations = args.root.parent, path(args.root.name)
    for key in ("annotations", "images"):  # The shell completes paths from here, not from DIR.
        if (given := getattr(args, key)) and given.exists() and not (args.root / given).exists():
            setattr(args, key, given.absolute())
    source = DataSource(**{field.name: getattr(args, field.name) for field in fields(DataSource)})

    from captioner.datasets.loading import load_dataset
    from captioner.datasets.survey import survey

    dataset = load_dataset(source)
    found = survey(dataset, open_pictures=not args.quick)
    example = next(iter(dataset.splits.values()))[0]
    print(f"Form: {dataset.form}\nExample: {example.path}: {example.captions[0][:200]}\n")
    _print_splits(found)
    _print_faults(found, args.quick, None if args.all else EXAMPLES)
    if len(dataset.splits.get("train", ())) < FEW_PICTURES:
        print("\nWith so few pictures, add init_from=bundled to start from the model that was trained on COCO.")
    print(f"\nTo train:\n  {train_command(source)}")
    return 1 if found.missing or found.broken or found.shared else 0


def train_command(source: DataSource) -> str:
    changed = [field.name for field in fields(source)[1:] if getattr(source, field.name) != field.default]
    overrides = (f"data.{key}={shell_quote(str(getattr(source, key)))}" for key in changed)
    return f"captioner train data={source.name} {' '.join(overrides)}"


def _as_option(argument: str) -> str:
    """Error messages name train's keys, so those work here too."""
    if not (match := re.fullmatch(r"data(?:\.(\w+))?=(.*)", argument)):
        return argument
    return match[2] if match[1] == "root" else f"--{(match[1] or 'data').replace('_', '-')}={match[2]}"


def _print_splits(found: Survey) -> None:
    print("Split  Pictures  Captions  Tokens: least  median  most  In vocabulary")
    for name, split in found.splits.items():
        lengths = split.lengths
        print(
            f"{name:<5}{split.pictures:>10,}{len(lengths):>10,}"
            f"{lengths[0]:>15}{lengths[len(lengths) // 2]:>8}{lengths[-1]:>6}{split.coverage:>15.1%}"
        )
    print(f"\nVocabulary: {found.words:,} words")


def _print_faults(found: Survey, quick: bool, limit: int | None) -> None:
    from captioner.text.vocabulary import MAX_CAPTION_TOKENS

    shared = [" = ".join(f"{file} ({split})" for split, file in copies) for copies in found.shared]
    faults: dict[str, Sequence[object] | None] = {
        f"Training captions over {MAX_CAPTION_TOKENS} tokens, which are left out": found.too_long,
        "Missing pictures": found.missing,
        "Broken pictures": None if quick else found.broken,
        "Pictures in two splits" + (", by name only" if quick else ""): shared,
    }
    for title, items in faults.items():
        print(f"{title}: {'not checked' if items is None else len(items) or 'none'}")
        for item in (items or [])[:limit]:
            print(f"  {item}")
        if items and limit and len(items) > limit:
            print(f"  and {len(items) - limit:,} more; --all lists them")
