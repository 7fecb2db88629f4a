"""Training batches. Each is a pure function of the seed and the step, so a run can resume at any step."""

import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2 as transforms

from captioner.encoders.extraction import Extractor
from captioner.encoders.features import Features
from captioner.text.vocabulary import END, MAX_CAPTION_TOKENS, PAD, Vocabulary
from captioner.training.config import Config
from captioner.training.details import DetailDropout, drop_details
from captioner.training.processes import Processes
from captioner.training.training_set import Example

ROUND_ROWS = 64
POOL = 20  # Images are sorted by caption length within this many batches: little padding, yet still random.

# No mirroring, no change of hue and only a slight crop, so that "left", "red" and "two dogs" stay true.
AUGMENT = transforms.Compose([transforms.RandomAffine(0, (0.03, 0.03), (1.0, 1.1)), transforms.ColorJitter(0.2, 0.2)])


class Batch(NamedTuple):
    """One pass: a process's part of one update."""

    pictures: Features | Tensor  # Pixels, when the encoder is learning.
    inputs: Tensor  # (images, width, time): the style's start token, then the words
    targets: Tensor  # (images, width, time): the words, then END
    real: Tensor  # The targets' `real_positions`, found here to spare a GPU the wait.
    examples: list[int]  # Indices into the training set.
    weight: float  # Makes the sum of losses over all passes a mean over the update's tokens.

    def to(self, device: torch.device) -> "Batch":
        pinned = device.type == "cuda"
        inputs, targets, real = (x.to(device, non_blocking=pinned) for x in (self.inputs, self.targets, self.real))
        return Batch(self.pictures.to(device, non_blocking=pinned), inputs, targets, real, self.examples, self.weight)


class Batches(Dataset[list[Batch]]):
    def __init__(
        self,
        examples: Sequence[Example],
        vocabulary: Vocabulary,
        extractor: Extractor,
        config: Config,
        processes: Processes,
    ) -> None:
        # Only plain strings and arrays are kept, which are quick to send to loader processes.
        self.captions = [example.captions for example in examples]
        self.styles = [vocabulary.style(example.style) for example in examples]
        self.digests = [example.sample.digest for example in examples]
        self.cache, self.preprocessing = extractor.cache, extractor.preprocessing
        self.paths = [] if self.cache else [example.sample.record.path for example in examples]
        self.vocabulary, self.config, self.processes = vocabulary, config, processes

        assert config.trainer.batch_size
        most = min(config.trainer.captions_per_image, config.trainer.batch_size)
        self.widths = np.array([min(len(own), most) for own in self.captions])
        self.longest = np.array([max(text.count(" ") or len(text) for text in own) for own in self.captions])
        self.steps_per_epoch = max(1, int(self.widths.sum()) // config.trainer.batch_size)
        self._plan: tuple[int, list[np.ndarray]] = (-1, [])

    def __getitem__(self, step: int) -> list[Batch]:
        """This process's passes of one update."""
        epoch, index = divmod(step, self.steps_per_epoch)
        if self._plan[0] != epoch:
            self._plan = (epoch, self._plan_epoch(epoch))
        images = self._plan[1][index].tolist()
        rng = np.random.default_rng([self.config.seed, epoch, index])
        captions = {image: self._draw_captions(image, rng) for image in images}
        weight = 1 / sum(len(tokens) + 1 for own in captions.values() for tokens in own)
        own, passes = self.processes.share(images), self.config.trainer.accumulate
        parts = [own[part::passes] for part in range(min(passes, len(own)))]
        # A process with no image must still take part in the exchange of gradients, so it gets a weightless one.
        return [self._collate(part, captions, weight, step) for part in parts] or [
            self._collate(images[:1], captions, 0.0, step)
        ]

    @contextmanager
    def load(self, steps: range, workers: int, *, pin: bool) -> Iterator[Iterator[list[Batch]]]:
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            collate_fn=list,
            pin_memory=pin,
            worker_init_fn=_leave_signals_to_the_parent,
            multiprocessing_context="spawn" if workers else None,
        )
        updates: Any = iter(loader)
        try:
            yield updates
        finally:
            if workers:  # They ignore SIGTERM, so after an error Python would wait for them for ever on its way out.
                updates._shutdown_workers()

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.config.seed, epoch])
        order = rng.permutation(len(self.widths))
        pools = np.arange(len(order)) * -(-self.steps_per_epoch // POOL) // len(order)
        order = order[np.lexsort((self.longest[order], self.widths[order], pools))]
        before = self.widths[order].cumsum() - self.widths[order]
        cuts = np.arange(1, self.steps_per_epoch) * self.widths.sum() // self.steps_per_epoch
        batches = np.split(order, before.searchsorted(cuts))
        return [batches[index] for index in rng.permutation(len(batches))]

    def _draw_captions(self, image: int, rng: np.random.Generator) -> list[list[int]]:
        own, style, objective = self.captions[image], self.styles[image], self.config.objective
        texts = [own[index] for index in rng.permutation(len(own))[: self.widths[image]]]
        chances = DetailDropout(objective.adjective_dropout, objective.phrase_dropout, objective.species_dropout)
        if any(chances) and style == self.vocabulary.style():
            texts = [drop_details(text, rng, chances) for text in texts]
        return [self.vocabulary.known(self.vocabulary.encode(text, style.name))[:MAX_CAPTION_TOKENS] for text in texts]

    def _collate(self, images: Sequence[int], captions: dict[int, list[list[int]]], weight: float, step: int) -> Batch:
        time = max(len(tokens) for image in images for tokens in captions[image]) + 1
        inputs, targets = np.full((2, len(images), self.widths[images].max(), time), PAD)
        for row, image in enumerate(images):
            for column, tokens in enumerate(captions[image]):
                inputs[row, column, : len(tokens) + 1] = [self.styles[image].start, *tokens]
                targets[row, column, : len(tokens) + 1] = [*tokens, END]
        read, predicted = torch.tensor(inputs), torch.tensor(targets)
        return Batch(self._pictures(images, step), read, predicted, real_positions(predicted), [*images], weight)

    def _pictures(self, images: Sequence[int], step: int) -> Features | Tensor:
        if self.cache:
            return self.cache.read([self.digests[image] for image in images])
        augmented = []
        for image in images:
            seed_torch(self.config.seed, step, image)
            pixels = torch.tensor(self.preprocessing.pixels(self.paths[image]))
            augmented.append(AUGMENT(pixels.permute(2, 0, 1)).permute(1, 2, 0))
        return torch.stack(augmented)


def real_positions(targets: Tensor) -> Tensor:
    """The flat positions of the targets that are not padding, and of a few that are, to make a round number.

    oneDNN compiles a kernel for each new shape of a matrix product, which takes as long as the product itself.
    """
    is_padding = (targets == PAD).flatten()
    spare = -(~is_padding).sum() % ROUND_ROWS
    return (~is_padding | (is_padding.cumsum(0) <= spare)).nonzero().squeeze(1)


def seed_torch(*numbers: int) -> None:
    torch.manual_seed(int(np.random.SeedSequence(numbers).generate_state(1)[0]))


def _leave_signals_to_the_parent(worker: int) -> None:
    """Ctrl-C reaches every process in the group, but the trainer must finish its step and save."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
