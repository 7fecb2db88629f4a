"""Raw captions in, every metric out: the one scorer behind `score`, `evaluate` and validation."""

import hashlib
import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np

from captioner import __version__
from captioner.errors import CaptionerError
from captioner.metrics.bleu import bleu, bleu_statistics
from captioner.metrics.bootstrap import resampled_sums
from captioner.metrics.cider import CiderD
from captioner.metrics.meteor import Meteor
from captioner.metrics.ngrams import Floats, Lexicon, References, Sentence
from captioner.metrics.result import Result
from captioner.metrics.rouge import rouge_l
from captioner.metrics.tokenizer import CHARACTER, OTHER_PUNCTUATION, split_words, word_tokens
from captioner.text.markers import drop_markers, find_marker

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Metric:
    names: list[str]
    statistics: Floats  # (images, columns), which add up over any set of images.
    formula: Callable[[Floats], Floats]  # (rows, columns) sums -> (rows, names) scores

    @classmethod
    def mean(cls, name: str, scores: Floats) -> "_Metric":
        return cls([name], np.column_stack([scores, np.ones(len(scores))]), lambda sums: sums[:, 0] / sums[:, 1])

    def scores(self, sums: Floats) -> dict[str, Floats]:
        return dict(zip(self.names, 100 * self.formula(sums).reshape(len(sums), -1).T, strict=True))


class Scorer:
    """Scores any number of systems against one set of references, given as each image's raw captions."""

    def __init__(self, references: Sequence[Sequence[str]]) -> None:
        if not references or any(isinstance(group, str) or not group for group in references):
            raise CaptionerError("Scoring needs at least one image, and a list of one or more references for each.")
        self._departures = _departures([*chain.from_iterable(references)], "references")
        if "nomarkers" in self._departures:
            references = [list(map(drop_markers, group)) for group in references]
        lexicon = Lexicon()
        self._encode_word = cache(lambda word: lexicon.encode(word_tokens(word)))
        self._texts = references
        self._sentences = [list(map(self._encode, group)) for group in references]
        self._references = References(self._sentences)
        self._cider = CiderD(self._references, lexicon)
        # Sorting by content keeps the intervals and the signature the same however the files were ordered.
        texts = ["\t".join(sorted(group)) for group in references]
        self._order = sorted(range(len(texts)), key=texts.__getitem__)
        content = "\n".join(texts[image] for image in self._order).encode(errors="replace")
        self._digest = hashlib.sha256(content).hexdigest()[:8]

    def score(self, captions: Sequence[str], *, meteor: bool = False, intervals: bool = True) -> Result:
        """Score one caption for each image, in the order of the references."""
        images = len(self._sentences)
        if isinstance(captions, str) or len(captions) != images:
            raise CaptionerError(f"Scoring needs a list with one caption for each of the {images:,} images.")
        departures = _departures(captions, "captions")
        if "nomarkers" in departures:
            captions = list(map(drop_markers, captions))
        sentences = list(map(self._encode, captions))
        matches = self._references.match(sentences, range(images))
        cider = self._cider.score_matches(matches)
        if images == 1:
            log.warning("CIDEr-D is undefined for one image: it weighs words by how rare they are among the images.")
            cider[:] = np.nan
        metrics = [
            _Metric(["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4"], bleu_statistics(self._references, matches), bleu),
            _Metric.mean("ROUGE-L", rouge_l(sentences, self._sentences)),
            _Metric.mean("CIDEr-D", cider),
        ]
        with ExitStack() as stack:
            if meteor:
                program = stack.enter_context(closing(Meteor()))
                metrics.append(_Metric(["METEOR"], program.statistics(captions, self._texts), program.scores))
            statistics = np.hstack([metric.statistics for metric in metrics])
            per_image = _apply(metrics, statistics)
            statistics = statistics[self._order]
            scores = _apply(metrics, statistics.sum(axis=0, keepdims=True))
            resampled = _apply(metrics, resampled_sums(statistics)) if intervals and images > 1 else {}

        return Result(
            scores={name: score.item() for name, score in scores.items()},
            signature=self._signature(departures),
            images=images,
            mean_length=float(matches.lengths.mean()),
            vocabulary=len(set("".join(sentences))),
            distinct=len(set(sentences)) / images,
            per_image=per_image,
            resampled=resampled,
        )

    def _encode(self, caption: str) -> Sentence:
        """`Lexicon.encode(tokenize(caption))`, without making the list of tokens."""
        return "".join(map(self._encode_word, split_words(caption)))

    def _signature(self, departures: set[str]) -> str:
        return (
            f"tok:{'+'.join(['ptb', *sorted(departures | self._departures)])}|images:{len(self._sentences)}"
            f"|refs:{self._references.size}-{self._digest}|captioner:{__version__}"
        )


def score(captions: Sequence[str], references: Sequence[Sequence[str]], *, meteor: bool = False) -> Result:
    """Score one caption for each image against that image's references. A `Scorer` reuses the references."""
    return Scorer(references).score(captions, meteor=meteor)


def _departures(texts: Sequence[str], side: str) -> set[str]:
    """The signature's names for the ways in which these texts are not tokenised as the official scorer would."""
    if marker := find_marker(texts):
        log.warning("Markers such as %s are not words, so they were dropped from the %s.", marker, side)
    beyond_ascii = "".join(text for text in texts if not text.isascii())
    found = {"char": CHARACTER.search(beyond_ascii), "punct": OTHER_PUNCTUATION.search(beyond_ascii)}
    return {name for name, match in (found | {"nomarkers": marker}).items() if match}


def _apply(metrics: Sequence[_Metric], sums: Floats) -> dict[str, Floats]:
    """Scores by name, from every metric's statistics side by side."""
    parts = np.split(sums, np.cumsum([metric.statistics.shape[1] for metric in metrics])[:-1], axis=1)
    return {name: s for metric, part in zip(metrics, parts, strict=True) for name, s in metric.scores(part).items()}
