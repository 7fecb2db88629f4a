import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from captioner.datasets.loading import read_references
from captioner.datasets.readers import text
from captioner.errors import CaptionerError

DOG, CAFE, SIGN = "A dog, running.", "Un café #1", '"Stop" on a sign'
EXPECTED = {"a.jpg": (DOG, CAFE), "b.jpg": (SIGN,)}
ROWS = [("a.jpg", DOG), ("a.jpg", CAFE), ("b.jpg", SIGN)]


def table(rows, **options):
    csv.writer(out := io.StringIO(), **options).writerows(rows)
    return out.getvalue()


def coco(**changes):
    images = [{"id": 0, "file_name": "a.jpg"}, {"id": 1, "file_name": "b.jpg"}]
    notes = [{"id": i, "image_id": i // 2, "caption": caption} for i, (_, caption) in enumerate(ROWS)]
    return json.dumps({"images": images, "annotations": notes, **changes})


def chat(answer):
    question = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "What is it?"}]}
    return [question, {"role": "assistant", "content": [{"type": "text", "text": answer}]}]


CLEAN = table([("image", "caption"), *ROWS])
FORMS = {
    "clean.csv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "unicode text.txt": table([("image", "caption"), *ROWS], delimiter="\t").encode("utf-16"),
    "old mac.CSV": CLEAN.replace("\r\n", "\r"),
    "decomposed.csv": CLEAN.replace("é", "e\u0301").replace("A dog", "A\xa0\x1b[32mdog\0"),
    "semicolons.csv": "sep=;\n" + table([("File Name ", "CAPTION", ""), *ROWS, ("", "", "")], delimiter=";"),
    "title.csv": "My photos, 2024\n,\n\n" + CLEAN.replace("b.jpg", " \nb.jpg"),
    "fenced.csv": f"```csv\n{CLEAN}```\n",
    "joined.csv": CLEAN.replace("b.jpg", "image,caption\nb.jpg"),
    "reversed.csv": table([("", "text", "path"), *((i, c, n) for i, (n, c) in enumerate(ROWS))]),
    "german.csv": table([("Bild", "Jahr", "Beschreibung"), *((n, 2024, c) for n, c in ROWS)]),
    "no header.csv": table(ROWS),
    "typed.csv": "image,caption\n" + "".join(f"{n},{c}\n" for n, c in ROWS),
    "typed no header.txt": "".join(f"{n}, {c}\n" for n, c in ROWS),
    "spaces.txt": "".join(f"{n} {c}\n" for n, c in ROWS),
    "line break.csv": CLEAN.replace("dog, ", "dog,\n"),
    "wide.csv": table([("image", "caption_1", "caption_2"), ("a.jpg", DOG, CAFE), ("b.jpg", SIGN, "")]),
    "list in cell.csv": table([("image", "captions"), *((n, list(c)) for n, c in EXPECTED.items())]),
    "flickr.token": "".join(f"{n}#{i}\t{c}\n" for i, (n, c) in enumerate(ROWS)),
    "results.csv": f"image_name| comment_number| comment\na.jpg| 0| {DOG}\na.jpg| 1   {CAFE}\nb.jpg| 0| {SIGN}\n",
    "metadata.jsonl": "\n\n".join(json.dumps({"file_name": n, "Prompt": c}) for n, c in EXPECTED.items()),
    "list.json": json.dumps([{"image": n, "image_id": f"x{n}", "caption": c} for n, c in ROWS], indent=1),
    "challenger.json": json.dumps([{"url": "x/1.jpg", "image_id": n, "caption": c} for n, c in EXPECTED.items()]),
    "wrapped.json": json.dumps({"version": 1, "data": [{"image": n, "text": c} for n, c in ROWS]}),
    "keyed.json": json.dumps(EXPECTED),
    "by split.json": json.dumps({"train": {"a.jpg": [DOG, CAFE]}, "test": {"b.jpg": SIGN}}),
    "chat.jsonl": "\n".join(json.dumps({"images": [n], "messages": chat(c)}) for n, c in ROWS),
    "instructions.csv": table([("image", "prompt", "gpt"), *((n, "Describe it.", c) for n, c in ROWS)]),
    "tagged.txt": "".join(f"{n}#en#{i} {c}\n" for i, (n, c) in enumerate(ROWS)),
    "marked.csv": table((n, f"<start> {c} <end>") for n, c in ROWS),
    "coco.json": coco(categories=[]),
    "float ids.json": coco().replace('id": 1,', 'id": 1.0,'),
    "karpathy.json": json.dumps(
        {"images": [{"filename": n, "sentences": [{"raw": c} for c in cs]} for n, cs in EXPECTED.items()]}
    ),
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return {record.path.name: record.captions for record in read_references(tmp_path / name, **options)}

    return read


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_captions(read, name, capsys):
    assert read(name, FORMS[name]) == EXPECTED
    assert capsys.readouterr().out == ""


REFUSED = {
    "ansi.csv": (CLEAN.encode("cp1252"), "line 3: the text is not UTF-8"),
    "empty.csv": ("\n", "is empty"),
    "header.csv": ("image,caption\n", "has no captions"),
    "two.csv": ("image,en,de\na.jpg,a dog,ein Hund\n", "'en' or 'de'"),
    "stacked.csv": (
        'image,caption\na.jpg,"A dog\nA hound"\nb.jpg,"A cat\nA pet"\n',
        "line 2: most captions have several",
    ),
    "open.csv": ('image,caption\na.jpg,"A dog\nb.jpg,A cat"\n', "line 2: an open quote"),
    "spill.csv": ("image,caption,notes\na.jpg,A dog, running\n", "line 2: the caption runs into"),
    "unnamed.csv": ("image,caption,\na.jpg,A dog,running\n", "line 2: the caption runs into"),
    "mixed.csv": ("image,caption\na.jpg,A dog\nb.jpg;A cat\n", "line 3: too few cells"),
    "merged.csv": ("image,caption\na.jpg,A dog\n,A hound\n", "line 3: no picture"),
    "split.csv": ("image,caption,split\na.jpg,A dog,trian\n", "line 2: 'trian' is not a split"),
    "subset.csv": ("image,caption,part\na.jpg,A dog,train\nb.jpg,A cat,spare\n", "line 3: 'spare' is not a split"),
    "usage.csv": ("image,caption,usage\na.jpg,A dog,PublicTest\n", "line 2: 'PublicTest' is not a split"),
    "subset.json": (coco(images=[{"id": 0, "file_name": "a.jpg", "subset": "B"}]), "image 0: 'B' is not a split"),
    "fold.csv": ("image,caption,is_valid\na.jpg,A dog,False\n", "line 2: 'False' is not a split"),
    "prompt.csv": ("image,prompt\n" + "".join(f"{n}.jpg,Describe it.\n" for n in "abc"), "one text for every picture"),
    "dialogue.json": (json.dumps([{"image": "a.jpg", "messages": chat("A dog") + chat("Brown")}]), "this has 2"),
    "other key.json": (json.dumps({k: [{"image": "a.jpg", "text": "A dog"}] for k in ("train", "x")}), "'x' is not a"),
    "nested.json": ('[{"image": "a.jpg", "caption": ' + "[" * 990 + "]" * 990 + "}]", "nested too deeply"),
    "long.csv": ("image,caption\na.jpg," + "word " * 30_000, "line 2: a caption is over the limit"),
    "long.json": (coco().replace("running", "word " * 30_000), "image 0: a caption is over the limit"),
    "endless quote.csv": ('image,caption\na.jpg,"' + "some words\n" * 900_000, ": a caption is over the limit"),
    "endless.csv": ("image,caption\na.jpg," + "word " * 2_000_000, ": a caption is over the limit"),
    "broken.jsonl": ('{"image": "a.jpg", "text": "x"}\n{"image": \n', "line 2, column"),
    "number.json": ('[{"image": "a.jpg", "caption": 3}]', "item 1: a caption must be text"),
    "deep.json": ("[" * 100_000, "nested too deeply"),
    "instances.json": (coco(annotations=[{"id": 1, "image_id": 0, "category_id": 3}]), "object labels"),
    "twins.json": (coco(images=[{"id": 0, "file_name": n} for n in EXPECTED]), "two pictures have the id 0"),
    "no id.json": (coco(images=[{"id": None}]), "Each image needs an id"),
    "book.xlsx": (b"PK\3\4", "Save the table as CSV"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_ambiguity_names_the_file_and_the_cause(read, name):
    content, cause = REFUSED[name]
    with pytest.raises(CaptionerError, match=f"{name}.*{cause}"):
        read(name, content, split="train")


def test_all_caption_columns_are_read_and_other_prose_is_named(read, caplog):
    caplog.set_level("INFO")
    content = "Image;Caption;Second caption;Caption 3;Notes\na.jpg;A dog;A hound;A pet;ask the owner\n"
    assert read("a.csv", content) == {"a.jpg": ("A dog", "A hound", "A pet")}
    assert "not read as captions: 1, such as 'Notes'" in caplog.text


def test_a_first_row_with_an_odd_id_is_no_header(read):
    assert list(read("a.tsv", "X 1\tA dog\nX_2\tA cat\nX_3\tA cow\n")) == ["X 1", "X_2", "X_3"]


def test_a_column_can_be_named(read):
    content = "key,en,zh\n7,a dog,一只狗\n"
    assert read("a.csv", content, image_column="KEY", caption_column="zh") == {"7": ("一只狗",)}
    with pytest.raises(CaptionerError, match=r"no column 'fr'\. Choose from 'image', 'caption'"):
        read("a.csv", CLEAN, caption_column="fr")


def test_coco_drops_rejected_captions_and_matches_ids_written_as_text(read):
    notes = [
        {"image_id": "0", "caption": " A\ndog "},
        {"image_id": 0, "caption": "Quality issues", "is_precanned": True},
        {"image_id": 1, "caption": "spam", "is_rejected": True},
    ]
    assert read("a.json", coco(annotations=notes)) == {"a.jpg": ("A dog",)}


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 10)
    with pytest.raises(CaptionerError, match="over the limit"):
        read("a.csv", CLEAN)


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.lists(st.text('ab ,;|\t"\n#狗', max_size=12), min_size=1, max_size=4), st.sampled_from(",;|\t"))
def test_whatever_csv_writes_is_read_back(tmp_path_factory, captions, separator):
    rows = {f"{i}.jpg": caption + "x" for i, caption in enumerate(captions)}
    rows |= {f"plain{i}.jpg": "x" for i in range(len(captions))}  # Line breaks in most cells would be ambiguous.
    file = tmp_path_factory.getbasetemp() / "written.csv"
    file.write_bytes(table([("image", "caption"), *rows.items()], delimiter=separator).encode())
    assert {r.id: r.captions for r in read_references(file)} == {n: (" ".join(c.split()),) for n, c in rows.items()}


def test_a_repeated_key_loses_no_caption(read):
    with pytest.raises(CaptionerError, match=r"'a\.jpg' twice"):
        read("a.json", '{"a.jpg": "A dog", "b.jpg": "A cat", "a.jpg": "A hound"}')
    assert read("a.json", '{"a.jpg": "A dog", "a.jpg": "A dog"}') == {"a.jpg": ("A dog",)}
