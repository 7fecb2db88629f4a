"""`captioner inspect`: report what a data set holds, before training."""

from __future__ import annotations

import argparse
import re
from collections.abc import Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from captioner.cli.arguments import path, shell_quote
from captioner.cli.memory import no_garbage_collection
from captioner.datasets.source import DataSource

if TYPE_CHECKING:
    from captioner.datasets.loading import Dataset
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
    parser.add_argument("--sidecars", choices=["lines", "whole"], help="whether a caption is a line, or the whole file")
    parser.add_argument("--unsplit", choices=["train", "val", "test", "skip"], help="for pictures that are in no split")
    parser.add_argument("--year", type=int, choices=[2014, 2017], help="COCO's edition (default: the newest in DIR)")
    for split in ("val", "test"):
        explanation = f"the share of pictures for a {split} split, if one is made (default: 0.1, or 0 if they are few)"
        parser.add_argument(f"--{split}-fraction", type=float, metavar="F", help=explanation)
    parser.add_argument("--quick", action="store_true", help="do not open the pictures")
    parser.add_argument("--all", action="store_true", help="list every fault and all that is left out, not examples")
    args = parser.parse_args([_as_option(argument) for argument in argv])
    if args.root.is_file():
        args.root, args.annotations = args.root.parent, path(args.root.name)
    for key in ("annotations", "images", "instances"):  # The shell completes paths from here, not from DIR.
        if (given := getattr(args, key)) and given.exists() and not (args.root / given).exists():
            setattr(args, key, given.absolute())
    source = DataSource(**{field.name: getattr(args, field.name) for field in fields(DataSource)})

    from captioner.datasets.loading import load_dataset
    from captioner.datasets.survey import survey
    from captioner.metrics.tokenizer import tokenize

    with no_garbage_collection():
        dataset = load_dataset(source, keep_twins=not args.quick, quiet=True)
    found = survey(dataset.splits, tokenize, open_pictures=not args.quick)
    _print_description(dataset, args.all)
    _print_splits(found)
    _print_faults(found, args.quick, None if args.all else EXAMPLES)
    if len(dataset.splits.get("train", ())) < FEW_PICTURES:
        print("\nWith so few pictures, add init_from=bundled to start from the bundled model.")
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


def _print_description(dataset: Dataset, in_full: bool) -> None:
    description = dataset.description
    print(f"Form: {description.form}")
    for file in description.captions[: None if in_full else EXAMPLES]:
        reading = [f"{role}: {column}" for role, column in file.columns.items()]
        reading += [f"all in {file.split}"] if file.split and "split" not in file.columns else []
        print(f"  {file.path}: {file.caption_count:,} captions" + (f" ({'; '.join(reading)})" if reading else ""))
    if not in_full and len(description.captions) > EXAMPLES:
        print(f"  and {len(description.captions) - EXAMPLES:,} more files; --all lists them")
    made = [f"{split} drawn by captioner" for split in ("val", "test") if split in dataset.held_out.values()]
    print(f"Splits from: {', '.join([*description.splits_from, *made]) or 'nowhere, so all is for training'}")
    if description.styles:
        print(f"Styles: {', '.join(description.styles)}")
    example = next(iter(dataset.splits.values()))[0]
    print(f"Example: {example.path}: {example.captions[0][:200]}")
    print("Left out:" if description.left_out else "Left out: nothing")
    for line, items in zip(description.left_out_lines(), description.left_out.values(), strict=True):
        print(f"  {line}", *(dict.fromkeys(items) if in_full else ()), sep="\n    ")
    print()


def _print_splits(found: Survey) -> None:
    print("Split  Pictures  Captions  Tokens: least  median  most  Seen in train")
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
