"""From a model to a checked ONNX file."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from captioner.atomic import atomic_write
from captioner.encoders.graph import trace_encoder
from captioner.errors import CaptionerError, Setting
from captioner.export.agreement import Agreement, compare, patterns
from captioner.export.int8 import quantize_to_fit
from captioner.graph_cache import checksum
from captioner.graphs.building import build_graph
from captioner.inference.on_onnx import OnnxCaptioner
from captioner.inference.on_torch import TorchCaptioner
from captioner.model.file import load_model
from captioner.model.model import Model
from captioner.pictures.finding import find_images
from captioner.pictures.loading import ImageError
from captioner.pictures.preprocessing import Pixels, Preprocessing, load_ahead
from captioner.pictures.sources import Picture
from captioner.sessions import open_session

log = logging.getLogger(__name__)
FEWEST_FOR_INT8, MOST_FOR_INT8 = 24, 72
MOST_TO_CHECK = 500


def export(
    source: Path,
    output: Path,
    encoder_file: Path | None = None,
    int8: Path | None = None,
    check: Path | None = None,
    plugin: Path | None = None,
) -> Agreement:
    """Write `output`, but only if it agrees with `source`. `int8` and `check` are folders of pictures."""
    model = load_model(source, encoder_file, plugin)
    preprocessing = model.encoder.spec.preprocessing
    to_check: Sequence[Picture] = patterns()
    calibration: list[Pixels] = []
    if int8:
        loaded = _spread_over(int8, preprocessing, FEWEST_FOR_INT8, MOST_FOR_INT8)
        to_check = list(loaded)[::3]  # Held out, so that the check is fair.
        calibration = [pixels for index, pixels in enumerate(loaded.values()) if index % 3]
    if check:
        to_check = list(_spread_over(check, preprocessing, 1, MOST_TO_CHECK))

    content = _build(model, calibration).SerializeToString()
    log.info("Checking the file against its source.")
    original = TorchCaptioner.load([source], "cpu", "fp32", encoder_file, plugin)
    agreement = compare(OnnxCaptioner(open_session(content)), original, to_check)
    if not agreement.is_enough(int8=bool(int8)):
        remedy = ["calibrate on other pictures, or leave out ", Setting("int8")] if int8 else ["it cannot be exported"]
        raise CaptionerError(f"nothing was written: the file and its source differ, with {agreement}; ", *remedy)
    with atomic_write(output) as file:
        file.writelines([content, checksum(content)])
    return agreement


def _build(model: Model, calibration: list[Pixels]) -> onnx.ModelProto:
    log.info("Tracing the encoder, the decoder and the search.")
    encode = trace_encoder(model.encoder)
    if calibration:
        log.info("Finding the layers that can run in int8, on %d pictures.", len(calibration))
        encode, in_float = quantize_to_fit(encode, calibration)
        log.info("The first %d convolutions stay in float.", in_float)
    return build_graph(model, encode)


def _spread_over(folder: Path, preprocessing: Preprocessing, fewest: int, most: int) -> dict[Path, Pixels]:
    """Readable pictures from all over the folder, mixed: neighbours by name are often alike."""
    if not folder.is_dir():
        raise CaptionerError(f"{folder}: no such folder")
    paths = list(find_images([folder]))
    chosen = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))[:most]]
    loaded = {}
    for path, result in load_ahead(preprocessing.pixels, chosen):
        if isinstance(result, ImageError):
            log.warning("Skipping %s", result)
        else:
            loaded[path] = result
    if len(loaded) < fewest:
        raise CaptionerError(f"{folder} has {len(loaded)} readable pictures; name a folder with at least {fewest}")
    return loaded
