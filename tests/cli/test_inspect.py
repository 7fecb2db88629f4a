import os
import shlex

import pytest
from PIL import Image

from captioner.cli.inspect import main


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "Ann's photos (1) $HOME"
    root.mkdir()
    for name, colour in {"a": "red", "b": "blue", "c": "green"}.items():
        Image.new("RGB", (8, 8), colour).save(root / f"{name}.png")
    rows = "image,en,split\na.png,A red square,train\nb.png,A blue square here,train\nc.png,A green square,val\n"
    (root / "captions.csv").write_text(rows)
    return root


def test_a_sound_data_set(root, capsys):
    assert main([str(root)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"train 2 2 3 4 4 100.0%", "val 1 1 3 3 3 66.7%", "Vocabulary: 5 words"} <= set(lines)


@pytest.mark.skipif(os.name == "nt", reason="POSIX quoting")
def test_the_train_command_repeats_the_options_and_survives_a_shell(root, capsys):
    main([str(root / "captions.csv"), "data.caption_column=en"])
    assert shlex.split(capsys.readouterr().out.splitlines()[-1]) == [
        *("captioner", "train", "data=custom", f"data.root={root}"),
        *("data.annotations=captions.csv", "data.caption_column=en"),
    ]


def test_each_fault_is_named(root, capsys):
    Image.open(root / "a.png").save(root / "copy.bmp")
    (root / "broken.png").write_bytes((root / "a.png").read_bytes()[:45])
    with (root / "captions.csv").open("a") as file:
        file.write(f"copy.bmp,A copy,test\nb.png,The same,val\ngone.png,Not here,val\nbroken.png,{'so ' * 300},train\n")
    assert main([str(root)]) == 1
    out = capsys.readouterr().out.replace(f"{root}{os.sep}", "")
    assert "left out: 1\n  broken.png\nMissing pictures: 1\n  gone.png\nBroken pictures: 1\n  broken.png: " in out
    assert "two splits: 2\n  a.png (train) = copy.bmp (test)\n  b.png (train) = b.png (val)\n" in out

    main([str(root), "--quick"])
    assert "Broken pictures: not checked\nPictures in two splits, by name only: 1\n" in capsys.readouterr().out


def test_the_reading_and_what_it_leaves_out_are_printed(root, capsys):
    (root / "notes.txt").write_text("Ask Ann first.")
    main([str(root)])
    out = capsys.readouterr().out.replace(f"{root}{os.sep}", "")
    assert (
        "  captions.csv: 3 captions (image: image; caption: en; split: split)\nSplits from: the captions files\n" in out
    )
    assert "Left out:\n  files that hold no captions or match no picture: 1, such as notes.txt\n" in out
