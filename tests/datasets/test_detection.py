"""Which files are read, and that everything else is accounted for."""

import json
import os
from pathlib import Path

import pytest

from captioner.datasets.loading import load_dataset, read_references
from captioner.datasets.source import DataSource
from captioner.errors import CaptionerError
from captioner.provenance import Ledger, Origin, record_origins

TABLE = "image,caption\na.jpg,A dog runs.\nb.jpg,A cat sleeps.\n"
CAPTIONS = {"a.jpg": ("A dog runs.",), "b.jpg": ("A cat sleeps.",)}


def read(root, **options):
    """The captions by picture, and the names of what is left out."""
    dataset = load_dataset(DataSource("custom", root, **options))
    captions = {r.path.relative_to(root).as_posix(): r.captions for split in dataset.splits.values() for r in split}
    return captions, sorted(Path(item).name for items in dataset.description.left_out.values() for item in items)


@pytest.mark.parametrize("name", ["license_plates.csv", "README.csv", "instances_of_pets.txt", "a.csv", "a.txt"])
def test_no_name_hides_a_captions_file(root, write, name):
    write(root, {name: TABLE, "lora.safetensors": ""}, CAPTIONS)
    assert read(root)[0] == CAPTIONS


def test_every_other_file_and_picture_is_left_out_by_name(root, write):
    others = {
        "notes.txt": "Café prices, in €\n".encode("cp1252"),
        "README.txt": "Pets\n\nThe table starts\nimage,caption\nand so on.\nAsk Ann.\nIt is free.\n",
        "settings.json": "{ // not JSON\n",
        "deep.json": "[" * 100_000,
        "sizes.csv": "image,width\na.jpg,640\n",
        "a.txt": "0 0.5 0.5 0.1 0.2\n",
        "book.xlsx": "",
        "captions.dat": "",
    }
    write(root, {"captions.csv": TABLE + "blank.jpg,\n", **others}, [*CAPTIONS, "blank.jpg", "extra.jpg"])
    assert read(root) == (CAPTIONS, sorted([*others, "blank.jpg", "extra.jpg"]))


def test_a_repeated_file_counts_once(root, write):
    write(root, {"captions.csv": TABLE, "copy.csv": TABLE}, CAPTIONS)
    assert read(root) == (CAPTIONS, ["copy.csv"] * 2)


def test_captions_in_a_code_page_stop_the_search(root, write):
    write(root, {"one.csv": TABLE, "two.csv": "image,caption\nc.jpg,Un café\n".encode("cp1252")})
    with pytest.raises(CaptionerError, match=r"two\.csv, line 2: the text is not UTF-8"):
        read(root)


@pytest.mark.skipif(os.name == "nt", reason="needs named pipes")
def test_a_pipe_is_never_opened(root, write):
    write(root, {"captions.csv": TABLE}, CAPTIONS)
    for name in ("test.csv", "a.txt"):
        os.mkfifo(root / name)
    assert read(root) == (CAPTIONS, ["a.txt", "test.csv"])
    assert read(root, annotations=Path("captions.csv"))[0] == CAPTIONS
    with pytest.raises(CaptionerError, match="not an ordinary file"):
        read_references(root / "test.csv")


def test_own_output_is_read_only_when_named(root, write):
    results = json.dumps([{"image_id": "a.jpg", "caption": "A guess."}], indent=0)
    files = {"captions.csv": TABLE, "results_val.json": results, "out.csv": "image,caption\nc.jpg,A guess.\n"}
    write(root, files, [*CAPTIONS, "c.jpg"])
    record_origins(Ledger.beside(root / "out.csv"), [Origin("c.jpg", "A guess.")])
    assert read(root) == (CAPTIONS, ["c.jpg", "out.csv", "results_val.json"])
    assert read(root, annotations=Path("out.csv"))[0] == {"c.jpg": ("A guess.",)}


def test_a_sidecar_of_ours_counts_once_it_is_edited(root, write):
    write(root, {"a.txt": "A guess.\n", "b.txt": "A guess.\n"}, CAPTIONS)
    record_origins(root / ".captioner", [Origin(name, "A guess.") for name in ("a.txt", "b.txt")])
    with pytest.raises(CaptionerError, match="only captions that captioner wrote"):
        read(root)
    write(root, {"a.txt": "A dog runs.\n"})
    assert read(root) == ({"a.jpg": ("A dog runs.",)}, ["b.jpg", "b.txt"])
    assert len(read(root, annotations=Path())[0]) == 2


