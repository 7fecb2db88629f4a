"""A frozen encoder as an ONNX graph, which is the fast way to run it on a CPU."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
import torch
from torch import nn

from captioner.encoders.encoder import Encoder
from captioner.graph_cache import NoGraphError, cached_graph
from captioner.pictures.digests import digest_file
from captioner.sessions import open_session

if TYPE_CHECKING:
    import onnx

OPSET = 20
# The default encoder's channels, measured on varied pictures. docs/export.md says how to measure them again.
CALIBRATION = Path(__file__).with_name("calibration.safetensors")
FLOAT_CONVOLUTIONS = 2  # One fewer doubles the pooled vector's error, and one more takes a tenth longer for little.
VERSION = 1  # Raise it when a graph's features change, since the feature cache holds them.


def encoder_graph(encoder: Encoder) -> Path:
    """From pixels to the whole grid and the pooled vector, so that every model over the same network shares it."""

    def build() -> bytes:
        from captioner.encoders.quantization import quantize

        traced = trace_encoder(encoder)
        _check(traced, encoder)
        if calibration := _calibration(encoder):
            try:
                traced = quantize(traced, calibration, FLOAT_CONVOLUTIONS)
            except KeyError as error:
                raise NoGraphError(f"this release of timm builds {encoder.spec.name} of other layers") from error
        return traced.SerializeToString()

    files = [*CALIBRATION.parent.glob("*.py"), CALIBRATION]
    return cached_graph(f"the encoder {encoder.spec.name}", files, encoder.unnarrowed().fingerprint(), build)


def graph_precision(encoder: Encoder) -> str:
    """Changes whenever the graph's features would, for the same encoder."""
    return f"onnx{VERSION}-int8-{digest_file(CALIBRATION)[:8]}" if _calibration(encoder) else f"onnx{VERSION}-float32"


@torch.no_grad()
def trace_encoder(encoder: Encoder) -> "onnx.ModelProto":
    """In float32, and without its narrowing. The encoder must be on the CPU, and is left folded."""
    encoder.fold()
    size = encoder.spec.preprocessing.size
    pixels = torch.zeros(2, size, size, 3, dtype=torch.uint8)
    return trace_module(
        encoder.unnarrowed(), (pixels,), ({0: torch.export.Dim.DYNAMIC},), ["pixels"], ["grid", "pooled"]
    )


def trace_module(
    module: nn.Module, example: tuple[Any, ...], free_axes: tuple[Any, ...], inputs: list[str], outputs: list[str]
) -> "onnx.ModelProto":
    """Each output's name starts with `new_`, since it may also be an input's."""
    try:
        with _quiet():
            program = torch.onnx.export(
                module.eval(),
                example,
                dynamic_shapes=free_axes,
                input_names=inputs,
                output_names=[f"new_{name}" for name in outputs],
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise NoGraphError("torch cannot trace this model to an ONNX graph") from error
    assert program
    return program.model_proto


def _calibration(encoder: Encoder) -> dict[str, np.ndarray]:
    """The measurements in the package, if they are of this very network."""
    with safetensors.safe_open(CALIBRATION, "np") as file:
        is_its_own = file.metadata()["encoder"] == encoder.unnarrowed().fingerprint()
    return safetensors.numpy.load_file(CALIBRATION) if is_its_own else {}


@torch.no_grad()
def _check(traced: "onnx.ModelProto", encoder: Encoder) -> None:
    """Any of timm's networks may come here, and not all of them survive tracing."""
    size = encoder.spec.preprocessing.size
    pixels = np.random.default_rng(0).integers(256, size=(3, size, size, 3), dtype=np.uint8)
    try:
        found = open_session(traced.SerializeToString()).run(None, {"pixels": pixels})
    except Exception as error:  # ONNX Runtime's errors share no narrower class.
        raise NoGraphError(f"ONNX Runtime cannot run {encoder.spec.name}") from error
    for ours, true in zip(found, encoder.unnarrowed()(torch.from_numpy(pixels)), strict=True):
        if ours.shape != true.shape or not (torch.from_numpy(ours) - true).norm() <= 1e-3 * true.norm():
            raise NoGraphError(f"ONNX Runtime gives other features than torch for {encoder.spec.name}")


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
