from pathlib import Path
from types import SimpleNamespace

import pytest

from captioner.datasets.readers.annotations import Annotation, CaptionsFile
from captioner.datasets.records import Record
from captioner.errors import CaptionerError
from captioner.results import FORMATS, open_writer
from captioner.results.predictions import ReferenceIndex, read_predictions

COCO = {42: "val2014/COCO_val2014_000000000042.jpg", 7: "val2014/COCO_val2014_000000000007.jpg"}
PETS = {"cats/1.jpg": "/data/cats/1.jpg", "dogs/1.jpg": "/data/dogs/1.jpg", "dogs/Rex.jpg": "/data/dogs/Rex.jpg"}


def match(references, *names, caption=None):
    index = ReferenceIndex([Record(key, Path(path), ("a reference",)) for key, path in references.items()])
    rows = [Annotation(str(name), (caption or f"of {name}",), name) for name in names]
    return index.match(CaptionsFile(Path("p.json"), "JSON", rows))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.json", '[{"image_id": "a.jpg", "caption": "a\\ndog"}, {"image_id": "-b.jpg", "caption": ""}]'),
        ("p.txt", "a.jpg\ta dog\t-0.5\ta brown dog\t-0.9\n-b.jpg\t\n"),
        ("p.txt", "\ufeffa.jpg\ta dog\r\n\r\n-b.jpg\t\r\n"),
        ("p.csv", "image,caption,caption_2\na.jpg,a dog,a brown dog\n'-b.jpg,,\n"),
        ("p.csv", "My captions\nImage;Caption\na.jpg;a dog\n-b.jpg;\n"),
        (
            "p.jsonl",
            '{"image": "a.jpg", "caption": "a dog", "candidates": [{"caption": "a brown dog"}]}\n'
            '{"image": "-b.jpg", "caption": ""}\n',
        ),
    ],
)
def test_every_form_gives_the_best_caption(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert [entry[:2] for entry in read_predictions(tmp_path / name).annotations] == [
        ("a.jpg", ("a dog",)),
        ("-b.jpg", ()),
    ]


@pytest.mark.parametrize(
    ("form", "top"), [*((form, 1) for form in FORMATS if form != "xmp"), ("text", 3), ("csv", 3), ("jsonl", 3)]
)
def test_whatever_caption_writes_can_be_scored(tmp_path, monkeypatch, form, top):
    monkeypatch.chdir(tmp_path)
    captions = {"000000000007.jpg": '"stop" on a "sign"', "=a, b.jpg": "-5 degrees, it's cold", "12.png": "一只狗"}
    output = None if form == "sidecar" else Path("captions.out")
    with open_writer(form, output, overwrite=False, top=top) as writer:
        for name, text in captions.items():
            Path(name).touch()
            writer.write(
                Path(name),
                [SimpleNamespace(text=said, score=-0.5, confidence=0.9) for said in (text, "a worse caption")],
            )
    index = ReferenceIndex([Record(name, Path("/data", name), ("x",)) for name in captions])
    found = index.match(read_predictions(output or tmp_path))
    assert list(found.captions.values()) == list(captions.values())


def test_sidecars(tmp_path):
    for name in ("cats/1.txt", "dogs/1.jpg.txt", "dogs/Rex.txt", "dogs/._Rex.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"{name}\n")
    index = ReferenceIndex([Record(key, Path(path), ("x",)) for key, path in PETS.items()])
    found = index.match(read_predictions(tmp_path))
    assert (list(found.captions.values()), found.unknown) == (["cats/1.txt", "dogs/1.jpg.txt", "dogs/Rex.txt"], [])


@pytest.mark.parametrize(
    ("references", "name", "index"),
    [
        (COCO, 7, 1),
        (COCO, "007", 1),
        (COCO, "/coco/train2017/000000000007.jpg", 1),
        ({"1": "a.jpg", "2": "b.jpg"}, 2, 1),
        ({1: "1", 2: "2"}, "photos/2.jpg", 1),
        ({0: "1000.jpg", 1: "2000.jpg"}, 2000, 1),
        (PETS, "dogs/1.jpg", 1),
        (PETS, "C:\\pets\\Dogs\\1.JPG", 1),
        (PETS, "/another/computer/rex.jpg", 2),
    ],
)
def test_a_picture_is_found_by_any_of_its_names(references, name, index):
    assert list(match(references, name).captions) == [index]


def test_numbers_are_read_one_way_for_the_whole_file():
    references = {0: "1.jpg", 1: "2.jpg", 2: "3.jpg"}
    assert match(references, 1, 2, 3).captions[0] == "of 1"
    assert match(references, 0, 1, 2).captions[0] == "of 0"


def test_pictures_without_references_are_listed():
    found = match(PETS, "dogs/1.jpg", "cats/Rex.jpg", "new.jpg")
    assert (list(found.captions), found.unknown) == ([1], ["cats/Rex.jpg", "new.jpg"])


def test_a_repeated_row_counts_once():
    assert match(COCO, 7, "7", caption="a dog").captions == {1: "a dog"}


@pytest.mark.parametrize(
    ("references", "names", "message"),
    [
        (PETS, ["1.jpg"], "could be .*cats.* or .*dogs"),
        ({0: "1.jpg", 1: "2.jpg"}, [1], "could be the id of 2.jpg or the file 1.jpg"),
        (COCO, [7, "000000000007.jpg"], "several captions"),
        (PETS, ["elsewhere/rex.jpg"], "If only the folders differ"),
        (PETS, ["/another/computer/1.jpg"], "not in the references"),
        ({"1.jpg": "/data/1.jpg"}, ["cats/1.jpg", "dogs/1.jpg"], "could both be"),
        (COCO, ["a.jpg"], "not in the references"),
        (COCO, range(10), "9 of 10 images"),
    ],
)
def test_doubt_is_an_error(references, names, message):
    with pytest.raises(CaptionerError, match=message):
        match(references, *names)
