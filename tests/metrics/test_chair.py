import json
import math
from pathlib import Path

import pytest

import captioner

REFERENCES = [["A man walks a dog."], ["A cat on a sofa."], ["A sunny day."], ["A horse."]]
OBJECTS = [["dog", "bench"], ["cat"], [], None]
CAPTIONS = ["A woman on a bench.", "A cat, a dog and a puppy.", "Blue sky.", "A zebra."]


def test_a_worked_example():
    result = captioner.score(CAPTIONS, REFERENCES, objects=OBJECTS)
    # One of three labelled captions invents, in two of five mentions. Of person, dog, cat and couch, two are named.
    assert [result.scores[name] for name in ("CHAIRs", "CHAIRi", "Object recall")] == pytest.approx([100 / 3, 40, 50])
    assert result.per_image["CHAIRi"] == pytest.approx([0, 200 / 3, math.nan, math.nan], nan_ok=True)
    assert result.intervals["CHAIRs"] == (0, 100) and "|objects:3-" in result.signature
    plain = captioner.score(CAPTIONS, REFERENCES)
    assert plain.intervals.items() < result.intervals.items()


def test_captions_that_name_nothing_have_no_chairi():
    scorer = captioner.Scorer(REFERENCES, objects=OBJECTS)
    silent, other = scorer.score(["Nice."] * 4), scorer.score(CAPTIONS)
    assert json.loads(json.dumps(silent.to_dict(), allow_nan=False))["scores"]["CHAIRi"] is None
    assert "CHAIRi" not in other.p_values(silent) and 0 < other.p_values(silent)["CHAIRs"] < 1


def test_the_signature_tells_word_lists_and_labels_apart(tmp_path):
    (tmp_path / "a.txt").write_text("dog, puppy\ncat\n")
    (tmp_path / "b.txt").write_text("dog\ncat\n")
    options = [{}, {"objects": [["cow"], *OBJECTS[1:]]}, *({"synonyms": tmp_path / f"{name}.txt"} for name in "ab")]
    signatures = [captioner.score(CAPTIONS, REFERENCES, **{"objects": OBJECTS} | each).signature for each in options]
    assert len(set(signatures)) == 4 and "|chair:own-" in signatures[0] and "|chair:file-" in signatures[2]


@pytest.mark.parametrize(
    "options", [{"objects": ["dog"] * 4}, {"objects": [["dog"]]}, {"objects": [None] * 4}, {"synonyms": "words.txt"}]
)
def test_bad_arguments(options):
    with pytest.raises(captioner.CaptionerError, match="objects"):
        captioner.Scorer(REFERENCES, **options)


def test_the_command_reads_cocos_labels(command):
    images = [{"id": number, "file_name": f"{number:012}.jpg"} for number in range(4)]
    notes = [{"image_id": number, "caption": group[0]} for number, group in enumerate(REFERENCES)]
    pairs = [(number, kind) for number, kinds in enumerate(OBJECTS[:3]) for kind in kinds]
    instances = {
        "images": images[:3],
        "annotations": [{"id": n, "image_id": image, "category_id": kind} for n, (image, kind) in enumerate(pairs)],
        "categories": [{"id": kind, "name": kind} for _, kind in pairs],
    }
    Path("references.json").write_text(json.dumps({"images": images, "annotations": notes}))
    Path("instances.json").write_text(json.dumps(instances))
    Path("said.json").write_text(json.dumps([{"image_id": n, "caption": text} for n, text in enumerate(CAPTIONS)]))
    Path("empty.txt").write_text("\n")
    arguments = ["score", "said.json", "--references=references.json", "--json"]
    result = command(*arguments, "--instances=instances.json")
    assert json.loads(result.out)["scores"] == captioner.score(CAPTIONS, REFERENCES, objects=OBJECTS).scores
    assert "only the 3 of 4" in result.err
    assert "--instances FILE" in command(*arguments, "--chair").err
    assert "names no objects" in command(*arguments, "--instances=instances.json", "--synonyms=empty.txt").err
