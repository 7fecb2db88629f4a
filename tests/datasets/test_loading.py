from dataclasses import fields
from pathlib import Path

import pytest
import yaml

from captioner.datasets.loading import load_dataset, read_references
from captioner.datasets.source import DataSource
from captioner.errors import CaptionerError


def load(root, name="custom", **options):
    splits = load_dataset(DataSource(name, root, **options)).splits
    return {split: [r.path.relative_to(root).as_posix() for r in records] for split, records in splits.items()}


def captions(root, **options):
    splits = load_dataset(DataSource("custom", root, **options)).splits
    return {r.path.relative_to(root).as_posix(): r.captions for records in splits.values() for r in records}


def coco(numbers, pattern="{:012d}.jpg"):
    return {
        "images": [{"id": n, "file_name": pattern.format(n)} for n in numbers],
        "annotations": [{"id": n, "image_id": n, "caption": f"Picture {n}"} for n in numbers],
    }


def table(names):
    return "image,caption\n" + "".join(f"{name},One view\n{name},Another view\n" for name in names)


@pytest.mark.parametrize("preset", ["coco", "coco_karpathy", "flickr8k", "flickr30k", "custom", "shapes"])
def test_presets_have_the_keys_and_defaults_of_the_source(preset):
    config = yaml.safe_load((Path(__file__).parents[2] / "conf" / "data" / f"{preset}.yaml").read_text())
    assert list(config) == [field.name for field in fields(DataSource)]
    assert DataSource(**config) == DataSource(preset, config["root"])


@pytest.mark.parametrize("preset", ["coco", "custom"])
def test_coco_with_a_test_split_among_the_validation_pictures(root, write, preset):
    files = {"train2017": coco([1]), "val2017": coco([2]), "test": coco([3])}
    expected = {"train": "train2017/000000000001", "val": "val2017/000000000002", "test": "val2017/000000000003"}
    write(
        root, {f"annotations/captions_{k}.json": v for k, v in files.items()}, [f"{n}.jpg" for n in expected.values()]
    )
    assert load(root, preset) == {split: [f"{name}.jpg"] for split, name in expected.items()}


def test_coco_with_validation_pictures_only_is_split(root, write):
    files = {"annotations/captions_train2014.json": coco([999]), "annotations/captions_val2014.json": coco(range(50))}
    write(root, files, [f"val2014/{n:012d}.jpg" for n in range(50)])
    splits = load(root, "coco", val_fraction=0.1, test_fraction=0.1)
    assert list(splits) == ["train", "val", "test"]
    assert sum(map(len, splits.values())) == 50
    with pytest.raises(CaptionerError, match="captioner download coco"):
        load(root, "coco", year=2017)


def test_karpathy_finds_pictures_of_the_other_year(root, write):
    images = [
        {"filepath": "val2014", "filename": f"COCO_val2014_{n:012d}.jpg", "cocoid": n, "imgid": 0, "split": split}
        | {"sentences": [{"raw": "A dog.", "tokens": ["a", "dog"]}]}
        for n, split in [(7, "restval"), (8, "val"), (9, "test")]
    ]
    pictures = ["val2017/000000000007.jpg", "train2017/000000000008.jpg", "train2017/000000000009.jpg"]
    write(root, {"dataset_coco.json": {"images": images}}, pictures)
    assert load(root, "coco_karpathy") == {"train": pictures[:1], "val": pictures[1:2], "test": pictures[2:]}
    assert [(r.id, r.captions) for r in read_references(root / "dataset_coco.json", split="test")] == [(9, ("A dog.",))]


@pytest.mark.parametrize("preset", ["flickr8k", "custom"])
def test_published_flickr8k(root, write, preset):
    tokens = "".join(f"{name}#0\tA dog .\n" for name in ["a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg.1"])
    lists = {f"text/Flickr_8k.{k}Images.txt": f"{v}.jpg\n" for k, v in {"train": "a", "dev": "b", "test": "c"}.items()}
    files = {"text/Flickr8k.token.txt": tokens, "text/Flickr8k.lemma.token.txt": tokens.replace("dog", "x"), **lists}
    write(root, files, [f"Flicker8k_Dataset/{name}.jpg" for name in "abcd"])
    assert load(root, preset) == {
        split: [f"Flicker8k_Dataset/{name}.jpg"] for split, name in {"train": "a", "val": "b", "test": "c"}.items()
    }
    assert [r.id for r in read_references(root / "text/Flickr8k.token.txt", split="val")] == ["b.jpg"]


def test_kaggle_flickr30k_with_its_nested_copy(root, write):
    results = "image_name| comment_number| comment\n1.jpg| 0| A dog .\n"
    write(root, {"f/results.csv": results, "f/f/results.csv": results}, ["f/i/1.jpg", "f/i/i/1.jpg"])
    assert list(load(root, "flickr30k").values()) == [["f/i/1.jpg"]]