def test_corrections_from_a_report_are_read_from_anywhere(root, write, tmp_path):
    corrections = (
        '\ufeffimage,caption\n"1.jpg","\'-5 degrees"\n"sub/1.jpg","\\u0022Stop"" or ""go"""\n"\\u00201.jpg","Odd"\n'
    )
    write(tmp_path / "Downloads", {"corrections.csv": corrections}, ["1.jpg"])
    write(root, {}, ["1.jpg", " 1.jpg", "sub/1.jpg"])
    expected = {" 1.jpg": ("Odd",), "1.jpg": ("-5 degrees",), "sub/1.jpg": ('"Stop" or "go"',)}
    assert read(root, annotations=tmp_path / "Downloads/corrections.csv")[0] == expected


@pytest.mark.parametrize("pictures", [["dogs/1.jpg"], ["1.jpg", "dogs/1.jpg"]])
def test_a_missing_folder_borrows_no_pictures(root, write, pictures):
    write(root, {"a.csv": "image,caption\ncats/1.jpg,A cat.\ndogs/1.jpg,A dog.\n"}, pictures)
    assert read(root)[0] == {"cats/1.jpg": ("A cat.",), "dogs/1.jpg": ("A dog.",)}


def test_the_captions_of_one_folder_stay_out_of_another(root, write):
    pictures = ["dogs/1.jpg", "dogs/2.jpg"]
    write(
        root / "a", {"cats/m.csv": "image,caption\n1.jpg,A cat", "dogs/m.csv": "image,caption\n2.jpg,A dog"}, pictures
    )
    assert read(root / "a") == ({"cats/1.jpg": ("A cat",), "dogs/2.jpg": ("A dog",)}, ["1.jpg"])
    write(root / "b", {"cats/1.txt": "A cat", "dogs/2.txt": "A dog"}, pictures)
    assert read(root / "b") == ({"dogs/2.jpg": ("A dog",)}, ["1.jpg", "1.txt"])


def test_ids_without_an_extension_beat_a_file_of_links(root, write):
    links = "X_1\tget the first one\tfigure-1.jpg\nX_2\tget the second one\tfigure-2.jpg\n"
    write(root, {"captions.txt": "X_1\t A dog.\nX_2\t A cat.\n", "links.txt": links}, ["i/X_1.jpg", "i/X_2.jpg"])
    assert read(root) == ({"i/X_1.jpg": ("A dog.",), "i/X_2.jpg": ("A cat.",)}, ["links.txt"])


def test_a_split_word_in_the_name_of_a_sidecar_is_only_a_word(root, write):
    names = ["steam train", "test card", "train"]
    write(root, {f"captions/{name}.txt": f"A {name}." for name in names}, [f"images/{name}.png" for name in names])
    assert read(root) == ({f"images/{name}.png": (f"A {name}.",) for name in names}, [])


@pytest.mark.parametrize(
    "text",
    [
        "A dog.\n\n**Light:**\n- low",
        '{\n"subject": "a dog"\n}',
        "A dog that runs\nalong a beach.",
        "A dog. It runs.\n\nSun.",
    ],
)
def test_a_sidecar_that_is_one_text_is_asked_about(root, write, text):
    write(root, {"a.txt": text, "b.txt": "A cat."}, CAPTIONS)
    with pytest.raises(CaptionerError, match=r"a\.txt has several lines.*sidecars=whole"):
        read(root)
    assert read(root, sidecars="whole")[0]["a.jpg"] == (" ".join(text.split()),)
    assert len(read(root, sidecars="lines")[0]["a.jpg"]) > 1


def test_an_absurd_sidecar_is_refused(root, write):
    write(root, {"a.txt": "word " * 300_000}, ["a.jpg"])
    with pytest.raises(CaptionerError, match=r"a\.txt is over the limit"):
        read(root)


def test_the_assistant_of_a_conversation_gives_the_caption(root, write):
    turns = [{"from": "human", "value": "<image>\nWhat is this?"}, {"from": "gpt", "value": "A dog."}]
    write(root, {"data.json": [{"id": "x", "image": "a.jpg", "conversations": turns}]}, ["a.jpg"])
    assert read(root)[0] == {"a.jpg": ("A dog.",)}


def test_prose_is_never_the_name_of_a_picture(root, write):
    files = {"files.csv": "uid,filename\n1,a.png\n", "reports.csv": "uid,image,findings\n1,Seen from the side,A dog.\n"}
    write(root, files, ["a.png"])
    with pytest.raises(CaptionerError, match=r"reports\.csv: no column names a picture"):
        read(root, caption_column="findings")


def test_an_optional_column_that_is_named_must_exist(root, write):
    write(root, {"captions.csv": TABLE})
    with pytest.raises(CaptionerError, match="No captions file has a column 'tone'"):
        read(root, style_column="tone")
