"""Two processes on loopback, started by torchrun."""

import filecmp
import os
import subprocess
import sys

import pytest
import torch
from torch.testing import assert_close

from captioner.training.optimization import Optimization
from captioner.training.run_folder import RunFolder

# Three runs in one launch: a whole one that records its first gradients, one that is stopped, and its resumption.
SCRIPT = """
import os, signal, sys, torch
from captioner.cli import main
from captioner.training.optimization import Optimization

step, stop_at = Optimization.step, None
def spy(self, number):
    if number == 0:
        torch.save([weight.grad for weight in self.weights], f"gradients{os.environ['RANK']}.pt")
    if number == stop_at and os.environ["RANK"] == "1":
        signal.raise_signal(signal.SIGTERM)
    return step(self, number)
Optimization.step = spy

assert main(["train", *sys.argv[1:], "output_dir=whole"]) == 0
stop_at = 9
assert main(["train", *sys.argv[1:], "output_dir=broken"]) == 130
assert main(["train", "resume=broken"]) == 0
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_equal_one_and_resume(command, overrides, tmp_path, monkeypatch):
    arguments = overrides("alone", "decoder.dropout=0", "objective.word_dropout=0", decoder="attention_lstm")
    (tmp_path / "script.py").write_text(SCRIPT)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CAPTIONER_CACHE": str(tmp_path / "cache")}
    together = subprocess.run(
        [*torchrun, "script.py", *arguments, "trainer.accumulate=2"], env=environment, capture_output=True, text=True
    )
    assert together.returncode == 0, together.stderr
    assert "Encoding 25 pictures" in together.stderr and len(list(tmp_path.glob("cache/features/*/*/*"))) == 49
    assert filecmp.cmp((tmp_path / "whole/model.safetensors"), (tmp_path / "broken/model.safetensors"), shallow=False)

    step, gradients = Optimization.step, []

    def spy(self, number):
        gradients.append([weight.grad.clone() for weight in self.weights])
        return step(self, number)

    monkeypatch.setattr(Optimization, "step", spy)
    command("train", *arguments)
    for rank in (0, 1):
        assert_close(torch.load(tmp_path / f"gradients{rank}.pt"), gradients[0], rtol=1e-3, atol=1e-5)
    alone, shared = (RunFolder(tmp_path / name).read_metrics()[0] for name in ("alone", "whole"))
    assert shared["signature"] == alone["signature"]
    assert (shared["loss"], shared["CIDEr-D"]) == pytest.approx((alone["loss"], alone["CIDEr-D"]), rel=1e-3)
