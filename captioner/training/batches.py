"""Training batches. Each is a pure function of the seed and the step, so a run can resume at any step."""

import signal
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import v2 as transforms

from captioner.encoders.extraction import Extractor
from captioner.encoders.features import Features
from captioner.text.vocabulary import END, PAD, START, Vocabulary
from captioner.training.processes import Processes
from captioner.training.training_set import TrainingSet

ROUND_ROWS = 64
POOL = 20  # Images are sorted by caption length within this many batches: little padding, yet still random.

# No mirroring, no change of hue and only a slight crop, so that "left", "red" and "two dogs" stay true.
AUGMENT = transforms.Compose([transforms.RandomAffine(0, (0.03, 0.03), (1.0, 1.1)), transforms.ColorJitter(0.2, 0.2)])


class Batch(NamedTuple):
    """One pass: a process's part of one update."""

    pictures: Features | Tensor  # Pixels, when the encoder is learning.
    inputs: Tensor  # (images, width, time): START, then the words
    targets: Tensor  # (images, width, time): the words, then END
    real: Tensor  # The targets' `real_positions`, found here to spare a GPU the wait.
    images: list[int]  # Indices into the corpus.
    weight: float  # Makes the sum of losses over all passes a mean over the update's tokens.

    def to(self, device: torch.device) -> "Batch":
        pinned = device.type == "cuda"
        inputs, targets, real = (x.to(device, non_blocking=pinned) for x in (self.inputs, self.targets, self.real))
        return Batch(self.pictures.to(device, non_blocking=pinned), inputs, targets, real, self.images, self.weight)


class Batches(Dataset[list[Batch]]):
    def __init__(
        self,
        corpus: TrainingSet,
        vocabulary: Vocabulary,
        extractor: Extractor,
        *,
        batch_size: int,
        captions_per_image: int,
        passes: int,
        seed: int,
        processes: Processes,
    ) -> None:
        # Flat arrays and plain strings, which are quick to send to loader processes.
        captions = list(chain.from_iterable(corpus.captions))
        self.tokens = np.array(vocabulary.encode(chain.from_iterable(captions)), np.int32)
        self.lengths = np.array([len(tokens) for tokens in captions])
        self.first_token = self.lengths.cumsum() - self.lengths
        self.counts = np.array([len(own) for own in corpus.captions])
        self.first_caption = self.counts.cumsum() - self.counts
        self.longest = np.maximum.reduceat(self.lengths, self.first_caption)
        self.widths = self.counts.clip(max=min(captions_per_image, batch_size))

        self.cache, self.preprocessing = extractor.cache, extractor.preprocessing
        self.digests = [sample.digest for sample in corpus.train]
        self.paths = [] if self.cache else [sample.record.path for sample in corpus.train]
        self.steps_per_epoch = max(1, int(self.widths.sum()) // batch_size)
        self.passes, self.seed, self.processes = passes, seed, processes
        self._plan: tuple[int, list[np.ndarray]] = (-1, [])

    def __getitem__(self, step: int) -> list[Batch]:
        """This process's passes of one update."""
        epoch, index = divmod(step, self.steps_per_epoch)
        if self._plan[0] != epoch:
            self._plan = (epoch, self._plan_epoch(epoch))
        images = self._plan[1][index].tolist()
        rng = np.random.default_rng([self.seed, epoch, index])
        chosen = {i: self.first_caption[i] + rng.permutation(self.counts[i])[: self.widths[i]] for i in images}
        weight = 1 / int(sum((self.lengths[captions] + 1).sum() for captions in chosen.values()))
        own = self.processes.share(images)
        parts = [own[part :: self.passes] for part in range(min(self.passes, len(own)))]
        # A process with no image must still take part in the exchange of gradients, so it gets a weightless one.
        return [self._collate(part, chosen, weight, step) for part in parts] or [
            self._collate(images[:1], chosen, 0.0, step)
        ]

    def load(self, steps: range, workers: int, *, pin: bool) -> Iterable[list[Batch]]:
        context = "spawn" if workers else None
        return DataLoader(
            self,
            batch_size=None,
            sampler=steps,
            num_workers=workers,
            collate_fn=list,
            pin_memory=pin,
            worker_init_fn=_leave_signals_to_the_parent,
            multiprocessing_context=context,
        )

    def _plan_epoch(self, epoch: int) -> list[np.ndarray]:
        rng = np.random.default_rng([self.seed, epoch])
        order = rng.permutation(len(self.counts))
        pools = np.arange(len(order)) * -(-self.steps_per_epoch // POOL) // len(order)
        order = order[np.lexsort((self.longest[order], self.widths[order], pools))]
        before = self.widths[order].cumsum() - self.widths[order]
        cuts = np.arange(1, self.steps_per_epoch) * self.widths.sum() // self.steps_per_epoch
        batches = np.split(order, before.searchsorted(cuts))
        return [batches[index] for index in rng.permutation(len(batches))]

    def _collate(self, images: Sequence[int], chosen: dict[int, np.ndarray], weight: float, step: int) -> Batch:
        time = max(self.lengths[chosen[image]].max() for image in images) + 1
        inputs, targets = np.full((2, len(images), self.widths[images].max(), time), PAD)
        for row, image in enumerate(images):
            for column, caption in enumerate(chosen[image]):
                words = self.tokens[self.first_token[caption] :][: self.lengths[caption]].tolist()
                inputs[row, column, : len(words) + 1] = [START, *words]
                targets[row, column, : len(words) + 1] = [*words, END]
        read, predicted = torch.tensor(inputs), torch.tensor(targets)
        return Batch(self._pictures(images, step), read, predicted, real_positions(predicted), [*images], weight)

    def _pictures(self, images: Sequence[int], step: int) -> Features | Tensor:
        if self.cache:
            return self.cache.read([self.digests[image] for image in images])
        augmented = []
        for image in images:
            seed_torch(self.seed, step, image)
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
