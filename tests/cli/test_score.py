import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest

from captioner.cli import main

CAPTIONS = {1: "a dog runs on grass", 2: "two cats sleep on a bed", 3: "a man rides a horse"}


def write(name, captions):
    Path(name).write_text(json.dumps([{"image_id": key, "caption": text} for key, text in captions.items()]))
    return name


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    images = [{"id": key, "file_name": f"{key:012}.jpg"} for key in CAPTIONS]
    notes = [{"id": key, "image_id": key, "caption": f"{text.capitalize()}."} for key, text in CAPTIONS.items()]
    Path("references.json").write_text(json.dumps({"images": images, "annotations": notes}))
    return lambda *argv: (main(["score", *argv, "--references", "references.json"]), *capsys.readouterr())


def test_json_has_a_line_for_each_file(run):
    status, out, err = run(write("a.json", CAPTIONS), write("b.json", CAPTIONS | {1: "a cow"}), "--json")
    first, second = map(json.loads, out.splitlines())
    assert (status, err, first["file"], first["images"]) == (0, "", "a.json", 3)
    assert first["scores"]["CIDEr-D"] == pytest.approx(1000)
    assert second["scores"]["CIDEr-D"] == pytest.approx(2000 / 3)
    assert "p_values" not in first
    assert second["p_values"].keys() == first["scores"].keys()


def test_partial_coverage_is_stated_and_only_shared_images_are_paired(run):
    status, out, err = run(
        write("a.json", CAPTIONS | {3: ""}), write("b.json", {"2": CAPTIONS[2], "1": CAPTIONS[1], "9": "x"})
    )
    assert status == 0
    assert "2 of 3" in out
    assert out.count("p=1.000") == 6
    assert all(words in err for words in ("2 of the 3", "such as 9", "the 2 that they share", "empty"))


def test_one_image_has_no_cider(run):
    status, out, err = run(write("a.json", {1: CAPTIONS[1]}))
    assert status == 0
    assert "undefined" in out
    assert "CIDEr-D is undefined for one image" in err


def test_per_image_scores(run):
    write("a.json", {2: CAPTIONS[2], 1: "=1+1"})
    run("a.json", "--per-image", "rows.csv")
    run("a.json", "--per-image", "rows.jsonl")
    table = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    lines = [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]
    assert [(row["caption"], float(row["ROUGE-L"])) for row in table] == [("'=1+1", 0), (CAPTIONS[2], 100)]
    assert [(row["image_id"], row["ROUGE-L"]) for row in lines] == [(1, 0), (2, 100)]


def test_per_image_never_replaces_an_input(run):
    status, _, err = run(write("a.json", CAPTIONS), "--per-image", "./a.json")
    assert status == 1
    assert "would overwrite" in err
    assert len(json.loads(Path("a.json").read_text())[0]) == 2


def test_per_image_replaces_a_file_only_when_told_to(run):
    Path("notes.csv").write_text("mine")
    status, _, err = run(write("a.json", CAPTIONS), "--per-image", "notes.csv")
    assert status == 1 and "--overwrite" in err and Path("notes.csv").read_text() == "mine"
    assert run("a.json", "--per-image", "notes.csv", "--overwrite")[0] == 0
    assert CAPTIONS[1] in Path("notes.csv").read_text()


def test_meteor_is_checked_before_any_file_is_read(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    status, _, err = run("absent.json", "--meteor")
    assert status == 1
    assert "METEOR needs Java" in err


def test_torch_is_not_imported(run):
    code = "import sys; from captioner.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    argv = ["score", write("a.json", CAPTIONS), "--references", "references.json"]
    assert subprocess.run([sys.executable, "-c", code, *argv], capture_output=True).returncode == 0


@pytest.fixture
def bleu(command):
    """BLEU-1 of one CSV file against another, or against itself; or else the error."""

    def run(predictions, references=None, *options):
        Path("p.csv").write_text(predictions)
        Path("r.csv").write_text(references or "")
        result = command("score", "p.csv", "--references", "r.csv" if references else "p.csv", "--json", *options)
        return result.err if result.status else round(json.loads(result.out)["scores"]["BLEU-1"])

    return run


REFERENCES = "image,caption\na.jpg,one red kite\nb.jpg,two old boats\n"
BOTH = "a.jpg,one red kite,some high birds\nb.jpg,two old boats,a small child\n"


@pytest.mark.parametrize("references", [REFERENCES, None])
@pytest.mark.parametrize("header", ["reference,prediction", "caption,generated_caption", "ground truth,caption"])
def test_predictions_beside_their_references(bleu, header, references):
    assert bleu(f"file_name,{header}\n{BOTH}", references) == 0


def test_an_unclear_column_of_predictions_is_asked_about(bleu):
    assert "--prediction-column" in bleu(f"image,caption,blip\n{BOTH}", REFERENCES)
    assert bleu(f"image,caption,blip\n{BOTH}", None, "--prediction-column", "blip") == 0


def test_references_are_not_scored_in_place_of_a_collapsed_model(bleu):
    assert "such as 'blip'" in bleu("image,caption,blip\na.jpg,one red kite,man\nb.jpg,two old boats,man\n", REFERENCES)


def test_each_row_may_list_its_references(bleu):
    rows = "1,a.jpg,\"['a red kite', 'the sky']\",the red kite\n2,b.jpg,\"['two boats', 'a pier']\",two pier\n"
    assert bleu(f"index,image_path,answer,prediction\n{rows}") == 100


def test_a_column_is_not_scored_against_itself(bleu):
    assert "holds captions" in bleu(REFERENCES)


def test_namesakes_in_another_folder_match_only_when_told_to(bleu):
    cats, dogs = (f"image,caption\n{folder}/1.jpg,a pet\n{folder}/2.jpg,a small pet\n" for folder in ("cats", "dogs"))
    assert "--by-file-name" in bleu(cats, dogs)
    assert bleu(cats, dogs, "--by-file-name") == 100
