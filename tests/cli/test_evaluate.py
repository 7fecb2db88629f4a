import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image
from pycocotools.coco import COCO

from captioner.datasets.records import Record
from captioner.errors import CaptionerError
from captioner.inference.evaluation import in_style
from captioner.metrics.scorer import Scorer


def test_it_agrees_with_caption_and_score(command, trained, scenes):
    references = scenes / "annotations/captions_test.json"
    line = json.loads(command("evaluate", "--model", trained(), "--split=test", "--json", "--output=saved.json").out)
    command("caption", "--model", trained(), scenes / "val2017", "--output=captioned.jsonl")
    for file in ("saved.json", "captioned.jsonl"):
        assert json.loads(command("score", file, "--references", references, "--json").out)["scores"] == line["scores"]
    assert len(COCO(references).loadRes("saved.json").imgs) == line["images"] == 6


def test_pictures_that_were_trained_on_are_left_out_under_any_name_and_at_any_size(command, trained, scenes):
    Path("mixed").mkdir()
    for number, picture in enumerate([*scenes.glob("train2017/*_00[01].png"), *scenes.glob("val2017/*_04[012].png")]):
        Image.open(picture).resize((160, 160)).save(f"mixed/{number}.png") if number else shutil.copy(
            picture, "mixed/0.png"
        )
    Path("captions.csv").write_text("image,caption\n" + "".join(f"{n}.png,a shape {n}\n" for n in range(5)))
    arguments = ["evaluate", "--model", trained(), "--references=captions.csv", "--images=mixed", "--json"]
    fair, kept = command(*arguments), command(*arguments, "--keep-seen")
    assert json.loads(fair.out)["images"] == 3 and "Leaving out 2 of 5" in fair.err
    assert json.loads(kept.out)["images"] == 5 and "trained on 2 of these 5" in kept.err


def test_captions_are_saved_before_scoring(command, trained, monkeypatch):
    model = trained()
    monkeypatch.setattr(Scorer, "score", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        command("evaluate", "--model", model, "--output=saved.json")
    assert len(json.loads(Path("saved.json").read_text())) == 9


def test_an_ensemble_with_a_report(command, trained):
    models = [part for name in ("lstm", "attention_lstm", "transformer") for part in ("--model", trained(name))]
    result = command("evaluate", *models, "--report=page.html", "--per-image=each.jsonl")
    assert result.status == 0 and "CIDEr-D" in result.out
    assert len(Path("each.jsonl").read_text().splitlines()) == 9 and Path("page.html").exists()


def test_gradients_gives_a_curve_for_each_model(command, trained):
    result = command("gradients", "--model", trained("lstm"), trained("attention_lstm"), trained(), "--word=6")
    curves = [[float(cell) for cell in line.split("\t")[1:]] for line in result.out.splitlines()[1:]]
    assert [(len(curve), curve[0]) for curve in curves] == [(6, 1)] * 3
    assert 0 < curves[0][-1] < 1 and Path("gradients.png").exists()
    fresh = command("gradients", "--model", trained("lstm"), "--word=6", "--untrained").out.splitlines()[1]
    assert [float(cell) for cell in fresh.split("\t")[1:]] != curves[0] and Path("gradients_2.png").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--references=data/captions.csv", "--per-image=link.csv"],
        ["--references=data", "--output=data/captions.csv"],
        ["--references=data/captions.csv", "--report=data/scene_040.png"],
        ["--output=x", "--report=x"],
        ["--output=run/metrics.jsonl"],
    ],
)
def test_no_output_replaces_an_input_or_another_output(options, command, trained, scenes):
    shutil.copytree(trained(), "run")
    shutil.copytree(scenes / "val2017", "data")
    Path("data/captions.csv").write_text("image,caption\nscene_040.png,a shape\n")
    Path("link.csv").hardlink_to("data/captions.csv")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert command("evaluate", "--model=run", "--overwrite", *options).status == 1
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_only_references_in_the_captions_style_count():
    records = [Record(1, Path("a"), ("x", "y"), ("short", "long")), Record(2, Path("b"), ("z",), ("long",))]

    def references(styles, asked=None):
        return [record.captions for record in in_style(records, SimpleNamespace(styles=styles), asked)]

    assert references(["short", "long"]) == [("x",)]
    assert references(["short", "long"], "long") == [("y",), ("z",)]
    assert references([]) == references(["other"]) == [("x", "y"), ("z",)]
    with pytest.raises(CaptionerError, match="theirs are long, short"):
        references(["other"], "other")
