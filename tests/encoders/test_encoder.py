import pytest
import timm
import torch
from timm.layers import AttentionPool2d
from torch import nn
from torch.testing import assert_close

from captioner.encoders.encoder import Encoder
from captioner.encoders.folding import attention_pool, fold_batch_norms, foldable_pairs
from captioner.encoders.narrowing import fit_narrowing
from captioner.errors import CaptionerError
from captioner.runtime import Runtime

NAME = "test_resnet.r160_in1k"
CPU = Runtime(torch.device("cpu"))


@pytest.fixture
def pixels():
    return torch.randint(256, (3, 64, 64, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("name", ["test_resnet", "test_byobnet", "test_efficientnet", "test_convnext", "densenet121"])
def test_folding_keeps_the_features(name):
    torch.manual_seed(0)
    network, x = timm.create_model(name).eval().requires_grad_(False), torch.randn(2, 3, 64, 64)
    norms = [module for module in network.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
            values.uniform_(0.5, 1)
    before = network.forward_features(x)
    fold_batch_norms(network, pairs := foldable_pairs(network, x.clone()))
    assert bool(pairs) == bool(norms)
    assert_close(network.forward_features(x), before, rtol=1e-3, atol=1e-3)


def test_a_convolution_with_another_reader_is_not_folded():
    class Shortcut(nn.Sequential):
        def forward_features(self, x):
            return (y := self[0](x)) + self[1](y)

    assert foldable_pairs(Shortcut(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)).eval(), torch.zeros(1, 3, 4, 4)) == []


def test_the_quick_attention_pool_equals_timms():
    torch.manual_seed(0)
    head, grid = AttentionPool2d(16, 3, 8, num_heads=4, qkv_separate=True).eval(), torch.randn(2, 16, 3, 3)
    for weight in head.parameters():
        weight.data.normal_(std=0.3)
    assert_close(attention_pool(head, grid.flatten(2).mT), head(grid))


def test_features_never_depend_on_neighbours_even_in_fine_tuning(encoder_file, pixels):
    encoder = Encoder.create(NAME, encoder_file, 64)
    encoder.unfreeze(1, CPU)
    statistics = [buffer.clone() for buffer in encoder.buffers()]
    together = encoder.train()(pixels)
    assert together.grid.shape == (3, 4, encoder.spec.shape.channels)
    assert_close(encoder(pixels[:1]).grid, together.grid[:1], rtol=1e-4, atol=1e-4)
    assert_close(list(encoder.buffers()), statistics)
    assert {name.partition(".")[0] for name in encoder.changed} == {"layer4"}


def test_the_fingerprint_follows_weights_and_preprocessing(encoder_file):
    plain, resized, tuned = (Encoder.create(NAME, encoder_file, size) for size in (64, 96, 64))
    assert plain.fingerprint() == tuned.fingerprint() != resized.fingerprint()
    tuned.unfreeze(1, CPU)
    before = tuned.fingerprint()
    next(iter(tuned.changed.values())).data += 1
    assert tuned.fingerprint() != before


def test_narrowing_keeps_the_directions_that_vary_most_and_changes_the_fingerprint(encoder_file, pixels):
    grids = torch.randn(50, 4, 96, generator=torch.Generator().manual_seed(0)) * (1 + 99 * (torch.arange(96) < 8))
    narrowing = fit_narrowing(grids, 8)
    assert narrowing[:, 8:].norm() < 0.02 * narrowing.norm()
    encoder = Encoder.create(NAME, encoder_file, 64)
    before, wide = encoder.fingerprint(), encoder(pixels).grid
    encoder.narrow(narrowing)
    assert encoder.fingerprint() != before and encoder.spec.shape.channels == 8
    assert_close(encoder(pixels).grid, wide @ narrowing.T)


def test_a_gpu_that_cannot_start_is_passed_over(monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("this GPU starts")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert Runtime.choose().device.type != "cuda"
    with pytest.raises(CaptionerError, match="cuda cannot start"):
        Runtime.choose("cuda")


def test_no_network_says_what_to_do(monkeypatch):
    def unreachable(*_, **__):
        raise ConnectionError

    monkeypatch.setattr("captioner.encoders.pretrained.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("captioner.encoders.pretrained.hf_hub_download", unreachable)
    with pytest.raises(CaptionerError, match=r"connect to the internet.*encoder_file"):
        Encoder.create("resnet18.a1_in1k")


@pytest.mark.parametrize("name", ["resnet18.nonsense", "nonsense", "hf-hub:someone/something", "local-dir:."])
def test_only_timms_own_names_are_accepted(name):
    with pytest.raises(CaptionerError, match="timm has no model"):
        Encoder.create(name)
