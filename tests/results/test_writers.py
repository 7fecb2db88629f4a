import csv
import json
import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from captioner.cli.messages import as_flag
from captioner.errors import CaptionerError
from captioner.pictures.finding import find_images
from captioner.results import open_writer
from captioner.results.reading import SavedOutput
from captioner.text.cells import escape, guard, unescape, unguard

ROW_FORMS = ["text", "jsonl", "csv", "coco"]
OUT = Path("out")


class Scored(NamedTuple):
    text: str
    score: float = 0.5
    confidence: float = 0.9


def describe(path):
    return [Scored(f'un café, "{path.stem}" 猫', 0.75), Scored("second", 0.25)]


def run(form, *paths, output=OUT, overwrite=False, top=1, model=describe):
    """Do what the caption command does. Return the names of the pictures captioned, and how many were skipped."""
    with open_writer(form, output, overwrite, top) as writer:
        done = []
        for path in writer.pending(lambda: find_images(map(Path, paths or ["photos"]))):
            writer.write(path, model(path))
            done.append(path.name)
        return done, writer.skipped


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    touch("photos/a.jpg", "photos/b.png")


@pytest.mark.parametrize(
    ("form", "top", "expected"),
    [
        ("text", 1, "photos/a.jpg\tun café\n"),
        ("text", 3, "photos/a.jpg\tun café\t0.7500\tb\t0.2500\t\t\n"),
        ("csv", 1, 'image,caption\n"photos/a.jpg","un café"\n'),
        ("csv", 2, 'image,caption,score,caption_2,score_2\n"photos/a.jpg","un café","0.7500","b","0.2500"\n'),
        ("jsonl", 1, '{"image": "photos/a.jpg", "caption": "un café", "score": 0.75, "confidence": 0.9}\n'),
        (
            "jsonl",
            2,
            '{"image": "photos/a.jpg", "caption": "un café", "score": 0.75, "confidence": 0.9, "candidates": '
            '[{"caption": "un café", "score": 0.75, "confidence": 0.9}, '
            '{"caption": "b", "score": 0.25, "confidence": 0.9}]}\n',
        ),
        ("coco", 1, '[\n{"image_id": "photos/a.jpg", "caption": "un café"}\n]\n'),
    ],
)
def test_forms_in_a_file_and_on_standard_output(form, top, expected, capsys):
    for output in (None, OUT):
        run(form, "photos/a.jpg", output=output, top=top, model=lambda _: [Scored("un\ncafé", 0.75), Scored("b", 0.25)])
    assert capsys.readouterr().out == expected
    assert OUT.read_bytes() == expected.encode("utf-8-sig" if form == "csv" else "utf-8")


def test_redirected_csv_has_the_mark_that_excel_needs(monkeypatch):
    with OUT.open("w") as redirected, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", redirected)
        run("csv", output=None)
    assert OUT.read_bytes().startswith(b"\xef\xbb\xbfimage,caption\n")


@pytest.mark.parametrize("form", ROW_FORMS)
def test_rerun_continues_and_keeps_edits_however_the_folder_is_spelt(form, tmp_path, monkeypatch):
    run(form)
    OUT.write_bytes(OUT.read_bytes().replace(b"un caf", b"my caf").rstrip())  # An editor that drops the last break.
    touch("photos/0.5.jpg")
    assert "0.5.jpg" in run(form, tmp_path / "photos")[0]
    monkeypatch.chdir("photos")
    assert run(form, ".", output=Path("../out")) == ([], 3)
    assert [caption[:2] for _, caption in SavedOutput(tmp_path / OUT).rows()] == ["my", "my", "un"]


@pytest.mark.parametrize("form", ROW_FORMS)
def test_same_names_in_another_folder_are_not_taken_for_done(form, tmp_path, monkeypatch):
    touch("more/a.jpg")
    for folder, expected in [("photos", ["a.jpg", "b.png"]), ("more", ["a.jpg"]), ("photos", [])]:
        monkeypatch.chdir(tmp_path / folder)
        assert run(form, ".", output=Path("../out"))[0] == expected


