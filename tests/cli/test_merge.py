import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from captioner.pictures.finding import find_images
from captioner.results import FORMATS, SIDECAR_FORMATS, CaptionJob, open_writer

NAMES = ["photos/1.jpg", "photos/doubtful.jpg", "photos/sub/b.jpg", "photos/z.jpg"]


def caption(form, folder="photos", **job):
    """Return each picture's caption after a run."""
    output = None if form in SIDECAR_FORMATS else Path("out")
    with open_writer(form, output, False, 1, CaptionJob(min_confidence=0.5, **job)) as writer:
        for path in writer.pending(lambda: find_images([Path(folder)])):
            writer.write(path, [SimpleNamespace(text="model", score=0.5, confidence=float(path.stem != "doubtful"))])
        return [writer.held(path) for path in find_images([Path(folder)])]


@pytest.fixture
def merge(command):
    for name in NAMES:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(name)

    def run(rows, *arguments):
        Path("corrections.csv").write_text("image,caption\n" + rows, "utf-8-sig")
        return command("merge", "corrections.csv", *arguments)

    return run


@pytest.mark.parametrize("form", FORMATS)
def test_corrections_reach_every_form_and_outlast_a_redo(form, merge):
    caption(form)
    rows = '"1.jpg","\'-5 ""degrees"", 猫"\n"doubtful.jpg","Two."\n"sub/b.jpg","model"\n'
    for _ in range(2):
        assert merge(rows, "photos" if form in SIDECAR_FORMATS else "out").status == 0
    assert caption(form, redo=True) == ['-5 "degrees", 猫', "Two.", "model", "model"]


@pytest.mark.parametrize(
    ("rows", "target", "message"),
    [
        ("1.jpg,a\ngone.jpg,b\n", "out", "gone.jpg is not among"),
        ("1.jpg,a\n../corrections.csv,b\n", "photos", "corrections.csv is not among"),
        ("1.jpg,a\n1.jpg,b\n", "out", "two different captions"),
        ("", "out", "no corrections"),
        ("1.jpg,a\n", "photos", "--format sidecar or --format xmp"),
        ("1.jpg,a\n", "corrections.csv", "overwrite an input"),
        ("1.jpg,a\n", "photos/z.jpg", "z.jpg"),
    ],
)
def test_what_does_not_fit_changes_nothing(rows, target, message, merge):
    before = caption("csv")
    result = merge(rows, target)
    assert result.status == 1 and message in result.err
    assert caption("csv") == before and not list(Path().rglob("*.txt"))


def test_names_that_fit_two_folders_are_asked_about(merge):
    shutil.copytree("photos", "more")
    caption("csv"), caption("csv", "more")
    assert "--images DIR" in merge("z.jpg,mine\n", "out").err
    assert merge("z.jpg,mine\n", "out", "--images=more").status == 0
    assert (caption("csv")[-1], caption("csv", "more")[-1]) == ("model", "mine")
