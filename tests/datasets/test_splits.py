from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from captioner.datasets.loading import load_dataset
from captioner.datasets.source import DataSource
from captioner.errors import CaptionerError

TABLE = "image,caption\n" + "".join(f"{name}.jpg,Picture {name}\n" for name in "abc")
PICTURES = [f"images/{name}.jpg" for name in "abc"]
ONE_EACH = {"train": "a", "val": "b", "test": "c"}


def stems(root, held_out=None, keep_twins=True, **options):
    splits = load_dataset(DataSource("custom", root, **options), held_out, keep_twins=keep_twins).splits
    return {split: " ".join(record.path.stem for record in records) for split, records in splits.items()}


def sidecars(*names):
    return {f"{name}.txt": f"Picture {name}" for name in names}, [f"{name}.jpg" for name in names]


@pytest.mark.parametrize("annotations", [None, Path("captions.csv")])
@pytest.mark.parametrize(
    "lists",
    [
        {f"{split}.txt": f"images/{name}.jpg\n" for split, name in ONE_EACH.items()},
        {f"splits/{split}.txt": f"/old/disk/{name.upper()}.jpg 7\n" for split, name in ONE_EACH.items()},
        {f"{split}_ids.csv": f"id\n{name}\n" for split, name in ONE_EACH.items()},
        {"captionsval.txt": "b", "captionstest.txt": "c"},
        {"vallist.txt": "b.jpg", "testlist.txt": "c.jpg"},
        {"splits.json": {split: [f"{name}.jpg"] for split, name in ONE_EACH.items()}},
        {"split.csv": "file,set\n" + "".join(f"{name}.jpg,{split}\n" for split, name in ONE_EACH.items())},
    ],
)
def test_lists_of_splits(root, write, lists, annotations):
    write(root, {"captions.csv": TABLE, **lists}, PICTURES)
    assert stems(root, annotations=annotations) == ONE_EACH


def test_a_list_that_matches_nothing_is_refused(root, write):
    write(root, {"captions.csv": TABLE, "test.txt": "c_small.jpg\n"}, PICTURES)
    with pytest.raises(CaptionerError, match=r"test\.txt lists a split, but none of its names"):
        stems(root)


def test_a_list_takes_its_split_from_its_folder(root, write):
    write(root, {"captions.csv": TABLE, "val/files.txt": "b.jpg", "test/files.txt": "c.jpg"}, PICTURES)
    assert stems(root) == ONE_EACH


def test_a_list_holds_pictures_out_of_a_training_file(root, write):
    write(root, {"train.csv": TABLE, "val.txt": "b.jpg", "test.txt": "c.jpg"}, PICTURES)
    assert stems(root) == ONE_EACH


@pytest.mark.parametrize(
    "folders", ["train val test1", "training dev eval", "x_train x_valid x_test", "train eval test"]
)
def test_folders_of_splits(root, write, folders):
    write(root, *sidecars(*(f"{folder}/{name}" for folder, name in zip(folders.split(), "abc", strict=True))))
    assert stems(root) == ONE_EACH


def test_pictures_beside_a_training_split_are_asked_about(root, write):
    write(root, *sidecars("train/a", "val/b", "unseen/c"))
    with pytest.raises(CaptionerError, match=r"unseen.*in no split.*data_unsplit"):
        stems(root)
    assert stems(root, unsplit="test") == ONE_EACH
    assert stems(root, unsplit="train") == {"train": "a c", "val": "b"}
    assert stems(root, unsplit="skip") == {"train": "a", "val": "b"}


def test_json_keyed_by_split_with_several_pictures_for_each_report(root, write):
    document = {
        s: [{"id": n, "report": f"Case {n}", "image_path": [f"{n}/0.png", f"{n}/1.png"]}] for s, n in ONE_EACH.items()
    }
    write(root, {"annotation.json": document}, [f"images/{name}/{view}.png" for name in "abc" for view in "01"])
    splits = load_dataset(DataSource("custom", root, caption_column="report")).splits
    assert list(splits) == list(ONE_EACH)
    assert [(r.path, r.captions) for r in splits["test"]] == [(root / f"images/c/{v}.png", ("Case c",)) for v in "01"]


def test_a_column_of_classes_is_no_split(root, write):
    write(root, {"a.csv": "image,caption,class\na.jpg,One,train\nb.jpg,Two,bus\nc.jpg,Three,car\n"})
    assert stems(root) == {"train": "a b c"}


def test_twins_share_a_split_that_can_be_repeated(root, write):
    write(root, sidecars(*(f"{kind}{n}" for n in range(20) for kind in ("large", "small")))[0])
    for n in range(20):
        picture = Image.fromarray(np.random.default_rng(n).integers(0, 255, (5, 5, 3), np.uint8)).resize((128, 128))
        picture.save(root / f"large{n}.png")
        picture.resize((96, 96)).save(root / f"small{n}.jpg", quality=90)

    def twins_are_together(splits):
        return all(set(names.replace("large", "small").split()) <= set(names.split()) for names in splits.values())

    shares = {"val_fraction": 0.25, "test_fraction": 0.25}
    assert list(drawn := stems(root, **shares)) == ["train", "val", "test"]
    assert twins_are_together(drawn)
    assert not twins_are_together(stems(root, keep_twins=False, **shares))
    held_out = load_dataset(DataSource("custom", root, **shares)).held_out
    assert stems(root.rename(root.with_name("moved")), held_out) == drawn
