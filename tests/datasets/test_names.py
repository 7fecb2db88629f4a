from pathlib import PurePath

import pytest

from captioner.datasets.names import split_of_file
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
    ("file", "split"),
    [
        ("captions_val2017.json", "val"),
        ("Flickr_8k.devImages.txt", "val"),
        ("Test/metadata.csv", "test"),
        ("TRAIN.CSV", "train"),
        ("latest_contest.csv", None),
        ("train_val.csv", None),
        ("train stations/metadata.csv", None),
    ],
)
def test_split_of_file(file, split):
    assert split_of_file(PurePath(file)) == split
