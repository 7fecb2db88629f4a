import csv
import io
import json
import shutil
import statistics
from pathlib import Path

import pytest
import yaml

from captioner.cli import main
from captioner.cli.tables import Score, ScoreTable
from captioner.training.comparison import find_runs, group_seeds


@pytest.fixture(scope="module")
def second_seed(overrides, tmp_path_factory):
    run = tmp_path_factory.mktemp("seed") / "run"
    assert main(["train", *overrides(run, "trainer.epochs=3", "seed=7")]) == 0
    return run


@pytest.fixture
def runs(command, trained, second_seed, tmp_path, monkeypatch):
    for name, run in {"a": trained("lstm"), "b/0": trained(), "b/1": second_seed}.items():
        shutil.copytree(run, f"runs/{name}", ignore=shutil.ignore_patterns("*results_*"))
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))


def rows(result):
    assert result.status == 0, result.err
    return list(csv.DictReader(io.StringIO(result.out)))


def edit_settings(run, **changes):
    file = Path(run, "config.yaml")
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | changes))


def test_seeds_are_grouped_and_agree_with_evaluate(command, runs):
    lines = [json.loads(command("evaluate", f"--model=runs/b/{n}", "--split=test", "--json").out) for n in "01"]
    shutil.copytree("runs/b/0", "runs/b/copy")
    result = command("compare", "runs", "--split=test", "--format=csv")
    lstm, transformer = rows(result)
    assert result.err.count("Evaluating") == 1 and "same model as runs/b/0" in result.err
    assert lstm["Run"].startswith("runs/a: lstm") and transformer["Run"].startswith("runs/b: transformer")
    scores = [line["scores"]["CIDEr-D"] for line in lines]
    assert float(transformer["CIDEr-D"]) == pytest.approx(statistics.mean(scores), abs=1e-4)
    assert float(transformer["CIDEr-D sd"]) == pytest.approx(statistics.stdev(scores), abs=1e-4)
    assert (lstm["Seeds"], transformer["Seeds"], lstm["CIDEr-D sd"], lstm["CIDEr-D p"]) == ("1", "2", "", "")
    assert 0 < float(transformer["CIDEr-D p"]) <= 1 and transformer["Signature"] == lines[0]["signature"]
    assert len(json.loads(Path("runs/a/results_test.json").read_text())) == 6

    again = command("compare", "runs", "--split=test", "--table=paper.tex")
    assert "Evaluating" not in again.err and f"{statistics.mean(scores):.1f} ± " in again.out
    assert rf"{statistics.mean(scores):.1f} $\pm$ " in Path("paper.tex").read_text()
    assert "exists" in command("compare", "runs", "--split=test", "--table=paper.tex").err


def test_nothing_stale_is_reused(command, runs, scenes):
    def compare(*options):
        result = command("compare", "runs/b/0", "--references=data/captions.csv", "--format=csv", *options)
        return "Evaluating" in result.err, rows(result)[0]["BLEU-1"]

    def write_references(text):
        lines = (f"scene_04{number}.png,{text} {number}\n" for number in range(3))
        Path("data/captions.csv").write_text("image,caption\n" + "".join(lines))

    shutil.copytree(scenes / "val2017", "data")
    write_references("a red circle and a blue square")
    evaluated, score = compare()
    assert evaluated and float(score) > 0 and compare() == (False, score)
    write_references("unrelated")
    assert compare() == (False, "0.0")
    assert compare("--beam=1")[0]
    shutil.copy("data/scene_045.png", "data/scene_040.png")
    assert compare()[0]
    shutil.copy("runs/b/1/model.safetensors", "runs/b/0")
    assert compare()[0]


def test_runs_are_scored_on_the_pictures_that_they_share(command, runs, scenes):
    shutil.copytree(scenes, "other")
    settings = yaml.safe_load(Path("runs/a/config.yaml").read_text())
    edit_settings("runs/a", data=settings["data"] | {"root": str(Path("other").absolute())})
    file = Path("other/annotations/captions_test.json")
    document = json.loads(file.read_text())
    document["annotations"][0]["caption"] = "another reference"
    file.write_text(json.dumps(document))
    result = command("compare", "runs", "--split=test", "--format=csv")
    assert "the 5 that all of them share" in result.err
    assert all("|images:5|" in row["Signature"] for row in rows(result))
    for note in document["annotations"]:
        note["caption"] += " too"
    file.write_text(json.dumps(document))
    assert "runs/b/0 shares no picture" in command("compare", "runs", "--split=test").err


def test_which_runs_are_seeds_of_one_experiment(runs):
    for name, start in {"0": "b/0", "1": "b/1/model.safetensors", "2": "a"}.items():
        shutil.copytree("runs/b/0", f"tuned/{name}")
        edit_settings(f"tuned/{name}", init_from=str(Path("runs", start).absolute()))
    groups = group_seeds(find_runs([Path("tuned")]))
    assert {label: len(group) for label, group in groups.items()} == {
        "tuned: start.transformer": 2,
        "tuned/2: start.lstm": 1,
    }
    log = Path("runs/b/1/metrics.jsonl")
    log.write_text(log.read_text().splitlines()[0])
    assert list(group_seeds(find_runs([Path("runs/b")]))) == ["runs/b/0", "runs/b/1: unfinished=1/3"]


def test_a_run_without_validation(command, runs):
    Path("runs/a/metrics.jsonl").write_text('{"epoch": 3, "loss": 1, "kept": true, "seconds": 1, "parameters": 1}')
    result = command("compare", "runs")
    assert "| n/a " in result.out.splitlines()[2] and "without validation" in result.out
    assert "do not compare" not in result.err


@pytest.mark.parametrize("option", ["--meteor", "--beam=5", "--output=table.tex", "--table=table.docx"])
def test_an_option_is_never_ignored(command, option):
    with pytest.raises(SystemExit):
        command("compare", "runs", option)


def test_names_stay_text():
    name = "=[a]|<b>_c_d *&%$#{\\x}~^--\n"
    row = {"Run": name, "Sure": Score(1, 0.5, p_value=0.01), "Unsure": Score(2, p_value=0.05)}
    table = ScoreTable([row], [], ["signature"])
    assert table.render("markdown").splitlines()[2] == (
        r"| =\[a\]\|\<b\>\_c_d \*\&%\$#{\\x}\~^--\\u000a | 1.0 ± 0.5† | 2.0    |"
    )
    assert table.render("latex").splitlines()[5] == (
        r"={[}a{]}\textbar{}\textless{}b\textgreater{}\_c\_d {*}\&\%\$\#\{\textbackslash{}x\}\textasciitilde{}"
        r"\textasciicircum{}-{}-\textbackslash{}u000a & 1.0 $\pm$ 0.5$^\dagger$ & 2.0    \\"
    )
    assert next(csv.DictReader(io.StringIO(table.render("csv"))))["Run"] == f"'{name[:-1]}\\u000a"
