"""From a model's name to a `Captioner`."""

from captioner.errors import Setting
from captioner.inference.base import Captioner, PathLike
from captioner.paths import BUNDLED, expand_home, is_exported, locate_model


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
    files = [expand_home(file) if file else None for file in (encoder_file, plugin)]
    # Each runtime is imported only when it is needed: torch alone takes longer than an exported file's whole job.
    if not any(map(is_exported, paths)):
        from captioner.inference.on_torch import TorchCaptioner

        return TorchCaptioner.load(paths, device, precision, *files)

    refused = {
        "an ensemble": len(paths) > 1,
        Setting("device", device): device not in ("auto", "cpu"),
        Setting("precision", precision): precision != "auto",
        Setting("encoder.file"): encoder_file is not None,
    }
    from captioner.inference.on_onnx import OnnxCaptioner, refuse

    refuse(refused)
    return OnnxCaptioner.open(paths[0])