def test_a_picture_keeps_its_split_when_others_are_added(root, write):
    write(root, {"captions.txt": table(f"{n}.jpg" for n in range(200))})
    before = load(root)
    write(root, {"captions.txt": table(f"{n}.jpg" for n in reversed(range(1000)))})
    after = load(root)
    assert all(set(before[split]) < set(after[split]) for split in ("train", "val", "test"))
    assert [len(after[split]) for split in after] == pytest.approx([800, 100, 100], abs=30)
    assert sum(map(len, after.values())) == 1000
    assert [r.id for r in read_references(root, split="test")] == after["test"]


@pytest.mark.parametrize("prefix", "abcdefgh")
def test_a_tiny_set_has_validation_pictures(root, write, prefix):
    write(root, {"captions.csv": table(f"{prefix}{n}.jpg" for n in range(8))})
    assert len(load(root, val_fraction=0.1)["val"]) >= 2


def test_image_folder_with_namesakes_and_no_validation_split(root, write):
    names = [f"{n}.jpg" for n in range(20)]
    files = {"train/metadata.csv": table(names), "test/metadata.jsonl": {"file_name": "0.jpg", "text": "A cat"}}
    write(root, files, ["test/0.jpg", *(f"train/{name}" for name in names)])
    splits = load(root, val_fraction=0.1)
    assert splits["test"] == ["test/0.jpg"]
    assert sorted(splits["train"] + splits["val"]) == sorted(f"train/{name}" for name in names)
    assert len({record.id for record in read_references(root)}) == 21


def test_the_folders_of_pictures_give_splits(root, write):
    pictures = ["train/a.jpg", "Validation/b.jpg", "test/c.jpg"]
    write(root, {"metadata.csv": table(pictures)}, pictures)
    assert load(root) == {"train": pictures[:1], "val": pictures[1:2], "test": pictures[2:]}


def test_names_as_people_write_them_find_their_pictures(root, write):
    pictures = ["img/A.JPG", "img/b.png", "img/c.jpg", "img/e\u0301.jpg", "img/000000000042.jpg"]
    write(root, {"labels/all.csv": table(["a.jpg", "b", "C:\\old\\c.jpg", "é.jpg", "42"])}, pictures)
    assert sorted(captions(root)) == sorted(pictures)


def test_a_missing_picture_is_not_replaced_by_its_namesake(root, write):
    write(root, {"a.csv": table(["cats/1.jpg"])}, ["cats/2.jpg", "dogs/1.jpg"])
    assert list(captions(root)) == ["cats/1.jpg"]
    write(root / "b", {"train.csv": table(["1.jpg"])}, ["train/2.jpg", "test/1.jpg"])
    assert list(captions(root / "b")) == ["1.jpg"]


def test_namesakes_are_refused_until_a_folder_is_named(root, write):
    write(root, {"a.csv": table(["1.jpg"])}, ["cats/1.jpg", "dogs/1.jpg"])
    with pytest.raises(CaptionerError, match=r"could be .*cats.* or .*dogs"):
        load(root)
    assert list(captions(root, images=Path("dogs"))) == ["dogs/1.jpg"]


def test_sidecars_among_litter(root, write):
    files = {
        "a.v2.TXT": "\ufeffA dog.\r\n\r\nA hound.\r\n",
        "a.v2.json": {"url": "x/y.jpg", "caption": "Metadata"},
        "sub/b.txt": "cat, pet",
        "sub/b.caption": "A cat.",
        "c.png.txt": "A cow.",
        "captions/d.txt": "A duck.",
        "train.txt": "A train.",
        "empty.txt": "",
        "._a.v2.txt": "\0",
        "README.txt": "See a.jpg, for example",
        "info.json": {"name": "Pets", "description": "My own pets"},
        "run/model.safetensors": "",
        "run/test.json": [{"image_id": "a.v2.jpg", "caption": "A guess"}],
    }
    litter = ["empty.jpg", "bare.jpg", "._a.v2.jpg", "__MACOSX/d.jpg"]
    write(root, files, ["a.v2.jpg", "sub/b.jpg", "c.png", "c.jpg", "images/d.jpg", "train.jpg", *litter])
    assert captions(root) == {
        "a.v2.jpg": ("A dog.", "A hound."),
        "sub/b.jpg": ("A cat.",),
        "c.png": ("A cow.",),
        "images/d.jpg": ("A duck.",),
        "train.jpg": ("A train.",),
    }


