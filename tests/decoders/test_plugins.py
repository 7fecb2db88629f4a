import re
import subprocess
import sys
from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import captioner
from captioner.decoders import registry

ROOT = Path(__file__).parents[2]


@pytest.fixture
def plugin(command):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    Path("gated.py").write_text(example)
    return Path("gated.py")


def test_the_example_trains_and_loads_only_when_it_is_named(plugin, command, overrides, scenes):
    assert "--plugin" in command("train", *overrides("run", "plugin=gated.py", "decoder.name=gated")).out
    photo = scenes / "val2017/scene_040.png"
    caption = captioner.load("run", plugin=plugin).caption(photo)
    assert command("caption", "--model=run", "--plugin=gated.py", photo).out.endswith(f"\t{caption}\n")
    assert "--plugin FILE.py" in command("caption", "--model=run", photo).err
    assert "plugin=FILE.py" in command("train", "resume=run", "trainer.epochs=3").err
    assert command("train", "resume=run", "trainer.epochs=3", "plugin=gated.py").status == 0


def test_the_contract_tests_run_on_a_plugin(plugin):
    peeking = "\n\nclass Peeking(Gated):\n    def forward(self, tokens, *rest):\n"
    peeking += "        return super().forward(tokens.flip(2), *rest)\n"
    plugin.write_text(plugin.read_text() + peeking)
    tests = [sys.executable, "-m", "pytest", "tests/decoders/test_contract.py", "-k", "later_words"]
    out = subprocess.run([*tests, f"--plugin={plugin.absolute()}"], cwd=ROOT, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in out and "[transformer-peeking]" in out


def test_an_installed_package_can_register_one(tiny, monkeypatch):
    entries = [EntryPoint("mine", "captioner.decoders:LstmDecoder", ""), EntryPoint("broken", "no_such_module:X", "")]
    monkeypatch.setattr(registry, "entry_points", lambda group: entries)
    monkeypatch.setattr(registry, "_installed", registry._installed.__wrapped__)
    assert type(tiny.decoder("lstm", name="mine")).__name__ == "LstmDecoder"


@pytest.mark.parametrize(
    ("code", "message"),
    [("x = 1", "defines no subclass"), ("\nimport nonsense", "line 2: ModuleNotFound"), ("def", "Syntax")],
)
def test_a_faulty_plugin_is_named_in_one_line(command, code, message):
    Path("bad.py").write_text(code)
    result = command("train", "plugin=bad.py", "decoder.name=bad")
    assert result.status == 1 and message in result.err and result.err.count("\n") == 1
