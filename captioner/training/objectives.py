"""What training minimises."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

from captioner.decoders.contract import Memory, Packing, next_word_logits
from captioner.decoding.captions import Request
from captioner.decoding.decode import limits_of
from captioner.decoding.options import Decoding
from captioner.decoding.rules import TokenKinds, forbid_special_tokens, keep_to_the_length
from captioner.decoding.search import draw_words, search
from captioner.decoding.stepper import Stepper
from captioner.encoders.features import Features
from captioner.model.model import Model
from captioner.text.vocabulary import END, MASK, MAX_CAPTION_TOKENS, PAD
from captioner.training.batches import Batch, real_positions
from captioner.training.config import CrossEntropyConfig, SelfCriticalConfig
from captioner.training.rewards import Rewards


class Loss(NamedTuple):
    summed: Tensor  # What is minimised, summed over the batch.
    figure: Tensor  # What is reported, summed likewise,
    terms: Tensor  # and the number of terms in that sum.


class Objective(nn.Module, ABC):
    """It is a module that holds all that learns, so that DistributedDataParallel can wrap it."""

    measure: str  # The name of the figure that it reports.

    def __init__(self, model: Model, *, finetune: bool) -> None:
        super().__init__()
        self.model = model
        self.decoder = model.decoder
        self.encoder = model.encoder if finetune else None

    @parametrize.cached()  # Grounded embeddings are worked out once for the step.
    def forward(self, batch: Batch, progress: float) -> Loss:
        """`progress` goes from 0 to 1 over the run."""
        features = batch.pictures if isinstance(batch.pictures, Features) else self.model.encoder(batch.pictures)
        _ = self.decoder.embedding.weight  # Here, where gradients are on: a later pass without them would cache none.
        return self.loss(batch, self.model.remember(features), progress)

    @abstractmethod
    def loss(self, batch: Batch, memory: Memory, progress: float) -> Loss: ...

    def cross_entropy(
        self, inputs: Tensor, batch: Batch, memory: Memory, smoothing: float
    ) -> tuple[Loss, Tensor | float]:
        """Teacher forcing: predict each word of a reference from those before it. Also the decoder's own penalty."""
        packing, is_real = Packing(inputs.shape, batch.real), batch.targets != PAD
        output = self.decoder(inputs, memory, self.decoder.start(memory, inputs.shape[1]), batch.real)
        log_probabilities = next_word_logits(self.decoder, output).log_softmax(1)  # (real tokens, words)
        targets = packing.pack(batch.targets)
        loss, log_likelihood = smoothed_loss(log_probabilities, targets, smoothing)
        penalty = self.decoder.extra_loss(output, is_real, packing.unpack(log_likelihood))
        return Loss(loss, -log_likelihood.sum(), is_real.sum()), penalty

    def kinds(self, device: torch.device) -> TokenKinds:
        return TokenKinds.of(self.model.language, device)


