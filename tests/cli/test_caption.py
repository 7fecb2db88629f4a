import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from captioner.results.reading import SavedOutput
from captioner.results.rows import RowWriter


@pytest.fixture
def caption(command, trained, scenes):
    shutil.copytree(scenes / "val2017", "photos")
    return lambda *arguments, decoder="transformer": command("caption", "--model", trained(decoder), *arguments)


def lines(result):
    return [json.loads(line) for line in result.out.splitlines()]


def test_a_bad_file_is_named_and_the_rest_are_captioned(caption):
    Path("photos/scene_041.png").write_bytes(b"nonsense")
    result = caption("photos", "gone.jpg", "--format", "jsonl")
    assert result.status == 1 and "scene_041.png" in result.err and "gone.jpg" in result.err
    assert [Path(line["image"]).name for line in lines(result)] == [f"scene_0{n}.png" for n in range(40, 55) if n != 41]


def test_ctrl_c_keeps_what_is_done_and_a_rerun_continues(caption, monkeypatch):
    write = RowWriter.write

    def interrupted(self, path, candidates):
        if path.name == "scene_044.png":
            raise KeyboardInterrupt
        return write(self, path, candidates)

    with monkeypatch.context() as patch:
        patch.setattr(RowWriter, "write", interrupted)
        assert caption("photos", "--output", "out.csv").status == 130
    assert "Captioned 11. Skipped 4" in caption("photos", "--output", "out.csv").err
    caption("photos", "--output", "whole.csv")
    assert list(SavedOutput(Path("out.csv")).rows()) == list(SavedOutput(Path("whole.csv")).rows())


def test_candidates_differ_come_best_first_and_keep_the_prefix(caption):
    (line,) = lines(
        caption("photos/scene_040.png", "--format=jsonl", "--top=4", "--prefix=A photo of", "--max-length=6")
    )
    texts, scores = zip(*((each["caption"], each["score"]) for each in line["candidates"]), strict=True)
    assert len(set(texts)) == 4 and list(scores) == sorted(scores, reverse=True)
    assert all(text.startswith("A photo of") and len(text.split()) <= 6 for text in texts)


def test_sampling_depends_on_the_seed_and_the_picture_alone(caption):
    together = caption("photos", "--temperature=1.5").out
    assert (
        together == caption("photos", "--temperature=1.5").out != caption("photos", "--temperature=1.5", "--seed=1").out
    )
    assert caption("photos/scene_047.png", "--temperature=1.5").out in together


@pytest.mark.parametrize("decoder", ["attention_lstm", "transformer"])
def test_each_photo_gets_its_own_figure(caption, decoder):
    Image.open("photos/scene_040.png").save("photos/scene_040.jpg")
    result = caption(
        "photos/scene_040.png", "photos/scene_040.jpg", "--attention=out", "--report=r.html", decoder=decoder
    )
    assert result.status == 0 and len(list(Path("out").iterdir())) == 2
    assert "scene_040.jpg" in Path("r.html").read_text(encoding="utf-8")


def test_what_cannot_be_done_is_said(caption):
    Path("empty").mkdir()
    assert "this model has none" in caption("photos", "--attention=out", decoder="lstm").err
    assert "no pictures in empty" in caption("empty").err
    assert "no such model" in caption("photos", "--model=gone").err


def test_a_name_that_starts_with_a_tilde_is_only_a_name(caption):
    Path("photos/scene_040.png").rename("~draft.png")
    assert caption("~draft.png").out.startswith("~draft.png\t")


def test_a_rerun_keeps_edits_and_the_old_report_and_still_draws_every_picture(caption):
    caption("photos/scene_040.png", "--format=sidecar", "--report=r.html")
    Path("photos/scene_040.txt").write_text("my own words")
    first_report = Path("r.html").read_bytes()
    result = caption(
        "photos/scene_040.png", "photos/scene_041.png", "--format=sidecar", "--report=r.html", "--attention=out"
    )
    assert "Captioned 1. Skipped 1" in result.err and Path("photos/scene_040.txt").read_text() == "my own words"
    assert Path("r.html").read_bytes() == first_report and b"scene_040" in Path("r_2.html").read_bytes()
    assert len(list(Path("out").iterdir())) == 2


def test_the_report_shows_what_the_file_holds(caption):
    caption("photos", "--format=sidecar")
    Path("photos/scene_040.txt").write_text("my own words")
    caption("photos", "--format=sidecar", "--report=r.html")
    assert b"my own words" in Path("r.html").read_bytes()