@pytest.mark.parametrize(("form", "top"), [*((form, 1) for form in ROW_FORMS), ("text", 2), ("jsonl", 2), ("csv", 2)])
def test_a_cut_at_any_byte_of_the_last_row_is_mended(form, top):
    def model(_):
        return [Scored("un café, [猫]"), Scored("second")]

    run(form, top=top, model=model)
    whole = OUT.read_bytes()
    for size in range(whole.rindex(b"\n", 0, whole.index(b"b.png")), len(whole)):
        OUT.write_bytes(whole[:size])
        run(form, top=top, model=model)
        assert OUT.read_bytes().rstrip(b"\n") == whole.rstrip(b"\n"), whole[:size]


@pytest.mark.parametrize("output", [OUT, None])
def test_coco_is_valid_after_ctrl_c(output, capsys):
    def model(path):
        if path.stem == "b":
            assert output is None or len(json.loads(OUT.read_bytes())) == 1  # What a kill would leave.
            raise KeyboardInterrupt
        return describe(path)

    with pytest.raises(KeyboardInterrupt):
        run("coco", output=output, model=model)
    assert len(json.loads(OUT.read_bytes() if output else capsys.readouterr().out)) == 1


def test_coco_ids():
    touch("ids/COCO_val2014_000000000042.jpg", "ids/000000000000.jpg", "ids/17.png", "ids/x.jpg")
    run("coco", "ids")
    assert [row["image_id"] for row in json.loads(OUT.read_bytes())] == [0, 17, 42, "ids/x.jpg"]
    OUT.write_text(json.dumps(json.loads(OUT.read_bytes()), indent=2))
    assert run("coco", "ids", "photos") == (["a.jpg", "b.png"], 4)
    before = OUT.read_bytes()
    assert len(json.loads(before)) == 6
    touch("ids/42.jpg")
    with pytest.raises(CaptionerError, match=r"42\.jpg and .*000042\.jpg would share one image_id"):
        run("coco", "ids", overwrite=True)
    assert OUT.read_bytes() == before


def test_csv_saved_by_a_spreadsheet_is_continued_in_its_layout():
    OUT.write_bytes('\ufeffHoliday;;\r\n;;\r\nCaption;Notes;Image\r\n"mon\ncafé";ok;photos/a.jpg\r\n;;\r\n'.encode())
    assert run("csv") == (["b.png"], 1)
    assert list(SavedOutput(OUT).rows()) == [("photos/a.jpg", "mon café"), ("photos/b.png", 'un café, "b" 猫')]


def test_text_saved_by_a_spreadsheet_is_continued():
    touch("photos/é.jpg")
    OUT.write_bytes('Holiday\t\r\n"photos/a.jpg"\t"a ""dog"""\r\n photos/e\u0301.jpg \tmine\r\n'.encode())
    assert run("text", model=lambda _: [Scored('"stop"')]) == (["b.png"], 2)
    assert [caption for _, caption in SavedOutput(OUT).rows()] == ['a "dog"', "mine", '"stop"']


def test_csv_cells_cannot_become_formulas():
    touch("=1+1.jpg")
    run("csv", "=1+1.jpg", model=lambda _: [Scored(" @SUM(A1)")])
    assert list(csv.reader(OUT.read_text("utf-8-sig").splitlines()))[1] == ["'=1+1.jpg", "'@SUM(A1)"]
    assert list(SavedOutput(OUT).rows()) == [("=1+1.jpg", "@SUM(A1)")]


