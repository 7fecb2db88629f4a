"""What self-critical training rewards: agreement with the references, and naming only the objects that are there."""

from collections.abc import Sequence

import numpy as np

from captioner.errors import CaptionerError, Setting
from captioner.metrics.chair import Truth
from captioner.metrics.cider import CiderD
from captioner.metrics.objects import ObjectNames
from captioner.metrics.tokenizer import tokenize
from captioner.text.vocabulary import END, SPECIAL_TOKENS
from captioner.training.config import SelfCriticalConfig
from captioner.training.training_set import Example


class Rewards:
    def __init__(self, config: SelfCriticalConfig, examples: Sequence[Example]) -> None:
        self.config, self.examples = config, examples
        self.cider = CiderD.from_tokens([list(map(_scored_tokens, example.captions)) for example in examples])
        self.has_cider = np.array([len(one.captions) >= config.min_references for one in examples]) & (config.cider > 0)
        records = [example.sample.record for example in examples]
        wants_truth = bool(config.true_object or config.false_object)
        self.has_objects = np.array([record.objects is not None for record in records]) & wants_truth
        if wants_truth and not self.has_objects.any():
            raise CaptionerError(
                "the reward for true objects needs the pictures' objects: give COCO's labels with ",
                Setting("data.instances", "FILE"),
                ", or add a column named objects",
            )
        self.applies = self.has_cider | self.has_objects  # For each example, whether any reward does.
        if not self.applies.any():
            raise CaptionerError("no picture would get a reward; see objective.cider and objective.min_references")
        self.names = ObjectNames.load(config.synonyms, sorted({label for r in records for label in r.objects or ()}))

    def __call__(self, captions: Sequence[Sequence[str]], examples: Sequence[int]) -> np.ndarray:
        """(examples, samples), for each example's sampled captions."""
        samples = [_scored_tokens(caption) for own in captions for caption in own]
        cider = self.cider.score_tokens(samples, np.repeat(examples, len(captions[0])).tolist())
        rewards = self.config.cider * cider.reshape(len(examples), -1) * self.has_cider[examples, None]
        for row, example, own in zip(rewards, examples, captions, strict=True):
            if self.has_objects[example]:
                row += self._truth(own, self.examples[example])
        return rewards

    def _truth(self, captions: Sequence[str], example: Example) -> list[float]:
        """Each kind counts once, so repeating a true object earns nothing."""
        record, config = example.sample.record, self.config
        truth = Truth.of(self.names, record.captions, record.objects or ())
        return [
            config.true_object * truth.recalled(named) - config.false_object * truth.invented(named)
            for named in map(self.names.mentioned, captions)
        ]


def _scored_tokens(caption: str) -> list[str]:
    """The end counts like a word. Without it, stopping at "with a" would earn that n-gram for free."""
    return [*tokenize(caption), SPECIAL_TOKENS[END]]
