import json
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from nltk.translate.bleu_score import corpus_bleu

from captioner.errors import CaptionerError
from captioner.metrics import ngrams
from captioner.metrics.scorer import Scorer, score


def sentences(seed, count=200):
    rng = random.Random(seed)
    return [" ".join(rng.choices("abcdefgh", k=rng.randint(4, 9))) for _ in range(count)]


REFERENCES = list(zip(sentences(0), sentences(1), strict=True))


def test_the_worked_example_in_the_docs_and_why_nltk_differs():
    captions = ["a dog runs on the the grass", "two cats"]
    references = [["a dog runs on the green grass", "a brown dog is running"], ["two cats sleep", "two cats on a bed"]]
    expected = math.exp(1 - 10 / 9) * (8 / 9 * 5 / 7 * 3 / 5 * 2 / 4) ** 0.25
    assert score(captions, references).scores["BLEU-4"] == pytest.approx(100 * expected)
    floored = corpus_bleu([[text.split() for text in group] for group in references], [c.split() for c in captions])
    assert floored == pytest.approx(math.exp(1 - 10 / 9) * (8 / 9 * 5 / 7 * 3 / 6 * 2 / 5) ** 0.25)


def test_order_of_images_and_references_changes_nothing():
    captions = sentences(2)
    reversed_references = [group[::-1] for group in REFERENCES[::-1]]
    one, other = score(captions, REFERENCES), score(captions[::-1], reversed_references)
    assert one.signature == other.signature
    for name, interval in one.intervals.items():
        assert other.intervals[name] == pytest.approx(interval)


def test_the_signature_tells_references_and_tokenisers_apart():
    one, other = (score(["a", "b"], [["a dog"], [text]]).signature for text in ("a cat", "a rat"))
    assert one != other
    assert one.startswith("tok:ptb|images:2|refs:2-")
    assert score(["一只狗", "猫"], [["一只狗。"], ["一只猫"]]).signature.startswith("tok:ptb+char|")


@pytest.mark.parametrize("form", ["<start> {} <end>", "startseq {} endseq", "[CLS] {} [SEP]", "<s>{}</s><pad>"])
def test_markers_are_not_words(form, caplog):
    captions, references = ["some birds", "a cat sleeps"], ["a red kite", "a cat"]
    marked = score([form.format(text) for text in captions], [[form.format(text)] for text in references])
    assert marked.scores == score(captions, [[text] for text in references]).scores
    assert marked.signature.startswith("tok:ptb+nomarkers|")
    assert caplog.text.count("Markers such as") == 2


def test_punctuation_of_other_scripts_matches_nothing():
    result = score(["लाल बस।", "قطة، سوداء"], [["काला कुत्ता।"], ["قارب، أبيض"]])
    assert (round(result.scores["BLEU-1"], 6), result.signature.split("|")[0]) == (0, "tok:ptb+punct")


def test_a_near_match_in_thai_scores_well():
    result = score(["แมวสองตัวนอนอยู่บนพื้น", "นกบิน"], [["แมวสามตัวนอนอยู่บนพื้น"], ["นกบิน"]])
    assert result.scores["BLEU-4"] > 60
    assert result.signature.startswith("tok:ptb+char|")


def test_the_interval_of_a_mean_is_two_standard_errors_each_way():
    result = score(sentences(2), REFERENCES)
    mean, error = result.scores["ROUGE-L"], result.per_image["ROUGE-L"].std() / math.sqrt(200)
    assert result.intervals["ROUGE-L"] == pytest.approx((mean - 1.96 * error, mean + 1.96 * error), abs=error / 4)
    assert Scorer(REFERENCES).score(sentences(2), intervals=False).intervals == {}


def test_significance_is_paired():
    scorer = Scorer(REFERENCES)
    baseline, better = scorer.score(sentences(2)), scorer.score(sentences(0, 8) + sentences(2)[8:])
    assert better.intervals["ROUGE-L"][0] < baseline.intervals["ROUGE-L"][1]  # The intervals alone cannot tell.
    assert better.p_values(baseline)["ROUGE-L"] < 0.05
    assert scorer.score(sentences(3)).p_values(baseline)["ROUGE-L"] > 0.05
    assert set(scorer.score(sentences(2)).p_values(baseline).values()) == {1}


def test_a_collapsed_model_shows():
    result = score(["A dog.", "a dog", "a dog", "a big red cat"], REFERENCES[:4])
    assert (result.mean_length, result.vocabulary, result.distinct) == (2.5, 5, 0.5)


def test_cider_is_undefined_for_one_image():
    result = score(["a dog runs fast"], [["a dog runs fast"]])
    scores = json.loads(json.dumps(result.to_dict(), allow_nan=False))["scores"]
    assert scores["CIDEr-D"] is None
    assert scores["BLEU-4"] == pytest.approx(100)
    assert result.intervals == {}


def test_a_line_break_stays_in_its_caption():
    assert score(["a\ndog", "a\r\ncat"], [["a dog"], ["a\u2028cat"]]).scores["ROUGE-L"] == pytest.approx(100)


def test_captions_without_words_score_nothing():
    assert score(["a", "b"], [["..."], ["?"]]).scores["CIDEr-D"] == 0


@pytest.mark.parametrize(
    ("captions", "references"), [([], []), (["a"], [[]]), (["a"], ["a dog"]), (["a"], [["a"], ["b"]]), ("a", [["a"]])]
)
def test_misshapen_input_is_refused(captions, references):
    with pytest.raises(CaptionerError, match="Scoring needs"):
        score(captions, references)


def test_more_words_than_there_are_ids_is_refused(monkeypatch):
    monkeypatch.setattr(ngrams, "sys", SimpleNamespace(maxunicode=2))
    with pytest.raises(CaptionerError, match="distinct words"):
        ngrams.Lexicon().encode(["a", "b", "c"])


def test_codes_too_wide_to_pack_still_sort():
    first, second = ngrams._sort_pairs(np.array([2**62, 5, 2**62]), np.array([9, 7, 3]))
    assert (first.tolist(), second.tolist()) == ([5, 2**62, 2**62], [7, 3, 9])
