"""What training minimises."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.decoders.contract import Memory, Packing
from captioner.decoding.options import Decoding
from captioner.decoding.search import draw_words, search
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.metrics.cider import CiderD
from captioner.model.model import Model
from captioner.text.vocabulary import END, PAD, SPECIAL_TOKENS, START, UNKNOWN
from captioner.training.batches import Batch, real_positions
from captioner.training.config import CrossEntropyConfig, SelfCriticalConfig
from captioner.training.word_loss import word_loss


class Objective(nn.Module, ABC):
    """It is a module that holds all that learns, so that DistributedDataParallel can wrap it."""

    measure: str  # The name of the figure that it reports.

    def __init__(self, model: Model, *, finetune: bool) -> None:
        super().__init__()
        self.model = model
        self.decoder = model.decoder
        self.encoder = model.encoder if finetune else None

    def forward(self, batch: Batch, progress: float) -> tuple[Tensor, Tensor]:
        """The summed loss, and the reported figure as (sum, count). `progress` goes from 0 to 1 over the run."""
        features = batch.pictures if isinstance(batch.pictures, Features) else self.model.encoder(batch.pictures)
        return self.loss(batch, self.model.remember(features), progress)

    @abstractmethod
    def loss(self, batch: Batch, memory: Memory, progress: float) -> tuple[Tensor, Tensor]: ...


class CrossEntropy(Objective):
    """Teacher forcing: predict each word of a reference from the words before it."""

    measure = "loss"

    def __init__(self, model: Model, config: CrossEntropyConfig, *, finetune: bool = False) -> None:
        super().__init__(model, finetune=finetune)
        self.config = config

    def loss(self, batch: Batch, memory: Memory, progress: float) -> tuple[Tensor, Tensor]:
        inputs, packing = batch.inputs, Packing(batch.inputs.shape, batch.real)
        if rate := self.config.scheduled_sampling * progress:
            inputs = self.mix_in_own_words(inputs, memory, rate)
        if self.config.word_dropout:
            hidden = torch.rand(inputs.shape, device=inputs.device) < self.config.word_dropout
            inputs = inputs.masked_fill(hidden & (inputs != START), UNKNOWN)

        output = self.decoder(inputs, memory, self.decoder.start(memory, inputs.shape[1]), batch.real)
        logits = self.decoder.logits(output.hidden)
        loss, log_likelihood = word_loss(logits, packing.pack(batch.targets), self.config.label_smoothing)
        is_real = batch.targets != PAD
        loss = loss + self.decoder.extra_loss(output, is_real, packing.unpack(log_likelihood))
        return loss, torch.stack([-log_likelihood.sum(), is_real.sum()])

    @torch.no_grad()
    def mix_in_own_words(self, inputs: Tensor, memory: Memory, rate: float) -> Tensor:
        """Scheduled sampling (Bengio et al. 2015): swap input words for ones that the model draws as it reads."""
        inputs = inputs.clone()
        stepper = Stepper([self.decoder], [memory], inputs.shape[1])
        for time in range(1, inputs.shape[2]):
            log_probabilities = stepper.step(inputs[:, :, time - 1 : time])
            forbid_specials(log_probabilities)
            own = draw_words(log_probabilities.softmax(-1), torch.rand(inputs.shape[:2], device=inputs.device))
            inputs[:, :, time] = own.where(torch.rand(own.shape, device=own.device) < rate, inputs[:, :, time])
        return inputs


class SelfCritical(Objective):
    """REINFORCE on CIDEr-D (Rennie et al. 2017). A sample's baseline is the mean of its image's others (Luo 2020)."""

    measure = "reward"

    def __init__(
        self,
        model: Model,
        config: SelfCriticalConfig,
        references: Sequence[Sequence[Sequence[str]]],
        *,
        finetune: bool = False,
    ) -> None:
        super().__init__(model, finetune=finetune)
        self.options = Decoding(sample=True, top=config.samples, temperature=config.temperature)
        # The end token counts like a word. Without it, stopping at "with a" would earn that n-gram for free.
        self.cider = CiderD.from_tokens([[[*tokens, SPECIAL_TOKENS[END]] for tokens in own] for own in references])

    def train(self, mode: bool = True) -> "SelfCritical":
        """No dropout: the gradient must be that of the model that drew the samples."""
        for module in self.modules():
            module.training = mode and isinstance(module, nn.RNNBase)  # cuDNN has no backward pass in eval mode.
        return self

    def loss(self, batch: Batch, memory: Memory, progress: float) -> tuple[Tensor, Tensor]:
        stepper, width = Stepper([self.decoder], [memory]), self.options.width
        draws = torch.rand(stepper.images, width, self.model.max_length + 1, device=stepper.device)
        targets = search(stepper, self.options, self.model.max_length, draws=draws).tokens
        rewards = self.rewards(targets, batch.images)
        advantages = rewards - (rewards.sum(1, keepdim=True) - rewards) / (width - 1)

        # Sampling kept no graph. One teacher-forced pass over the samples is far cheaper than a graph of every step.
        inputs = functional.pad(targets[:, :, :-1], (1, 0), value=START)
        packing = Packing(targets.shape, real_positions(targets))
        logits = self.decoder.logits(
            self.decoder(inputs, memory, self.decoder.start(memory, width), packing.real).hidden
        )
        forbid_specials(logits)
        surprise = functional.cross_entropy(
            logits.float() / self.options.temperature, packing.pack(targets), ignore_index=PAD, reduction="none"
        )
        loss = (packing.unpack(surprise).sum(2) * advantages).sum()
        return loss, torch.stack([100 * rewards.sum(), rewards.new_full((), rewards.numel())])

    def rewards(self, tokens: Tensor, images: Sequence[int]) -> Tensor:
        """CIDEr-D of each sample, (images, width)."""
        samples = [self.model.vocabulary.decode(t for t in row if t != PAD) for row in tokens.flatten(0, 1).tolist()]
        scores = self.cider.score_tokens(samples, np.repeat(images, tokens.shape[1]).tolist())
        return torch.tensor(scores, dtype=torch.float32, device=tokens.device).view(tokens.shape[:2])


def forbid_specials(scores: Tensor) -> None:
    """Rule out, in place, the tokens that search never gives."""
    for token in (PAD, START, UNKNOWN):
        scores[..., token] = -torch.inf
