import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch
from PIL import Image

import captioner
from captioner.cli import main
from captioner.export import writing

ROOT = Path(__file__).parents[2]
pytestmark = pytest.mark.xdist_group("export")  # One process makes the shared file.


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    file = tmp_path_factory.mktemp("export") / "model.onnx"
    assert main(["export", "--model", str(trained()), "--output", str(file)]) == 0
    return file


def assert_same_candidates(file, source, pictures):
    ours, theirs = captioner.load(file), captioner.load(source, precision="fp32")
    for count, options in [
        (1, {}),
        (9, {"beam": 1}),
        (3, {"top": 5, "length_penalty": 1.0}),
        (2, {"min_length": 12, "max_length": 14}),
        (3, {"prefix": "a Zürich red", "no_repeat_ngram": 1, "min_length": 8}),
        (2, {"top": 256, "max_length": 1}),  # More places than there are captions.
    ]:
        results = [
            model.stream(pictures[:count], captioner.Decoding(**options), explain=True) for model in (ours, theirs)
        ]
        for (_, found), (_, expected) in zip(*results, strict=True):
            assert [caption.score for caption in found] == pytest.approx([c.score for c in expected], rel=0.01)
            assert found[0].text == expected[0].text
            assert found[0].probabilities == pytest.approx(expected[0].probabilities, abs=0.01)
            assert found[0].confidence == pytest.approx(expected[0].confidence, abs=0.01)
            assert found[0].attention == pytest.approx(expected[0].attention, abs=0.01)


def test_the_file_searches_as_its_source_does(exported, trained, scenes):
    assert_same_candidates(exported, trained(), sorted((scenes / "val2017").iterdir()))


@pytest.mark.parametrize("decoder", ["lstm", "attention_lstm"])
def test_the_recurrent_decoders_export_and_so_do_grounded_words(command, overrides, tower, scenes, decoder):
    command("train", *overrides("run", f"grounding={decoder != 'lstm'}", "encoder.channels=16", decoder=decoder))
    result = command("export", "--model", "run", "--output", "m.ONNX", "--check", scenes / "val2017")
    assert result.status == 0 and "15 of 15" in result.out
    assert_same_candidates("m.ONNX", "run", sorted((scenes / "val2017").iterdir()))


def test_captioning_and_evaluating_import_no_torch(exported, trained, scenes, command):
    script = "import sys; from captioner.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    for argv in (
        ["caption", scenes / "val2017"],
        ["evaluate", "--data-root", scenes, "--split", "test", "--output", "r.json", "--overwrite"],
    ):
        output = subprocess.check_output([sys.executable, "-c", script, *argv, "--model", exported], text=True)
        assert output == command(*argv, "--model", trained(), "--precision", "fp32").out


def test_evaluate_knows_the_training_pictures(exported, scenes, command):
    references = ["--references", scenes / "annotations/captions_train2017.json", "--images", scenes / "train2017"]
    assert "trained on all of these" in command("evaluate", "--model", exported, *references).err


def test_the_example_in_the_docs(exported, scenes, command):
    shutil.copy(exported, "model.onnx")
    Image.open(next((scenes / "val2017").iterdir())).resize((64, 64)).save("photo.jpg")
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/export.md").read_text(), re.DOTALL)
    done = subprocess.run([sys.executable, "-c", example], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == (captioner.load(exported).caption("photo.jpg") + "\n", "")


def test_the_graph_is_valid_and_names_no_path(exported, scenes):
    onnx.checker.check_model(exported, full_check=True)
    assert not re.search(rb"\w+/\w+\.py", exported.read_bytes())
    assert scenes.parent.name.encode() not in exported.read_bytes()


@pytest.mark.parametrize(
    ("option", "named"),
    [
        (["--sample"], "sample"),
        (["--top-p", "0.5"], "sample"),
        (["--style", "long"], "style long"),
        (["--model", "bundled"], "ensemble"),
        (["--device", "cuda"], "device cuda"),
        (["--precision", "bf16"], "precision bf16"),
        (["--encoder-file", "weights"], "encoder-file"),
    ],
)
def test_what_the_file_cannot_serve_is_refused_by_name(exported, scenes, command, option, named):
    result = command("caption", "--model", exported, scenes / "val2017", *option)
    assert result.status == 1 and named in result.err and result.err.count("\n") == 1
    assert not result.out and not list(Path().iterdir())


def test_bad_files_are_named(exported, scenes, command):
    Path("cut.onnx").write_bytes(exported.read_bytes()[:-1000])
    Path("zeroed.onnx").write_bytes((content := exported.read_bytes())[:600_000] + bytes(64) + content[600_064:])
    model = onnx.load(exported)
    onnx.helper.set_model_props(model, {"captioner": json.dumps({"format_version": 3})})
    onnx.save(model, "newer.onnx")
    onnx.helper.set_model_props(model, {})
    onnx.save(model, "foreign.onnx")
    for name, cause in {
        "cut": "damaged",
        "zeroed": "damaged",
        "newer": "upgrade",
        "foreign": "not written by",
        "gone": "no such",
    }.items():
        result = command("caption", "--model", f"{name}.onnx", scenes)
        assert result.status == 1 and cause in result.err and result.err.count("\n") == 1
    assert "only captions" in command("train", f"init_from={exported}").err


def test_a_file_that_differs_from_its_source_is_not_written(exported, trained, command, monkeypatch):
    wrong = onnx.load(exported)
    bias = next(weight for weight in wrong.graph.initializer if weight.name.endswith("project_pooled.bias"))
    bias.raw_data = (5 * torch.ones(*bias.dims).cumsum(0).sin()).numpy().tobytes()
    monkeypatch.setattr(writing, "_build", lambda *_: wrong)
    Path("model.onnx").write_text("mine")
    assert "--overwrite" in command("export", "--model", trained(), "--output", "model.onnx").err
    result = command("export", "--model", trained(), "--output", "model.onnx", "--overwrite")
    assert result.status == 1 and "nothing was written" in result.err
    assert [file.read_text() for file in Path().iterdir()] == ["mine"]


def test_int8(exported, trained, scenes, command):
    assert (
        "at least 24" in command("export", "--model", trained(), "--output", "m.onnx", "--int8", scenes / "val2017").err
    )
    assert command("export", "--model", trained(), "--output", "m.onnx", "--int8", scenes).status == 0
    weights = onnx.load("m.onnx").graph.initializer
    assert any(weight.data_type == onnx.TensorProto.INT8 and len(weight.dims) == 4 for weight in weights)
    assert Path("m.onnx").stat().st_size < exported.stat().st_size
