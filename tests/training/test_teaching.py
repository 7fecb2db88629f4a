"""What a model learns from its captions besides their words: spelling, styles, meanings and confidence."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import captioner
from captioner.datasets.loading import load_dataset
from captioner.datasets.samples import find_samples
from captioner.decoding.confidence import calibrate, confidence
from captioner.model.file import load_model
from captioner.training.monitor import warn_if_cut_short
from captioner.training.run_folder import RunFolder

WRITTEN = [
    "İki kedi İzmir'de uyuyor.",
    "il n'y a qu'un chien !",
    "A STOP sign, in Paris",
    "Ein Mädchen läuft über die Straße.",
    "一只狗，穿着T恤。",
    "แมวนอนอยู่บนเก้าอี้",
    "एक कुत्ता दौड़ता है।",
    "قطة تنام، على الكرسي",
]


@pytest.fixture
def table(scenes, command):
    """Writes rows for the first few scenes, and gives the arguments that train on them with the default schedule."""
    pictures = sorted(shutil.copytree(scenes / "val2017", Path("own")).iterdir())

    def write(*rows_of_each):
        rows = [{"image": path.name} | row for path, own in zip(pictures, rows_of_each, strict=False) for row in own]
        Path("own/captions.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return pictures[: len(rows_of_each)], [
            "data=custom",
            "data.root=own",
            "data.caption_column=caption",
            "trainer.epochs=null",
        ]

    return write


def test_a_few_captions_in_eight_languages_come_back_as_written(table, command, overrides):
    pictures, data = table(*([{"caption": text}] for text in WRITTEN))
    result = command("train", *overrides("run", *data))
    assert result.status == 0 and "Kept the last model" in result.out and "evaluate" not in result.out
    assert captioner.load("run").caption(pictures) == WRITTEN
    assert len(RunFolder(Path("run")).read_metrics()) <= 20 and command("compare", "run").status == 0


def test_one_model_writes_in_each_of_its_styles(table, command, overrides):
    rows = [{"caption": "Some shapes, drawn plainly.", "style": "long"}, {"caption": "shapes", "style": "tag"}]
    (picture, *_), data = table(*[rows] * 3)
    assert (
        command(
            "train", *overrides("run", *data, "default_style=tag", "trainer.epochs=40", "trainer.validate_every=40")
        ).status
        == 0
    )
    model = captioner.load("run")
    assert (model.styles, model.caption(picture)) == (["tag", "long"], "shapes")
    assert command("caption", "--model=run", "--style=long", picture).out.endswith("\tSome shapes, drawn plainly.\n")
    assert (
        "--style short: this model knows tag, long" in command("caption", "--model=run", "--style=short", picture).err
    )


def test_only_new_words_and_names_are_taken_to_the_tower_and_captioning_needs_none(table, command, overrides, tower):
    assert "with grounded words" in command("train", *overrides("first", "grounding=true", "trainer.epochs=1")).err
    assert "a photo of a triangle." in tower
    tower.clear()
    pictures, data = table(*[[{"caption": "A red kazoo.", "names": ["red kazoo"]}]] * 2)
    assert command("train", *overrides("second", *data, "init_from=first", "trainer.learning_rate=0.03")).status == 0
    assert [text for text in tower if text.startswith("a photo")] == ["a photo of a kazoo.", "a photo of a red kazoo."]
    old, new = (load_model(Path(run)).decoder.concepts for run in ("first", "second"))
    assert new.vectors[: old.words].equal(old.vectors[: old.words]) and new.vectors[old.words].any()
    tower.clear()
    assert captioner.load("second").caption(pictures[0]) == "A red kazoo." and not tower


def test_tuning_the_matching_makes_a_pictures_own_words_match_it_best(command, overrides, tower, scenes):
    def share_of_own_words(run):
        """Of the softmax over each picture's matches."""
        model = captioner.load(run, precision="fp32")
        samples, letters = find_samples(load_dataset(model.data).splits["train"]), model.models[0].vocabulary.letters
        words, matches, _ = model.models[0].remember(model.extractors[0].features(samples))[-3:]
        texts = (" ".join(sample.record.captions).lower().replace(".", "").split() for sample in samples)
        is_own = [[letters(word) in text for word in row] for row, text in zip(words.tolist(), texts, strict=True)]
        return matches.softmax(1).detach().numpy()[np.array(is_own)].sum() / len(samples)

    for steps in (0, 40):
        command(
            "train", *overrides(f"run{steps}", "grounding=true", "trainer.epochs=1", f"trainer.matching_steps={steps}")
        )
    assert share_of_own_words("run40") > share_of_own_words("run0") + 0.01


@pytest.mark.parametrize(("caption", "epochs"), [("A red circle.", 30), ("Ένας κύκλος.", 250)])
def test_a_starting_model_gets_few_updates_on_familiar_data_and_many_on_new(table, command, trained, caption, epochs):
    _, data = table(*[[{"caption": caption}]] * 12)
    arguments = [f"init_from={trained()}", "trainer.validate_every=999", "output_dir=run"]
    assert f"{epochs} epochs, updates in each: 1." in command("train", *data, *arguments).err


def test_a_calibrated_confidence_is_the_chance_of_being_right():
    rng = np.random.default_rng(0)
    signals = rng.normal([-1, 20], [1, 5], (5000, 2))
    chances = 1 / (1 + np.exp(-2 * signals[:, 0] - 3))
    weights = calibrate(signals.tolist(), (rng.random(5000) < chances).tolist())
    assert [confidence(each, weights) for each in signals[:50]] == pytest.approx(chances[:50], abs=0.04)
    assert calibrate(signals[:30].tolist(), [True, False] * 15) is None


def test_confidence_is_fitted_on_validation_pictures_that_have_names(table, command, overrides, monkeypatch):
    monkeypatch.setattr("captioner.decoding.confidence.FEWEST_OF_EACH", 2)
    val = [[{"caption": "A shape.", "split": "val", "names": [name]}] for name in ["shape"] * 6 + ["dog"] * 2]
    pictures, data = table(*val, *[[{"caption": "A shape.", "split": "train"}]] * 3)
    assert (
        "subjects 75.00"
        in command("train", *overrides("run", *data, "trainer.epochs=12", "trainer.validate_every=12")).err
    )
    chances = [best.confidence for _, (best,) in captioner.load("run", precision="fp32").stream(pictures[:8])]
    assert np.mean(chances) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize(
    ("name", "figures", "warns"),
    [
        ("CIDEr-D", [5, 12, 17], True),
        ("CIDEr-D", [5, 16, 17], False),
        ("loss", [5, 4, 3], True),
        ("loss", [4, 1, 0.3], False),
    ],
)
def test_a_run_that_ends_while_improving_fast_says_so(caplog, name, figures, warns):
    history = [{"epoch": epoch, name: figure, "kept": name == "loss"} for epoch, figure in enumerate(figures, 1)]
    warn_if_cut_short(history)
    assert ("still improving" in caplog.text) == warns
