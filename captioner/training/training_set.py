"""The pictures and captions that a run learns from and is validated on."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from captioner.datasets.loading import load_dataset
from captioner.datasets.records import Record
from captioner.datasets.samples import Sample, find_samples, keep_decodable, unseen
from captioner.datasets.shapes import generate_shapes
from captioner.encoders.extraction import Extractor
from captioner.errors import CaptionerError
from captioner.metrics.tokenizer import tokenize
from captioner.pictures.identity import SeenPictures
from captioner.pictures.loading import ImageError
from captioner.text.vocabulary import MAX_CAPTION_TOKENS
from captioner.training.config import Config
from captioner.training.processes import Processes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingSet:
    train: list[Sample]
    captions: list[list[list[str]]]  # The tokens of each caption of each training sample.
    val: list[Sample]
    seen: set[int]  # The identities of the training pictures, and of those that the starting model had seen.

    def fingerprint(self) -> str:
        """Changes if the pictures, the captions or their order do."""
        digest = hashlib.sha256()
        for sample in (*self.train, *self.val):
            digest.update("\n".join((sample.digest, *sample.record.captions)).encode(errors="replace"))
        return digest.hexdigest()


def read_splits(config: Config) -> tuple[list[Record], list[Record]]:
    if config.data.name == "shapes":
        generate_shapes(config.data.root)
    dataset = load_dataset(config.data)
    for split in ("train", "val"):
        if not dataset.splits.get(split):
            raise CaptionerError(f"{config.data.root}: no {split} pictures; `captioner inspect` shows what is there")
    train, val = dataset.splits["train"], dataset.splits["val"]
    if not (train := [record for record in train if len(record.captions) >= config.trainer.min_captions]):
        raise CaptionerError(f"trainer.min_captions: no training picture has {config.trainer.min_captions} captions")
    log.info("%s: %s training and %s validation pictures.", dataset.form, f"{len(train):,}", f"{len(val):,}")
    if len(val) > (limit := config.trainer.val_images):
        log.info("Validating on %s of them (trainer.val_images).", f"{limit:,}")
        val = [val[index * len(val) // limit] for index in range(limit)]
    return train, val


def build_training_set(
    train_records: Sequence[Record],
    val_records: Sequence[Record],
    seen_before: set[int],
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
    tokenized = [(sample, _tokenize(sample.record)) for sample in train if sample.digest in usable]
    train = [sample for sample, captions in tokenized if captions]
    seen = seen_before.union(*(sample.identities for sample in train))

    val = [sample for sample in val if sample.digest in usable]
    held_out = unseen(val, SeenPictures(list(seen)) | SeenPictures.of([sample.identity for sample in train]))
    if not (train and held_out):
        lacking = "validation picture that is not also trained on" if train else "training picture with a caption"
        raise CaptionerError(f"there is no usable {lacking}; `captioner inspect` shows what is there")
    if len(held_out) < len(val):
        log.warning("Leaving out %d validation pictures that the model is trained on.", len(val) - len(held_out))
    return TrainingSet(train, [captions for _, captions in tokenized if captions], held_out, seen)


def _tokenize(record: Record) -> list[list[str]]:
    captions = [tokens for tokens in map(tokenize, record.captions) if tokens]
    if any(len(tokens) > MAX_CAPTION_TOKENS for tokens in captions):
        log.warning("Leaving out a caption of %s: it has over %d tokens.", record.path, MAX_CAPTION_TOKENS)
    return [tokens for tokens in captions if len(tokens) <= MAX_CAPTION_TOKENS]
