"""The options that add metrics, which `score`, `evaluate` and `compare` share."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from captioner.cli import arguments
from captioner.errors import CaptionerError, Setting

if TYPE_CHECKING:
    from captioner.datasets.records import Record
    from captioner.metrics.scorer import Scorer


def add_metric_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("more metrics").add_argument
    add("--meteor", action="store_true", help="add METEOR 1.5, which needs Java and the meteor extra")
    add("--chair", action="store_true", help="add CHAIR and object recall; the next two imply it")
    add("--instances", type=arguments.path, metavar="FILE", help="the pictures' objects: COCO's instances_*.json")
    add("--synonyms", type=arguments.path, metavar="FILE", help="CHAIR's word list (default: captioner's own)")
    add("--clipscore", action="store_true", help="add CLIPScore, which needs the pictures but no references")
    add("--clip", type=arguments.path, metavar="DIR", help="the same with another open_clip model than ViT-B/32")


def wants_clipscore(args: argparse.Namespace) -> bool:
    return bool(args.clipscore or args.clip)


class ChosenMetrics:
    """Whatever these options need is found or loaded at once, so that it cannot fail after the long work."""

    def __init__(self, args: argparse.Namespace) -> None:
        from captioner.metrics.meteor import require_meteor

        self._instances, self._synonyms, self._clip = args.instances, args.synonyms, None
        self._chair = bool(args.chair or args.instances or args.synonyms)
        if args.meteor:
            require_meteor()
        if args.synonyms:
            from captioner.metrics.objects import ObjectNames

            ObjectNames.load(args.synonyms)
        if wants_clipscore(args):
            from captioner.encoders.clip import Clip

            self._clip = Clip(args.clip, device=vars(args).get("device", "auto"))

    def label(self, records: Sequence["Record"]) -> Sequence["Record"]:
        """The records with the objects that CHAIR needs, if it is wanted."""
        if self._instances:
            from captioner.datasets.readers.instances import label_objects

            records = label_objects({"": list(records)}, self._instances)[""]
        if self._chair and all(record.objects is None for record in records):
            raise CaptionerError(
                "CHAIR needs the pictures' objects: give COCO's labels with ",
                Setting("data.instances", "FILE"),
                ", or add a column named objects",
            )
        return records

    def scorer(self, records: Sequence["Record"]) -> "Scorer":
        from captioner.metrics.scorer import Scorer

        return Scorer(
            [record.captions for record in records] if records[0].captions else None,
            objects=[record.objects for record in records] if self._chair else None,
            synonyms=self._synonyms,
            pictures=[record.path for record in records] if self._clip else None,
            clip=self._clip,
        )
