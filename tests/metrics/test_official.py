"""Given the same tokens, every metric equals pycocoevalcap's."""

import gzip
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from captioner.metrics import meteor
from captioner.metrics.cider import CiderD
from captioner.metrics.scorer import Scorer, score

# So few words that n-grams repeat and lengths tie. Only candidates say "x" and "y".
REFERENCES = st.lists(st.lists(st.sampled_from("abcd"), max_size=8).map(" ".join), min_size=1, max_size=4)
CANDIDATE = st.lists(st.sampled_from("abcdxy"), max_size=8).map(" ".join)
CORPUS = st.lists(st.tuples(CANDIDATE, REFERENCES), min_size=2, max_size=6)


def official(metric, captions, references):
    return metric.compute_score(dict(enumerate(references)), {n: [caption] for n, caption in enumerate(captions)})


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(CORPUS)
@example([("", [""]), ("", ["a"]), ("a", [""])])
@example([("a b c", ["a b", "a b c d"]), ("a", ["a"])])  # A tie in length.
@example([("a b c " * 40 + "d", ["a c b " * 50 + "d"]), ("x y x y", ["a b"])])
def test_bleu_rouge_and_cider(corpus):
    captions, references = zip(*corpus, strict=True)
    assume(any(map(any, references)))  # The official CIDEr-D fails without a single word.
    expected = dict(
        zip(
            ["BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4"],
            zip(*official(Bleu(4), captions, references), strict=True),
            strict=True,
        )
    )
    expected["ROUGE-L"] = official(Rouge(), captions, references)
    expected["CIDEr-D"] = official(Cider(), captions, references)
    result = Scorer(references).score(captions, intervals=False)
    assert result.scores.keys() == expected.keys()
    for name, (total, per_image) in expected.items():
        assert result.scores[name] == pytest.approx(100 * total, abs=1e-9), name
        np.testing.assert_allclose(result.per_image[name], 100 * np.array(per_image), atol=1e-9, err_msg=name)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(CORPUS, st.lists(st.tuples(CANDIDATE, st.integers(0, 5)), max_size=5))
def test_the_reward_scores_any_images_with_the_frequencies_of_all(corpus, samples):
    references = [[f"{text} <end>" for text in group] for _, group in corpus]
    captions, images = [f"{text} <end>" for text, _ in samples], [image % len(corpus) for _, image in samples]
    reward = CiderD.from_tokens([[text.split() for text in group] for group in references])
    expected = [
        official(Cider(), [caption] * len(references), references)[1][image]
        for caption, image in zip(captions, images, strict=True)
    ]
    np.testing.assert_allclose(reward.score_tokens([text.split() for text in captions], images), expected, atol=1e-9)


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_meteor(monkeypatch):
    # Both programs run without the paraphrase table, which takes ten seconds to load.
    popen, modules = subprocess.Popen, ["-m", "exact stem"]
    monkeypatch.setattr(subprocess, "Popen", lambda argv, **how: popen(argv + modules * ("-norm" in argv), **how))
    captions = ["a dog runs", "two kittens are sleeping on the sofa", "", "a café"]
    references = [["a dog runs"], ["two cats sleep on a couch", "cats on a sofa"], ["a bird"], ["a small café"]]
    result = score(captions, references, meteor=True)
    total, per_image = official(Meteor(), captions, references)
    assert result.scores["METEOR"] == pytest.approx(100 * total, abs=1e-9)
    np.testing.assert_allclose(result.per_image["METEOR"], 100 * np.array(per_image), atol=1e-9)
    low, high = result.intervals["METEOR"]
    assert low < result.scores["METEOR"] < high


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_meteor_under_a_path_with_a_space(tmp_path, monkeypatch):
    (tmp_path / "my tools/data").mkdir(parents=True)
    (tmp_path / "my tools/data/paraphrase-en.gz").write_bytes(gzip.compress(b"0.5\nxx\nyy\n"))
    jar = Path(shutil.copy(meteor.require_meteor(), tmp_path / "my tools"))
    monkeypatch.setattr(meteor, "require_meteor", lambda: jar)
    assert score(["xx", "xx"], [["yy"], ["zz"]], meteor=True).per_image["METEOR"].astype(bool).tolist() == [True, False]
