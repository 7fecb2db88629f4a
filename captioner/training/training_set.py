"""The pictures and captions that a run learns from and is validated on."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from captioner.datasets.loading import load_dataset
from captioner.datasets.records import Record
from captioner.datasets.samples import Sample, find_samples, keep_decodable, unseen
from captioner.datasets.shapes import generate_shapes
from captioner.datasets.split_choice import SplitChoice, save_split
from captioner.encoders.extraction import Extractor
from captioner.errors import CaptionerError, Setting
from captioner.pictures.identity import SeenPictures
from captioner.pictures.loading import ImageError
from captioner.text.manner import tidy
from captioner.text.vocabulary import MAX_CAPTION_TOKENS, Vocabulary
from captioner.training.config import Config
from captioner.training.processes import Processes

log = logging.getLogger(__name__)


class Example(NamedTuple):
    """A picture with its captions in one style, as the model is to learn them."""

    sample: Sample
    style: str | None  # None is the model's default.
    captions: list[str]


@dataclass(frozen=True)
class TrainingSet:
    examples: list[Example]
    val: list[Sample]  # Empty if the run trains on everything.
    seen: SeenPictures  # The training pictures, and those that the starting model had seen.
    fingerprint: str  # Changes if the pictures, the captions or their order do.

    def by_style(self) -> dict[str, list[str]]:
        """The captions of each style, the commonest first."""
        captions: dict[str, list[str]] = {}
        for example in self.examples:
            captions.setdefault(example.style or "", []).extend(example.captions)
        return dict(sorted(captions.items(), key=lambda style: -len(style[1])))

    def without_long_captions(self, vocabulary: Vocabulary) -> "TrainingSet":
        def fits(example: Example, caption: str) -> bool:
            is_short = 2 * len(caption) < MAX_CAPTION_TOKENS  # No character takes more than two tokens.
            if is_short or len(vocabulary.encode(caption, example.style)) <= MAX_CAPTION_TOKENS:
                return True
            log.warning(
                "Leaving out a caption of %s: it has over %d tokens.", example.sample.record.path, MAX_CAPTION_TOKENS
            )
            return False

        examples = (one._replace(captions=[text for text in one.captions if fits(one, text)]) for one in self.examples)
        if not (kept := [example for example in examples if example.captions]):
            raise CaptionerError(f"every training caption has over {MAX_CAPTION_TOKENS} tokens; shorten them")
        return replace(self, examples=kept)


def read_splits(config: Config, split: SplitChoice, processes: Processes) -> tuple[list[Record], list[Record]]:
    if config.data.name == "shapes":
        generate_shapes(config.data.root)
    dataset = load_dataset(config.data, split.held_out, keep_twins=split.keep_twins)
    processes.on_main(lambda: save_split(dataset.held_out, config.output_dir))
    if not (train := dataset.splits.get("train")):
        raise CaptionerError(f"{config.data.root}: no train pictures; `captioner inspect` shows what is there")
    val = dataset.splits.get("val", [])
    if not (train := [record for record in train if len(record.captions) >= config.trainer.min_captions]):
        raise CaptionerError(f"trainer.min_captions: no training picture has {config.trainer.min_captions} captions")
    log.info("%s: %s training and %s validation pictures.", dataset.form, f"{len(train):,}", f"{len(val):,}")
    if len(val) > (limit := config.trainer.val_images):
        log.info("Validating on %s of them (%s).", f"{limit:,}", Setting("trainer.val_images"))
        val = [val[index * len(val) // limit] for index in range(limit)]
    return train, val


def build_training_set(
    train_records: Sequence[Record],
    val_records: Sequence[Record],
    seen_before: SeenPictures,
    extractor: Extractor,
    processes: Processes,
) -> TrainingSet:
    def prepare(pictures: Mapping[str, Path]) -> dict[str, ImageError]:
        share = {digest: pictures[digest] for digest in processes.share(list(pictures))}
        failures = {d: e for part in processes.gather(lambda: extractor.prepare(share)) for d, e in part.items()}
        if processes.count > 1 and extractor.cache:  # Machines that share no cache folder each need the rest too.
            rest = [digest for digest in pictures if digest not in failures]
            turn = processes.rank * len(rest) // processes.count  # Each starts elsewhere, and skips what others did.
            processes.gather(lambda: extractor.prepare({d: pictures[d] for d in rest[turn:] + rest[:turn]}))
        return failures

    train, val = find_samples(train_records), find_samples(val_records)
    usable = {sample.digest for sample in keep_decodable(train + val, prepare)}
    train, val = ([sample for sample in samples if sample.digest in usable] for samples in (train, val))
    if not train:
        raise CaptionerError("there is no usable training picture; `captioner inspect` shows what is there")
    seen = seen_before | SeenPictures.of([sample.identity for sample in train])
    held_out = unseen(val, seen)
    if val and not held_out:
        log.warning(
            "The model is trained on all %d validation pictures, or on copies, so none is validated on.", len(val)
        )
    elif len(held_out) < len(val):
        log.warning("Leaving out %d validation pictures that the model is trained on.", len(val) - len(held_out))
    return TrainingSet(_examples(train), held_out, seen, _fingerprint(train, val, seen_before))


def captions_by_style(record: Record) -> dict[str, list[str]]:
    """With "" for the captions that have none."""
    captions: dict[str, list[str]] = {}
    for caption, style in zip(record.captions, record.styles or [""] * len(record.captions), strict=True):
        captions.setdefault(style, []).append(caption)
    return captions


def _examples(samples: Sequence[Sample]) -> list[Example]:
    by_style: dict[str, list[Example]] = {}
    for sample in samples:
        for style, captions in captions_by_style(sample.record).items():
            by_style.setdefault(style, []).append(Example(sample, style or None, captions))
    return [
        example._replace(captions=captions)
        for examples in by_style.values()
        for example, captions in zip(examples, tidy([example.captions for example in examples]), strict=True)
    ]


def _fingerprint(train: Sequence[Sample], val: Sequence[Sample], seen_before: SeenPictures) -> str:
    """Checkpoints hold it, so it must stay as it is: it passes over exact copies of seen pictures, but not twins."""
    exact = SeenPictures([*seen_before.marks, *(mark for sample in train for mark in sample.identity.format_1_marks())])
    digest = hashlib.sha256()
    for sample in (*train, *unseen(val, exact)):
        texts = (sample.digest, *sample.record.captions, *sample.record.styles)
        digest.update("\n".join(texts).encode(errors="replace"))
    return digest.hexdigest()
