import json
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from captioner.results import open_writer

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
CAPTION = 'A <b> & "猫".'
SIDECAR = Path("a.jpg.xmp")
FROM_AN_EDITOR = """<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<!-- a comment -->
<r:Description r:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:dc="http://purl.org/dc/elements/1.1/"
  xmlns:darktable="http://darktable.sf.net/" xmp:Rating="4" xmp:Label="two&#10;lines" darktable:history_end="1">
<dc:subject><r:Bag><r:li>été</r:li><r:li>sea</r:li></r:Bag></dc:subject>
<dc:description><r:Alt><r:li xml:lang="x-default"/></r:Alt></dc:description>
</r:Description></r:RDF></x:xmpmeta>"""


def exiftool(*arguments):
    return subprocess.run(["exiftool", *map(str, arguments)], capture_output=True, check=True).stdout


def tags(file):
    (found,) = json.loads(exiftool("-json", "-a", "-XMP:all", "-warning", file))
    del found["SourceFile"]
    return found


def caption(overwrite=False):
    with open_writer("xmp", None, overwrite, 1) as writer:
        for path in writer.pending(lambda: [Path("a.jpg")]):
            writer.write(path, [SimpleNamespace(text=CAPTION, score=1, confidence=1)])
    return writer


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8)).save("a.jpg")


def test_exiftool_reads_a_new_sidecar_and_embeds_it_as_the_docs_say():
    before = Path("a.jpg").read_bytes()
    caption()
    assert tags(SIDECAR) == {"Description": CAPTION, "AltTextAccessibility": CAPTION}
    assert Path("a.jpg").read_bytes() == before
    exiftool(
        "-tagsFromFile", "%d%F.xmp", "-XMP-dc:Description", "-XMP-iptcCore:AltTextAccessibility", "-ext", "jpg", "."
    )
    assert tags("a.jpg")["AltTextAccessibility"] == CAPTION


@pytest.mark.parametrize("name", ["a.jpg.xmp", "a.xmp"])
def test_everything_else_in_a_sidecar_stays(name):
    Path(name).write_text(FROM_AN_EDITOR, "utf-8")
    before = tags(name)
    caption()
    assert tags(SIDECAR) == before | {"Description": CAPTION, "AltTextAccessibility": CAPTION}
    assert b"a comment" in SIDECAR.read_bytes() and b"two&#10;lines" in SIDECAR.read_bytes()


@pytest.mark.parametrize(
    ("file", "tag"),
    [
        (SIDECAR, "XMP-dc:Description-de"),
        (SIDECAR, "XMP-tiff:ImageDescription"),
        ("a.xmp", "XMP-dc:Description"),
        ("a.jpg", "XMP-dc:Description"),
        ("a.jpg", "IPTC:Caption-Abstract"),
        ("a.jpg", "EXIF:ImageDescription"),
    ],
)
def test_a_persons_description_is_replaced_only_when_asked(file, tag):
    exiftool(f"-{tag}=Grandma", "-overwrite_original", file)
    files = {path: path.read_bytes() for path in Path().iterdir()}
    assert caption().kept_from_people == 1 and files == {path: path.read_bytes() for path in Path().iterdir()}
    caption(overwrite=True)
    assert CAPTION in tags(SIDECAR).values() and b"Grandma" not in SIDECAR.read_bytes()


def test_a_cameras_text_is_no_description_and_a_persons_alt_text_stays():
    exiftool("-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA", "a.jpg")
    exiftool("-XMP-iptcCore:AltTextAccessibility=Mine", SIDECAR)
    caption()
    assert tags(SIDECAR).items() >= {"Description": CAPTION, "AltTextAccessibility": "Mine"}.items()


@pytest.mark.parametrize(
    "content",
    ["<x:xmpmeta", "<notes/>", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "<a>" * 5000 + "</a>" * 5000],
    ids=["cut", "other XML", "entities", "deep"],
)
def test_a_sidecar_that_cannot_be_read_is_named_and_left(content):
    SIDECAR.write_text(content)
    for overwrite in (False, True):
        assert "a.jpg.xmp: not XMP" in str(*caption(overwrite).problems) and SIDECAR.read_text() == content


def test_our_alt_text_follows_each_edit_of_the_description_and_a_persons_does_not():
    caption()
    for text in ("Grandma", "Grandma at sea"):
        exiftool(f"-XMP-dc:Description={text}", SIDECAR)
        assert not caption().problems
        assert tags(SIDECAR).items() >= {"Description": text, "AltTextAccessibility": text}.items()
    exiftool("-XMP-dc:Description=Gran", "-XMP-iptcCore:AltTextAccessibility=Mine", SIDECAR)
    caption()
    assert tags(SIDECAR)["AltTextAccessibility"] == "Mine"