def test_an_interrupted_report_does_not_replace_a_whole_one(caption, monkeypatch):
    caption("photos", "--report=r.html")
    whole, write = Path("r.html").read_bytes(), RowWriter.write

    def interrupted(self, path, candidates):
        if path.name == "scene_044.png":
            raise KeyboardInterrupt
        return write(self, path, candidates)

    monkeypatch.setattr(RowWriter, "write", interrupted)
    assert "r.incomplete.html" in caption("photos", "--report=r.html", "--overwrite").err
    assert Path("r.html").read_bytes() == whole


def test_a_model_is_known_by_its_content_and_a_finished_job_needs_no_torch(caption, trained):
    caption("photos", "--output=out.csv")
    assert "another --model" in caption("photos", "--output=out.csv", decoder="lstm").err
    assert "another --beam" in caption("photos", "--output=out.csv", "--beam=2").err
    shutil.copy(trained() / "model.safetensors", "moved")
    program = "import sys, captioner.cli as c; sys.exit(c.main() or {'torch', 'scipy'} & set(sys.modules) or 0)"
    arguments = ["caption", "photos", "--output=out.csv", "--model=moved"]
    rerun = subprocess.run([sys.executable, "-c", program, *arguments], capture_output=True, text=True)
    assert rerun.returncode == 0 and "Skipped 15" in rerun.stderr


def test_doubtful_pictures_are_left_out_and_counted(caption):
    confidences = sorted(line["confidence"] for line in lines(caption("photos", "--format=jsonl")))
    middle = (confidences[0] + confidences[-1]) / 2
    assert confidences[0] < middle
    result, doubtful = caption("photos", f"--min-confidence={middle}"), sum(each < middle for each in confidences)
    assert len(result.out.splitlines()) == 15 - doubtful and f"Left {doubtful} uncaptioned" in result.err


def test_a_picture_on_standard_input(caption, monkeypatch):
    with Path("photos/scene_040.png").open() as picture:
        monkeypatch.setattr(sys, "stdin", picture)
        assert caption("-").out == caption("photos/scene_040.png").out.replace("photos/scene_040.png", "-")


@pytest.mark.parametrize(
    "options",
    [
        ["--output=x", "--report=./x"],
        ["--report=photos/scene_040.png"],
        ["--output=own", "--model=own"],
        ["--report=own", "own"],
    ],
)
def test_no_output_replaces_an_input_or_another_output(options, caption, trained):
    shutil.copy(trained() / "model.safetensors", "own")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert caption("photos", "--overwrite", *options).status == 1
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
def test_pipes_long_names_and_escape_codes(caption):
    Path("odd").mkdir()
    os.mkfifo("odd/b.jpg")
    Path("odd/\x1b[2Jbad\x9b.jpg").touch()
    for name in ("a" * 245, "a" * 244 + "b", "\x1b[2Jgood\x9b"):
        shutil.copy("photos/scene_040.png", f"odd/{name}.png")
    for form in ("text", "jsonl"):
        result = caption("odd", "--attention=out", f"--format={form}")
        assert len(result.out.splitlines()) == len(list(Path("out").iterdir())) == 3 and "b.jpg: a pipe" in result.err
        assert "[2Jbad" in result.err and not {"\x1b", "\x9b"} & set(result.out + result.err)


def test_a_closed_standard_output_fails_only_what_needs_it(caption, monkeypatch):
    caption("photos/scene_040.png")
    monkeypatch.setattr(sys, "stdout", None)
    assert "standard output is closed" in caption("photos").err
    monkeypatch.setattr(sys, "stdout", None)
    assert caption("photos", "--output=out.csv").status == 0


@pytest.mark.parametrize("option", ["--redo", "--overwrite"])
def test_a_report_replaces_only_a_report(option, caption):
    Path("corrections.csv").write_text("image,caption")
    for name in ("corrections.csv", "r.html", "r.html"):
        assert caption("photos/scene_040.png", "--output=out.csv", "--report", name, option).status == 0
    assert Path("corrections.csv").read_text() == "image,caption" and not Path("r_2.html").exists()


@pytest.mark.parametrize("name", ["photos/scene_040.txt", "x.xlsx", "x.XLS", "x.ods", "x.xmp", "x.parquet", "x.html"])
def test_rows_go_into_neither_a_sidecar_nor_another_kind_of_file(name, caption):
    Path(name).write_text("my own words")
    assert caption("photos", "--output", name, "--overwrite").status == 1 and Path(name).read_text() == "my own words"
