"""Raw captions in, every metric out: the one scorer behind `score`, `evaluate` and validation."""

import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from captioner import __version__
from captioner.errors import CaptionerError, Setting
from captioner.metrics.bleu import bleu, bleu_statistics
from captioner.metrics.bootstrap import resampled_sums
from captioner.metrics.chair import Chair, Labels
from captioner.metrics.cider import CiderD
from captioner.metrics.clip_score import ClipScore
from captioner.metrics.meteor import Meteor
from captioner.metrics.metric import Metric, apply_metrics
from captioner.metrics.ngrams import Lexicon, References, Sentence
from captioner.metrics.result import Result, short_hash
from captioner.metrics.rouge import rouge_l
from captioner.metrics.tokenizer import CHARACTER, OTHER_PUNCTUATION, split_words, word_tokens
from captioner.paths import expand_home
from captioner.text.markers import drop_markers, find_marker

if TYPE_CHECKING:
    from captioner.encoders.clip import Clip
    from captioner.pictures.sources import Picture

log = logging.getLogger(__name__)


class Scorer:
    """Scores any number of systems against one set of references, given as each image's raw captions.

    Each image's `objects` add CHAIR, with the word list in `synonyms`. The `pictures` add CLIPScore, as judged by
    `clip`. With pictures, the references may be None.
    """

    def __init__(
        self,
        references: Sequence[Sequence[str]] | None,
        *,
        objects: Sequence[Labels] | None = None,
        synonyms: str | os.PathLike[str] | None = None,
        pictures: "Sequence[Picture] | None" = None,
        clip: "Clip | None" = None,
    ) -> None:
        self._images = _count_images(references, pictures)
        if (synonyms and objects is None) or (clip and pictures is None):
            given, needed = ("clip", "pictures") if clip and pictures is None else ("synonyms", "objects")
            raise CaptionerError(Setting(given), " needs ", Setting(needed))
        references = references or []
        self._departures = _departures([*chain.from_iterable(references)], "references")
        if "nomarkers" in self._departures:
            references = [list(map(drop_markers, group)) for group in references]
        lexicon = Lexicon()
        self._encode_word = cache(lambda word: lexicon.encode(word_tokens(word)))
        self._texts = references
        self._judges: list[Chair | ClipScore] = []
        if objects is not None:
            word_list = expand_home(synonyms) if synonyms else None
            self._judges.append(Chair(references or [()] * self._images, objects, word_list))
        if pictures is not None:
            from captioner.encoders.clip import Clip

            clip_score = ClipScore(clip or Clip(), pictures, references)
            self._judges.append(clip_score)
            contents = clip_score.picture_digests
        self._signatures = [judge.signature for judge in self._judges]
        if references:
            self._sentences = [list(map(self._encode, group)) for group in references]
            self._references = References(self._sentences)
            self._cider = CiderD(self._references, lexicon)
            contents = ["\t".join(sorted(group)) for group in references]
            self._signatures.insert(0, f"refs:{self._references.size}-{short_hash(sorted(contents))}")
        # Sorting by content keeps the intervals and the signature the same however the files were ordered.
        self._order = sorted(range(self._images), key=contents.__getitem__)

    def score(self, captions: Sequence[str], *, meteor: bool = False, intervals: bool = True) -> Result:
        """Score one caption for each image, in the order of the references."""
        images = self._images
        if isinstance(captions, str) or len(captions) != images:
            raise CaptionerError(f"Scoring needs a list with one caption for each of the {images:,} images.")
        if meteor and not self._texts:
            raise CaptionerError("METEOR needs references.")
        departures = _departures(captions, "captions")
        if "nomarkers" in departures:
            captions = list(map(drop_markers, captions))
        sentences = list(map(self._encode, captions))
        metrics = self._overlap_metrics(sentences) if self._texts else []
        with ExitStack() as stack:
            if meteor:
                program = stack.enter_context(closing(Meteor()))
                metrics.append(Metric(["METEOR"], program.statistics(captions, self._texts), program.scores))
            metrics += [metric for judge in self._judges for metric in judge.metrics(captions)]
            statistics = np.hstack([metric.statistics for metric in metrics])
            per_image = apply_metrics(metrics, statistics)
            statistics = statistics[self._order]
            scores = apply_metrics(metrics, statistics.sum(axis=0, keepdims=True))
            resampled = apply_metrics(metrics, resampled_sums(statistics)) if intervals and images > 1 else {}

        tokeniser = "+".join(["ptb", *sorted(departures | self._departures)])
        return Result(
            scores={name: score.item() for name, score in scores.items()},
            signature="|".join([f"tok:{tokeniser}", f"images:{images}", *self._signatures, f"captioner:{__version__}"]),
            images=images,
            mean_length=sum(map(len, sentences)) / images,
            vocabulary=len(set("".join(sentences))),
            distinct=len(set(sentences)) / images,
            per_image=per_image,
            resampled={name: each for name, each in resampled.items() if not np.isnan(scores[name])},
        )

    def _overlap_metrics(self, sentences: Sequence[Sentence]) -> list[Metric]:
        matches = self._references.match(sentences, range(self._images))
        cider = self._cider.score_matches(matches)
        if self._images == 1:
            log.warning("CIDEr-D is undefined for one image: it weighs words by how rare they are among the images.")
            cider[:] = np.nan
        return [
            Metric(["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4"], bleu_statistics(self._references, matches), bleu),
            Metric.mean("ROUGE-L", rouge_l(sentences, self._sentences)),
            Metric.mean("CIDEr-D", cider),
        ]

    def _encode(self, caption: str) -> Sentence:
        """`Lexicon.encode(tokenize(caption))`, without making the list of tokens."""
        return "".join(map(self._encode_word, split_words(caption)))


def score(
    captions: Sequence[str],
    references: Sequence[Sequence[str]] | None,
    *,
    meteor: bool = False,
    objects: Sequence[Labels] | None = None,
    synonyms: str | os.PathLike[str] | None = None,
    pictures: "Sequence[Picture] | None" = None,
    clip: "Clip | None" = None,
) -> Result:
    """Score one caption for each image. A `Scorer`, which explains the options, reuses its work between systems."""
    scorer = Scorer(references, objects=objects, synonyms=synonyms, pictures=pictures, clip=clip)
    return scorer.score(captions, meteor=meteor)


def _count_images(references: Sequence[Sequence[str]] | None, pictures: "Sequence[Picture] | None") -> int:
    if pictures is not None:
        from captioner.pictures.sources import is_one_picture

        if is_one_picture(pictures) or not len(pictures) or (references and len(references) != len(pictures)):
            raise CaptionerError(Setting("pictures"), " needs a list with one picture for each image.")
        if references is None:
            return len(pictures)
    if not references or any(isinstance(group, str) or not group for group in references):
        raise CaptionerError("Scoring needs at least one image, and a list of one or more references for each.")
    return len(references)


def _departures(texts: Sequence[str], side: str) -> set[str]:
    """The signature's names for the ways in which these texts are not tokenised as the official scorer would."""
    if marker := find_marker(texts):
        log.warning("Markers such as %s are not words, so they were dropped from the %s.", marker, side)
    beyond_ascii = "".join(text for text in texts if not text.isascii())
    found = {"char": CHARACTER.search(beyond_ascii), "punct": OTHER_PUNCTUATION.search(beyond_ascii)}
    return {name for name, match in (found | {"nomarkers": marker}).items() if match}
