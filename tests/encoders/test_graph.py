import numpy as np
import onnx
import pytest
import torch
from torch import nn
from torch.testing import assert_close

from captioner.encoders import extraction, graph
from captioner.encoders.encoder import Encoder
from captioner.encoders.extraction import Extractor
from captioner.encoders.quantization import LARGEST_WEIGHT, calibrate, quantize
from captioner.export.int8 import write_calibration
from captioner.runtime import Runtime
from captioner.sessions import open_session

NAME = "test_resnet.r160_in1k"


@pytest.fixture
def extractor(encoder_file, monkeypatch):
    monkeypatch.setattr(extraction, "FEWEST_WEIGHTS_TO_TRACE", 0)

    def make(precision, change=lambda encoder: None):
        change(encoder := Encoder.create(NAME, encoder_file))
        return Extractor(encoder, Runtime.choose("cpu", precision))

    return make


def test_a_frozen_encoder_runs_on_onnx_runtime_and_in_int8_once_calibrated(
    extractor, encoder_file, scenes, tmp_path, monkeypatch
):
    def narrow(encoder):
        encoder.narrow(torch.eye(96)[:8])

    exact, fast = extractor("fp32", narrow), extractor("auto", narrow)
    pixels = torch.tensor(np.stack([exact.preprocessing.pixels(path) for path in (scenes / "val2017").iterdir()]))
    assert fast.session and not exact.session
    assert_close(fast.extract(pixels), exact.extract(pixels), rtol=2e-3, atol=2e-3)

    write_calibration(NAME, scenes / "train2017", encoder_file, tmp_path / "calibration")
    monkeypatch.setattr(graph, "CALIBRATION", tmp_path / "calibration")
    rounded = extractor("auto", narrow)
    for ours, true in zip(rounded.extract(pixels), exact.extract(pixels), strict=True):
        assert 0.002 < (ours - true).float().norm() / true.float().norm() < 0.1
    assert torch.equal(rounded.extract(pixels[:1]).grid, rounded.extract(pixels).grid[:1])
    assert len({each.cache.folder for each in (exact, fast, rounded)}) == 3


def test_a_fine_tuned_or_untraceable_encoder_runs_in_torch(extractor, tmp_path, monkeypatch, caplog):
    def fail(*_, **__):
        raise torch.onnx.OnnxExporterError

    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    monkeypatch.setattr(torch.onnx, "export", fail)
    assert not extractor("auto", lambda encoder: encoder.unfreeze(1, Runtime.choose("cpu"))).session
    assert "slower" not in caplog.text
    pixels = torch.zeros(1, 160, 160, 3, dtype=torch.uint8)
    assert_close(extractor("auto").extract(pixels), extractor("fp32").extract(pixels))
    assert "slower" in caplog.text


def test_int8_keeps_the_features_of_every_kind_of_layer():
    class Mixed(nn.Module):
        def __init__(self):
            super().__init__()
            self.stem = nn.Sequential(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.AvgPool2d(2, ceil_mode=True))
            self.block = nn.Sequential(
                nn.Conv2d(8, 16, 3, padding=1, groups=2, bias=False), nn.ReLU(), nn.Conv2d(16, 8, 1)
            )
            self.last = nn.Sequential(
                nn.AvgPool2d(2, ceil_mode=True), nn.Conv2d(8, 8, 1), nn.SiLU(), nn.Conv2d(8, 4, 1)
            )

        def forward(self, pixels):
            grid = self.stem(pixels.permute(0, 3, 1, 2) / 128 - 1)
            return self.last((self.block(grid) + grid).relu())

    torch.manual_seed(0)
    network, pixels = Mixed().requires_grad_(False), torch.randint(256, (16, 10, 10, 3), dtype=torch.uint8)
    network.stem[0].weight[:4] *= 10  # Channels of unlike ranges.
    traced = graph.trace_module(network, (pixels,), ({0: torch.export.Dim.DYNAMIC},), ["pixels"], ["grid"])
    rounded = quantize(traced, calibrate(traced, pixels.numpy()), 0)
    onnx.checker.check_model(rounded, full_check=True)
    (ours,), true = open_session(rounded.SerializeToString()).run(None, {"pixels": pixels.numpy()}), network(pixels)
    assert 0 < (torch.tensor(ours) - true).square().mean() < 0.01 * true.var(0).mean()
    kernels = [onnx.numpy_helper.to_array(each) for each in rounded.graph.initializer if len(each.dims) == 4]
    assert len(kernels) == 6  # The second pool has an odd side, so it is no convolution.
    assert all(kernel.dtype == np.int8 and abs(kernel).max() <= LARGEST_WEIGHT for kernel in kernels)
