"""Fitting an encoder's int8 form to pictures."""

from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy

from captioner.atomic import atomic_write
from captioner.encoders.encoder import Encoder
from captioner.encoders.graph import CALIBRATION, FLOAT_CONVOLUTIONS, trace_encoder
from captioner.encoders.quantization import calibrate, quantize
from captioner.errors import CaptionerError, Setting
from captioner.pictures.finding import find_images
from captioner.pictures.preprocessing import Pixels
from captioner.sessions import open_session

TOLERATED_ERROR = 0.15  # The features' squared error, as a share of their variance between pictures.
TRIAL_PICTURES = 16


def quantize_to_fit(traced: onnx.ModelProto, pictures: Sequence[Pixels]) -> tuple[onnx.ModelProto, int]:
    """The graph with as many convolutions in integers as its features can bear, and how many are left in float."""

    def features(graph: onnx.ModelProto) -> list[np.ndarray]:
        return open_session(graph.SerializeToString()).run(None, {"pixels": np.stack(pictures[:TRIAL_PICTURES])})

    def is_accurate(in_float: int) -> bool:
        pairs = zip(features(quantize(traced, calibration, in_float)), exact, strict=True)
        return all(np.square(ours - true).mean() <= TOLERATED_ERROR * true.var(0).mean() for ours, true in pairs)

    calibration, exact = calibrate(traced, pictures), features(traced)
    choices = range(FLOAT_CONVOLUTIONS, sum(node.op_type == "Conv" for node in traced.graph.node))
    if (found := bisect_left(choices, True, key=is_accurate)) == len(choices):
        raise CaptionerError(
            Setting("int8"), ": no layer keeps its accuracy on these pictures; name a folder of varied photos"
        )
    return quantize(traced, calibration, choices[found]), choices[found]


def write_calibration(name: str, folder: str, encoder_file: Path | None = None, output: Path = CALIBRATION) -> None:
    """Measure the encoder that is to run in int8 by default, on every picture in the folder."""
    encoder = Encoder.create(name, encoder_file)
    pictures = map(encoder.spec.preprocessing.pixels, find_images([Path(folder)]))
    halved = {name: each.astype(np.float16) for name, each in calibrate(trace_encoder(encoder), pictures).items()}
    with atomic_write(output) as file:
        file.write(safetensors.numpy.save(halved, {"encoder": encoder.fingerprint()}))
