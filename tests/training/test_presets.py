import json
import shutil
from pathlib import Path

import pytest

from captioner.training.run_folder import RunFolder


@pytest.fixture
def karpathy(scenes, command):
    """The scenes in Karpathy's layout, where the presets look for it. Every other picture has one caption."""
    root = Path("data/coco")
    images = []
    for name, folder in {"train2017": "train2017", "val2017": "val2017", "test": "val2017"}.items():
        document = json.loads((scenes / f"annotations/captions_{name}.json").read_text())
        for image in document["images"]:
            number = len(images)
            split = ("train", "restval")[number % 2] if name == "train2017" else name.removesuffix("2017")
            filepath = "train2014" if split == "train" else "val2014"
            filename = f"COCO_{filepath}_{number:012}.jpg"
            (root / filepath).mkdir(parents=True, exist_ok=True)
            shutil.copy(scenes / folder / image["file_name"], root / filepath / filename)
            sentences = [{"raw": n["caption"]} for n in document["annotations"] if n["image_id"] == image["id"]]
            entry = {"filepath": filepath, "filename": filename, "cocoid": number, "split": split}
            images.append(entry | {"sentences": sentences[: 1 + number % 2]})
    (root / "dataset_coco.json").write_text(json.dumps({"images": images}))


@pytest.fixture
def quick(encoder_file):
    encoder = ["encoder.name=test_resnet.r160_in1k", f"encoder.file={encoder_file}", "encoder.size=64"]
    return [*encoder, "trainer.epochs=1", "trainer.val_images=2"]


@pytest.mark.parametrize("decoder", ["lstm", "attention_lstm", "transformer"])
def test_both_stages_run_on_karpathys_layout(karpathy, command, quick, decoder):
    first = command("train", f"experiment=karpathy_{decoder}", *quick)
    assert first.status == 0 and "40 training and 9 validation" in first.err
    second = command("train", f"experiment=karpathy_{decoder}_self_critical", *quick)
    assert second.status == 0 and f"Training {decoder} " in second.err
    run = Path(f"runs/karpathy_{decoder}_self_critical")
    assert RunFolder(run).read_metrics()[-1]["reward"] >= 0
    assert json.loads(command("evaluate", "--model", run, "--split", "test", "--json").out)["images"] == 6


def test_pictures_with_few_captions_can_be_left_out(karpathy, command, overrides):
    data = ["data=coco_karpathy", "data.root=data/coco", "trainer.epochs=1"]
    assert "20 training" in command("train", *overrides("two", *data, "trainer.min_captions=2")).err
    assert "trainer.min_captions" in command("train", *overrides("three", *data, "trainer.min_captions=3")).err