@pytest.mark.parametrize("form", ROW_FORMS)
@pytest.mark.parametrize(
    "content",
    [
        b"my notes",
        b"my notes\t\n",
        b"name\tage\nAda\t36\n",
        b"a.jpg#0\ta dog\n",
        b"image,caption\na.jpg,a dog\na.jpg,a brown dog\n",
        b"image,caption\na.jpg,caf\xe9\n",
        b'image,caption\n"a.jpg","my "own" words"',
        b'{"images": [], "annotations": []}',
        b'{"image": "a.jpg", "caption": "a 5" nail"}',
        b'[{"image_id": 1, "caption": "a 5" nail"}, {"image_id": 2, "caption": "b"}]',
        b'[{"image_id": 1, "caption": "a"} {"image_id": 2, "caption": "b"}]',
        b'[{"image_id": 1, "bbox": []}]',
        b"\x89PNG\r\n\x1a\n\0\0",
    ],
)
def test_other_files_are_left_alone_unless_overwritten(form, content):
    OUT.write_bytes(content)
    with pytest.raises(CaptionerError) as refusal:
        run(form)
    assert "--overwrite" in refusal.value.spell(as_flag)
    with open_writer(form, OUT, True, 1) as writer:
        writer.pending(list)
    assert OUT.read_bytes() == content
    run(form, overwrite=True)
    assert [image for image, _ in SavedOutput(OUT).rows()] == ["photos/a.jpg", "photos/b.png"]


@pytest.mark.parametrize(
    ("first", "options", "message"),
    [
        ("jsonl", {"form": "csv"}, "--format csv"),
        ("csv", {"form": "csv", "top": 2}, "no column 'score'"),
        ("coco", {"form": "coco", "top": 2}, "--top"),
        ("text", {"form": "sidecar", "top": 2, "output": None}, "--top"),
        ("text", {"form": "sidecar"}, "--output"),
        ("text", {"form": "text", "output": Path("photos/a.jpg"), "overwrite": True}, "names a picture"),
    ],
)
def test_options_that_do_not_fit_are_refused_by_name(first, options, message):
    run(first)
    with pytest.raises(CaptionerError) as refusal:
        run(**options)
    assert message in refusal.value.spell(as_flag)


@pytest.mark.parametrize("form", ROW_FORMS)
def test_an_edit_during_the_run_is_not_overwritten(form):
    def model(path):
        if path.stem == "b":
            OUT.write_text("mine")
        return describe(path)

    with pytest.raises(CaptionerError, match="changed by another program"):
        run(form, model=model)
    assert OUT.read_text() == "mine"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid these names")
@pytest.mark.parametrize("form", ROW_FORMS)
def test_odd_names_keep_their_rows(form):
    stems = ["[1] tab\t", "line\nbreak\r", os.fsdecode(b"\xff"), 'a,"b"', "\\u0009", "'=x", " x\u2028", '"q"']
    names = [f"{stem}.jpg" for stem in stems]
    touch(*names)
    run(form, *names)
    assert [image for image, _ in SavedOutput(OUT).rows()] == names
    assert len(OUT.read_text("utf-8").splitlines()) == len(names) + {"csv": 1, "coco": 2}.get(form, 0)
    assert run(form, *names) == ([], len(names))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(st.sampled_from(["\\", "u0009", "u005c", "\t", "\udcff", "'", "=", " ", "a"])).map("".join))
def test_escapes_are_reversible(text):
    assert unescape(unguard(guard(escape(text)))) == text


def test_sidecars_keep_what_exists():
    Path("photos/a.txt").write_text("mine")
    touch("photos/v1.2.jpg")
    assert run("sidecar", output=None) == (["b.png", "v1.2.jpg"], 1)
    assert Path("photos/a.txt").read_text() == "mine"
    assert Path("photos/v1.2.txt").read_text("utf-8") == 'un café, "v1.2" 猫\n'
    assert run("sidecar", *Path("photos").iterdir(), output=None)[0] == []  # As a shell expands photos/*.
    run("sidecar", output=None, overwrite=True)
    assert Path("photos/a.txt").read_text("utf-8").startswith("un café")


def test_sidecar_collisions_are_found_before_anything_is_written():
    touch("photos/z.jpg", "photos/z.png")
    with pytest.raises(CaptionerError, match=r"z\.jpg and .*z\.png"):
        run("sidecar", output=None)
    Image.new("RGB", (2, 2)).save("photos/a.dat", "PNG")
    with pytest.raises(CaptionerError, match=r"a\.dat and .*a\.jpg"):
        run("sidecar", "photos/a.dat", "photos/a.jpg", output=None)
    assert not list(Path("photos").glob("*.txt"))
