import json
import os
import shutil
from pathlib import Path

import pytest

from captioner.errors import CaptionerError
from captioner.provenance import is_own_output, is_own_sidecar
from captioner.results import FORMATS, ROW_FORMATS, SIDECAR_FORMATS, rows
from captioner.results.merging import merge_into_file

every_form = pytest.mark.parametrize("form", FORMATS)


@every_form
def test_a_replaced_picture_is_redone_in_its_place_and_a_touched_one_is_not(form, album):
    album.run(form)
    before = Path("photos/b.jpg").stat()
    Path("photos/b.jpg").write_text("bat")
    os.utime("photos/b.jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    Path("photos/c.jpg").touch()
    assert album.run(form).done == ["b"]
    assert album.held(form) == ["A sees ant", "A sees bat", "A sees cow"] and album.run(form).done == []


@every_form
def test_an_edit_outlives_its_picture_and_is_pointed_out_once(form, album):
    album.run(form)
    album.edit("A sees bee", "mine")
    Path("photos/b.jpg").write_text("bat")
    assert "b.jpg has changed" in str(*album.run(form).problems)
    assert not album.run(form).problems and album.held(form)[1] == "mine"


@every_form
def test_another_model_is_refused_until_asked_and_then_keeps_edits(form, album):
    album.run(form, stop_at="c")
    album.edit("A sees bee", "mine")
    with pytest.raises(CaptionerError, match=r"another model.*redo"):
        album.run(form, "B")
    assert album.held(form) == ["A sees ant", "mine", None]
    album.run(form, "B", redo=True)
    assert album.held(form) == ["B sees ant", "mine", "B sees cow"]


@pytest.mark.parametrize("form", ROW_FORMATS)
def test_rows_of_other_pictures_are_not_mixed_with_another_model_either(form, album):
    album.run(form, folder="photos/b.jpg")
    for redo in (False, True):
        with pytest.raises(CaptionerError, match=r"b\.jpg.*another model"):
            album.run(form, "B", folder="photos/c.jpg", redo=redo)


@every_form
@pytest.mark.parametrize("option", ["overwrite", "redo"])
def test_a_stopped_replacement_is_finished_by_a_plain_rerun(form, option, album):
    album.run(form)
    album.run(form, "B", stop_at="b", **{option: True})
    assert album.run(form, "B").done == ["b", "c"]
    assert album.held(form) == ["B sees ant", "B sees bee", "B sees cow"]


@pytest.mark.parametrize("form", SIDECAR_FORMATS)
def test_a_stopped_overwrite_of_peoples_captions_is_neither_done_nor_finished_unasked(form, album):
    album.run(form)
    Path("photos/.captioner").unlink()
    album.run(form, "B", stop_at="b", overwrite=True)
    with pytest.raises(CaptionerError, match="stopped before it replaced"):
        album.run(form, "B")
    album.run(form, "B", redo=True)
    assert album.run(form, "B").skipped == 3 and album.held(form) == ["B sees ant", "A sees bee", "A sees cow"]


@every_form
def test_an_overwritten_edit_is_kept_in_the_ledger(form, album):
    album.run(form)
    album.edit("A sees bee", "my own words")
    album.run(form, overwrite=True)
    assert album.held(form)[1] == "A sees bee" and "my own words" in next(Path().rglob("*.captioner")).read_text()


@every_form
def test_doubtful_pictures_follow_the_threshold_and_are_not_tried_twice(form, album):
    assert album.run(form, min_confidence=0.5).doubtful == 1 and album.held(form)[0] is None
    again = album.run(form, min_confidence=0.5)
    assert (again.done, again.doubtful) == ([], 1)
    assert album.run(form).done == ["1"] and album.held(form)[0] == "A sees ant"
    album.run(form, min_confidence=1)
    assert album.held(form) == [None] * 3
    assert form != "coco" or json.loads(Path("out").read_text()) == []


@pytest.mark.parametrize("form", ROW_FORMATS)
def test_revising_and_adding_can_take_turns(form, album, monkeypatch):
    monkeypatch.setattr(rows, "REVISIONS_AT_ONCE", 1)
    album.run(form)
    for name, word in [("b", "ant"), ("bb", "bug"), ("c", "cat"), ("d", "dog")]:
        Path(f"photos/{name}.jpg").write_text(word)
    album.run(form, min_confidence=0.5)
    assert album.held(form) == [None, None, "A sees bug", "A sees cat", "A sees dog"]
    assert form != "coco" or len(json.loads(Path("out").read_text())) == 3


@pytest.mark.parametrize(
    ("form", "saved"),
    [
        (
            "csv",
            '\ufeffTitle;;\r\nNote;Image;Caption\r\n"=1+\n1";photos/b.jpg;A sees bee\r\nok;photos/c.jpg;A sees cow\r\n',
        ),
        ("text", "photos/b.jpg\tA sees bee\t=1+\r\nphotos/c.jpg\tA sees cow"),
        ("jsonl", '{"image": "photos/b.jpg", "caption": "A sees bee", "note": "=1+"}\n'),
        ("coco", '[{"image_id": "photos/b.jpg",\n "caption": "A sees bee", "note": "=1+"}]'),
    ],
)
def test_a_redone_row_keeps_what_was_added_to_it(form, saved, album):
    album.run(form)
    Path("out").write_bytes(saved.encode())
    Path("photos/b.jpg").write_text("bat")
    album.run(form)
    assert album.held(form) == ["A sees ant", "A sees bat", "A sees cow"]
    content = Path("out").read_bytes()
    assert b"=1+" in content and b"'=" not in content and content.startswith(saved[:1].encode())


def test_numbers_from_two_folders_do_not_share_a_row(album):
    album.run("coco")
    shutil.copytree("photos", "more")
    assert "its number is the image_id of" in str(*album.run("coco", folder="more").problems)


def test_a_ledger_line_cut_by_a_kill_spoils_no_other(album):
    album.run("csv", stop_at="c")
    with Path(".out.captioner").open("a") as ledger:
        ledger.write('\n{"key": "photos/c.j')
    album.run("csv")
    assert album.run("csv").kept_from_people == 0


def test_a_models_captions_are_told_from_peoples(album):
    album.run("csv"), album.run("sidecar")
    album.edit("A sees bee", "mine")
    assert [is_own_sidecar(Path(f"photos/{name}.txt")) for name in "1bc"] == [True, False, True]
    assert is_own_output(Path("out"))
    Path("out").write_text("image,caption\nphotos/b.jpg,a bee\n")
    assert not is_own_output(Path("out"))


def test_a_link_in_the_ledgers_place_is_not_written_through(album):
    Path("photos/.captioner").symlink_to("b.jpg")
    with pytest.raises(CaptionerError, match="no plain file"):
        album.run("sidecar")
    assert Path("photos/b.jpg").read_text() == "bee"


@pytest.mark.parametrize("form", ROW_FORMATS)
def test_rows_follow_pictures_that_were_moved_or_renamed(form, album, caplog):
    shutil.copy("photos/b.jpg", "photos/copy.jpg")
    album.run(form, folder="photos/b.jpg")
    album.edit("A sees bee", "mine")
    album.run(form)
    Path("photos").rename("moved")
    assert album.run(form, folder="moved").done == [] and "photos/" not in Path("out").read_text("utf-8")
    Path("moved").rename("photos")
    Path("photos/1.jpg").rename("photos/a.jpg")
    Path("photos/b.jpg").rename("photos/z.jpg")
    album.run(form, "B", redo=True)
    assert album.held(form) == ["B sees ant", "B sees cow", "B sees bee", "mine"]
    assert Path("out").read_text("utf-8").count(".jpg") == 4 and "missing" not in caplog.text
    Path("photos/z.jpg").unlink()
    album.run(form, "B")
    assert "1 rows name missing pictures" in caplog.text and "mine" in Path("out").read_text("utf-8")


def test_corrections_are_merged_into_a_library_that_has_moved(album):
    album.run("csv")
    Path("photos").rename("moved")
    album.run("csv", folder="moved")
    assert merge_into_file({"b.jpg": "mine"}, Path("out")).name == "moved"
