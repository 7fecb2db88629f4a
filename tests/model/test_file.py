import filecmp
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from captioner.errors import CaptionerError
from captioner.model import file as model_file
from captioner.model.file import load_model, save_model


def test_a_loaded_model_saves_to_the_same_bytes(trained, tmp_path):
    save_model(load_model(trained()), tmp_path / "copy.safetensors")
    assert filecmp.cmp((tmp_path / "copy.safetensors"), (trained() / "model.safetensors"), shallow=False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b"circle", b"circus"),
    ],
)
def test_damage_is_noticed(trained, tmp_path, damage):
    (tmp_path / "m").write_bytes(damage((trained() / "model.safetensors").read_bytes()))
    with pytest.raises(CaptionerError, match="damaged"):
        load_model(tmp_path / "m")


def test_other_files_are_refused_unopened(encoder_file, tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    torch.save(Payload(), tmp_path / "model.pt")
    for file in (tmp_path / "model.pt", encoder_file):
        with pytest.raises(CaptionerError, match="not a captioner model"):
            load_model(file)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(("change", "message"), [({"name": "os"}, "no decoder 'os'"), ({"size": 16000}, "do not fit")])
def test_the_header_is_not_trusted(trained, tmp_path, change, message):
    model = load_model(trained())
    save_model(replace(model, architecture=model.architecture | change), tmp_path / "m")
    with pytest.raises(CaptionerError, match=message):
        load_model(tmp_path / "m", model.encoder.spec.file)


def test_a_newer_format_asks_for_an_upgrade(trained, tmp_path, monkeypatch):
    model = load_model(trained())
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "FORMAT_VERSION", 3)
        save_model(model, tmp_path / "m")
    with pytest.raises(CaptionerError, match="upgrade"):
        load_model(tmp_path / "m")


def test_a_model_file_holds_no_path_but_can_be_told_where_its_data_is(trained, scenes, encoder_file, command):
    shutil.copy(trained() / "model.safetensors", "shared")
    assert scenes.parent.name.encode() not in Path("shared").read_bytes()
    arguments = ["evaluate", "--model=shared", "--encoder-file", encoder_file, "--json"]
    assert "--data-root DIR" in command(*arguments).err
    copied, in_run = (
        command(*arguments, "--data-root", scenes),
        command("evaluate", "--model", trained(), "--json", "--output=r"),
    )
    assert json.loads(copied.out)["scores"] == json.loads(in_run.out)["scores"]


def test_the_encoders_weights_need_no_suffix(trained, encoder_file, tmp_path):
    assert load_model(trained(), shutil.copy(encoder_file, tmp_path / "0a1b")).encoder.spec.file.name == "0a1b"


def test_the_encoder_may_move_but_not_change(trained, encoder_file, tmp_path):
    moved = shutil.copy(encoder_file, tmp_path / "moved.safetensors")
    assert load_model(trained(), moved).encoder.spec.file == moved
    save_file({name: weight + 1 for name, weight in load_file(encoder_file).items()}, moved)
    with pytest.raises(CaptionerError, match=r"not the .* weights that the model was trained on"):
        load_model(trained(), moved)