def smoothed_loss(log_probabilities: Tensor, targets: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The loss against targets that give a share `smoothing` to all words alike, and each target's log-likelihood."""
    counts = targets != PAD
    log_likelihood = log_probabilities.gather(1, targets.unsqueeze(1)).squeeze(1).float() * counts
    of_any_word = log_probabilities.mean(1).float() * counts
    return -((1 - smoothing) * log_likelihood + smoothing * of_any_word).sum(), log_likelihood.detach()


class CrossEntropy(Objective):
    measure = "loss"

    def __init__(self, model: Model, config: CrossEntropyConfig, *, finetune: bool = False) -> None:
        super().__init__(model, finetune=finetune)
        self.config = config

    def loss(self, batch: Batch, memory: Memory, progress: float) -> Loss:
        inputs = batch.inputs
        if rate := self.config.scheduled_sampling * progress:
            inputs = self.mix_in_own_words(inputs, memory, rate)
            torch.clear_autocast_cache()  # It holds copies of the weights that were made without gradients.
        if self.config.word_dropout:
            hidden = torch.rand(inputs.shape, device=inputs.device) < self.config.word_dropout
            hidden[:, :, 0] = False  # The start token says which style to write in.
            inputs = inputs.masked_fill(hidden, MASK)
        loss, penalty = self.cross_entropy(inputs, batch, memory, self.config.label_smoothing)
        return loss._replace(summed=loss.summed + penalty)

    @torch.no_grad()
    def mix_in_own_words(self, inputs: Tensor, memory: Memory, rate: float) -> Tensor:
        """Scheduled sampling (Bengio et al. 2015): swap input words for ones that the model draws as it reads."""
        inputs = inputs.clone()
        stepper = Stepper([self.decoder], [memory], inputs.shape[1])
        for time in range(1, inputs.shape[2]):
            log_probabilities = stepper.step(inputs[:, :, time - 1 : time])
            forbid_special_tokens(log_probabilities, self.kinds(inputs.device))
            own = draw_words(log_probabilities.softmax(-1), torch.rand(inputs.shape[:2], device=inputs.device))
            inputs[:, :, time] = own.where(torch.rand(own.shape, device=own.device) < rate, inputs[:, :, time])
        return inputs


class SelfCritical(Objective):
    """REINFORCE (Rennie et al. 2017). A sample's baseline is the mean reward of its image's others (Luo 2020)."""

    measure = "reward"

    def __init__(self, model: Model, config: SelfCriticalConfig, rewards: Rewards, *, finetune: bool = False) -> None:
        super().__init__(model, finetune=finetune)
        self.config, self.rewards = config, rewards
        self.options = Decoding(sample=True, top=config.samples, temperature=config.temperature)

    def train(self, mode: bool = True) -> "SelfCritical":
        """No dropout: the gradient must be that of the model that drew the samples."""
        return super().train(False)

    def loss(self, batch: Batch, memory: Memory, progress: float) -> Loss:
        examples = np.array(batch.examples)
        rewarded, imitated = self.rewards.applies[examples], ~self.rewards.has_cider[examples]
        if not self.config.cross_entropy:
            imitated[:] = False
        rewarded[0] |= not (rewarded.any() or imitated.any())  # Every process needs a gradient, if only of zeros.
        loss = Loss(*torch.zeros(3, device=batch.inputs.device))
        if rewarded.any():
            loss = self.reinforce(*_some_images(batch, memory, rewarded))
        if imitated.any():
            self.decoder.train()  # This part is ordinary training, with dropout.
            part, own_memory = _some_images(batch, memory, imitated)
            imitation = self.cross_entropy(part.inputs, part, own_memory, smoothing=0.1)[0].summed
            loss = loss._replace(summed=loss.summed + self.config.cross_entropy * imitation)
            self.decoder.eval()
        return loss

    def reinforce(self, batch: Batch, memory: Memory) -> Loss:
        tokens = self.sample(batch.inputs[:, 0, 0], memory)  # (images, samples, time)
        inputs, targets, samples = tokens[:, :, :-1], tokens[:, :, 1:], tokens.shape[1]
        rewards = self.reward(targets, batch.examples)
        advantages = rewards - (rewards.sum(1, keepdim=True) - rewards) / (samples - 1)

        # Sampling kept no graph. One teacher-forced pass over the samples is far cheaper than a graph of every step.
        packing = Packing(targets.shape, real_positions(targets))
        output = self.decoder(inputs, memory, self.decoder.start(memory, samples), packing.real)
        logits = next_word_logits(self.decoder, output).float() / self.options.temperature
        forbid_special_tokens(logits, self.kinds(logits.device))
        surprise = functional.cross_entropy(logits, packing.pack(targets), ignore_index=PAD, reduction="none")
        loss = (packing.unpack(surprise).sum(2) * advantages).sum()
        return Loss(loss, 100 * rewards.sum(), rewards.new_full((), rewards.numel()))

    def sample(self, starts: Tensor, memory: Memory) -> Tensor:
        """Captions from these start tokens on. Only the length is limited, so that they are the model's own."""
        stepper, device = Stepper([self.decoder], [memory]), starts.device
        limits = limits_of(Request(self.options, self.model.language), device)
        draws = torch.rand(len(starts), self.options.width, MAX_CAPTION_TOKENS + 1, device=device)
        found = search(stepper, self.kinds(device), limits, self.options, draws, [keep_to_the_length], starts)
        torch.clear_autocast_cache()  # It holds copies of the weights that were made without gradients.
        return found.tokens

    def reward(self, tokens: Tensor, examples: list[int]) -> Tensor:
        decode, styles = self.model.vocabulary.decode, [self.rewards.examples[example].style for example in examples]
        captions = [
            [decode((token for token in row if token not in (END, PAD)), style) for row in own]
            for own, style in zip(tokens.tolist(), styles, strict=True)
        ]
        return torch.tensor(self.rewards(captions, examples), dtype=torch.float32, device=tokens.device)


def _some_images(batch: Batch, memory: Memory, chosen: np.ndarray) -> tuple[Batch, Memory]:
    if chosen.all():
        return batch, memory
    rows = chosen.nonzero()[0].tolist()
    inputs, targets, examples = batch.inputs[rows], batch.targets[rows], [batch.examples[row] for row in rows]
    part = batch._replace(inputs=inputs, targets=targets, real=real_positions(targets), examples=examples)
    return part, tuple(tensor[rows] for tensor in memory)
