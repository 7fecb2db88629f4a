"""From a model's name to a `Captioner`."""

import ctypes.util
import logging
import platform
import sys
from pathlib import Path

from captioner.errors import Setting
from captioner.graph_cache import NoGraphError
from captioner.inference.base import Captioner, PathLike
from captioner.paths import BUNDLED, expand_home, is_exported, locate_model

log = logging.getLogger(__name__)
GPU_DRIVERS = ("/dev/nvidiactl", "/dev/nvmap", "/dev/kfd", "/dev/dxg")  # On Linux: NVIDIA's, Jetson's, AMD's and WSL's.


def load(
    *models: PathLike,
    device: str = "auto",
    precision: str = "auto",
    encoder_file: PathLike | None = None,
    plugin: PathLike | None = None,
) -> Captioner:
    """Load a model file, a run's folder or an exported file; by default the bundled model. Several make an ensemble.

    `plugin` is the Python file that defines the model's decoder, if that is not one of captioner's own.
    """
    paths = [locate_model(model) for model in models or [BUNDLED]]
    encoder_file, plugin = (expand_home(file) if file else None for file in (encoder_file, plugin))
    # Each runtime is imported only when it is needed: torch alone takes longer than a graph's whole job.
    if paths == [BUNDLED] and precision == "auto" and (device := _chosen(device)) == "cpu":
        from captioner.inference.bundled import BundledCaptioner

        try:
            return BundledCaptioner(BUNDLED, encoder_file)
        except NoGraphError as error:
            log.warning("The model runs in torch, which is slower: %s", error)
    if not any(map(is_exported, paths)):
        from captioner.inference.on_torch import TorchCaptioner

        return TorchCaptioner.load(paths, device, precision, encoder_file, plugin)

    refused = {
        "an ensemble": len(paths) > 1,
        Setting("device", device): device not in ("auto", "cpu"),
        Setting("precision", precision): precision != "auto",
        Setting("encoder.file"): encoder_file is not None,
    }
    from captioner.inference.on_onnx import OnnxCaptioner, refuse

    refuse(refused)
    return OnnxCaptioner.open(paths[0])


def _chosen(device: str) -> str:
    """What `auto` stands for. Only torch knows whether a GPU works, so it is asked wherever there may be one."""
    if device != "auto":
        return device
    if not _may_have_gpu():
        return "cpu"
    from captioner.runtime import Runtime

    return str(Runtime.choose().device)


def _may_have_gpu() -> bool:
    if sys.platform == "win32":
        return any(map(ctypes.util.find_library, ("nvcuda", "amdhip64", "amdhip64_6", "amdhip64_7")))
    if sys.platform == "darwin":
        return platform.machine() == "arm64"
    return any(Path(driver).exists() for driver in GPU_DRIVERS)
