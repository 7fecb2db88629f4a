from pathlib import PurePath

import pytest

from captioner.datasets.names import split_among_words, splits_of_folders
from captioner.pictures.names import coco_id


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("COCO_val2014_000000000042.jpg", 42),
        ("val2017/000000000042.jpg", 42),
        ("C:\\coco\\000000000000.JPG", 0),
        ("42.jpg", None),
        ("202401011200.jpg", None),
        ("1000268201_693b08cb0e.jpg", None),
    ],
)
def test_coco_id(name, number):
    assert coco_id(name) == number


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("captions_val2017", "val"),
        ("Flickr_8k.devImages", "val"),
        ("TRAIN", "train"),
        ("test-00000-of-00004", "test"),
        ("latest_contest", None),
        ("train_val", None),
    ],
)
def test_the_split_in_the_name_of_a_file(name, split):
    assert split_among_words(name) == split


@pytest.mark.parametrize(
    "splits",
    [
        {"Test": "test", "train stations": None},
        {"train_1": "train", "valid-2": "val", "testA": "test"},
        {"data/seg_train/sea": "train", "data/seg_test/sea": "test"},
        {"train/train": "train", "test/train": "test", "train/test_tube": "train"},
        dict.fromkeys(["test_tube", "train_station", "bus", "car", "cat", "dog"]),
    ],
)
def test_the_splits_of_folders(splits):
    assert list(splits_of_folders([PurePath(name) for name in splits]).values()) == list(splits.values())
