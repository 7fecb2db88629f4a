"""Scoring a model during its training, and fitting its confidence."""

from collections.abc import Sequence
from typing import NamedTuple

from captioner.datasets.samples import Sample
from captioner.decoding.captions import Caption
from captioner.decoding.confidence import calibrate
from captioner.decoding.options import Decoding
from captioner.encoders.extraction import Extractor
from captioner.inference.on_torch import TorchCaptioner
from captioner.metrics.objects import names_subject
from captioner.metrics.result import Result
from captioner.metrics.scorer import Scorer
from captioner.model.model import Model
from captioner.training.processes import Processes
from captioner.training.training_set import captions_by_style


class Validated(NamedTuple):
    result: Result
    captions: list[str]
    subjects: float | None  # The percentage named, of the pictures whose subjects have `names`.
    calibration: tuple[float, ...] | None


class Validation:
    """Each picture is captioned in the first of the model's styles that it has references in, and scored on those."""

    def __init__(self, samples: Sequence[Sample], model: Model, extractor: Extractor, beam: int) -> None:
        self.samples, self.beam = samples, beam
        self.captioner = TorchCaptioner([model], [extractor])
        self.styles: list[str | None] = []
        references = []
        for sample in samples:
            own = captions_by_style(sample.record)
            self.styles.append(style := next((s.name for s in model.vocabulary.styles if s.name in own), None))
            references.append(sample.record.captions if style is None else own[style])
        self.scorer = Scorer(references)

    def run(self, processes: Processes) -> Validated:
        own: dict[int, Caption] = {}
        for style in dict.fromkeys(self.styles):
            indices = processes.share([index for index, each in enumerate(self.styles) if each == style])
            samples, options = [self.samples[index] for index in indices], Decoding(beam=self.beam, style=style)
            own |= zip(indices, self.captioner.caption_samples(samples, options), strict=True)
        found = {index: caption for share in processes.gather(lambda: own) for index, caption in share.items()}
        captions = [found[index] for index in range(len(self.samples))]

        named = [
            (one, sample.record.names)
            for one, sample in zip(captions, self.samples, strict=True)
            if sample.record.names
        ]
        is_right = [names_subject(caption.text, names) for caption, names in named]
        texts = [caption.text for caption in captions]
        subjects = 100 * sum(is_right) / len(named) if named else None
        return Validated(
            self.scorer.score(texts), texts, subjects, calibrate([one.signals for one, _ in named], is_right)
        )