def test_one_sidecar_for_two_pictures_is_refused(root, write):
    write(root, {"1.txt": "A dog"}, ["1.jpg", "1.png"])
    with pytest.raises(CaptionerError, match="could belong to"):
        load(root)


def test_rival_captions_are_refused_until_one_source_is_named(root, write):
    write(root, {"a.txt": "A dog", "old.csv": "image,caption\na.jpg,A cat"}, ["a.jpg"])
    with pytest.raises(CaptionerError, match=r"different captions for a\.jpg"):
        load(root)
    assert captions(root, annotations=Path("old.csv")) == {"a.jpg": ("A cat",)}
    assert captions(root, annotations=Path()) == {"a.jpg": ("A dog",)}


def test_references_need_no_pictures(root, write):
    write(root, {"a.txt": "A dog", "b.txt": "A cat"})
    assert [(r.id, r.captions) for r in read_references(root)] == [("a", ("A dog",)), ("b", ("A cat",))]


def test_a_split_that_a_file_lacks_is_refused(root, write):
    write(root, {"val.csv": table(["a.jpg"])})
    with pytest.raises(CaptionerError, match=r"no test split.* choose from val"):
        read_references(root / "val.csv", split="test")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "holds no captions"),
        ({"name": "flickr8k"}, "has no Flickr8k.token.txt"),
        ({"annotations": Path("x.csv")}, "x.csv does not exist"),
        ({"images": Path("x")}, "x is not a folder"),
        ({"val_fraction": 0.95}, "sum below 1"),
    ],
)
def test_bad_sources(root, write, options, cause):
    write(root, {}, ["a.jpg"])
    with pytest.raises(CaptionerError, match=cause):
        load(root, **options)


def records(root, **options):
    return [record for split in load_dataset(DataSource("custom", root, **options)).splits.values() for record in split]


def test_a_small_set_is_all_trained_on(root, write, caplog):
    caplog.set_level("INFO")
    write(root, {"captions.csv": table(f"{n}.jpg" for n in range(199))})
    assert list(load(root)) == ["train"]
    assert "too few for validation" in caplog.text
    assert list(load(root, val_fraction=0.1, test_fraction=0.1)) == ["train", "val", "test"]


def test_a_val_fraction_of_zero_trains_on_everything(root, write):
    write(root, {"captions.csv": table(f"{n}.jpg" for n in range(200))})
    assert list(load(root, val_fraction=0)) == ["train"]
    assert list(load(root, val_fraction=0, test_fraction=0.1)) == ["train", "test"]


def test_styles_names_and_objects(root, write):
    rows = (
        'image,caption,style,names,objects\na.jpg,A dog,short,"dog, pup",dog\na.jpg,A dog runs,long,,ball\nb.jpg,Sky\n'
    )
    write(root, {"a.csv": rows, "b.jsonl": {"image": "c.jpg", "caption": ["One", "Two"], "objects": []}})
    assert [(r.captions, r.styles, r.names, r.objects) for r in records(root)] == [
        (("A dog", "A dog runs"), ("short", "long"), ("dog", "pup"), ("dog", "ball")),
        (("Sky",), ("",), (), None),
        (("One", "Two"), ("", ""), (), ()),
    ]
    assert records(root, style_column="none")[0].styles == ()


def test_files_in_different_styles_may_share_pictures(root, write):
    write(root, {f"{style}.csv": f"image,caption,style\na.jpg,A {style} one,{style}" for style in ("long", "short")})
    assert [(r.captions, r.styles) for r in records(root)] == [(("A long one", "A short one"), ("long", "short"))]


def test_spellings_of_a_style_are_one_style(root, write):
    write(root, {"a.csv": "image,caption,style\na.jpg,One,Short.\na.jpg,Two,short\na.jpg,Three,short"})
    assert records(root)[0].styles == ("short",) * 3


def test_a_column_of_many_styles_describes_the_pictures(root, write):
    write(root, {"art.csv": "image,caption,style\n" + "".join(f"{n}.jpg,Work {n},School {n}\n" for n in range(17))})
    assert records(root)[0].styles == ()
    assert records(root, style_column="style")[0].styles == ("School 0",)


def test_objects_from_coco_instances(root, write):
    notes = [{"id": n, "image_id": 1, "category_id": kind} for n, kind in enumerate([5, 6, 5])]
    kinds = [{"id": 5, "name": "dog"}, {"id": 6, "name": "cat"}]
    instances = coco([1, 2], "COCO_val2014_{:012d}.jpg") | {"annotations": notes, "categories": kinds}
    write(root, {"captions.json": coco([1, 2, 3]), "labels/instances_val2014.json": instances})
    assert [record.objects for record in records(root)] == [None] * 3
    assert [record.objects for record in records(root, instances=Path("labels"))] == [("cat", "dog"), (), None]
