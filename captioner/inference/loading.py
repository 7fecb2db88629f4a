"""From a model's name to a `Captioner`."""

from captioner.inference.base import Captioner, PathLike
from captioner.paths import BUNDLED, expand_home, is_exported, locate_model


def load(
    *models: PathLike, device: str = "auto", precision: str = "auto", encoder_file: PathLike | None = None
) -> Captioner:
    """Load a model file, a run's folder or an exported file; by default the bundled model. Several make an ensemble."""
    paths = [locate_model(model) for model in models or [BUNDLED]]
    # Each runtime is imported only when it is needed: torch alone takes longer than an exported file's whole job.
    if not any(map(is_exported, paths)):
        from captioner.inference.on_torch import TorchCaptioner

        return TorchCaptioner.load(paths, device, precision, expand_home(encoder_file) if encoder_file else None)

    refused = {
        "an ensemble": len(paths) > 1,
        f"--device {device}": device not in ("auto", "cpu"),
        f"--precision {precision}": precision != "auto",
        "--encoder-file": encoder_file is not None,
    }
    from captioner.inference.on_onnx import OnnxCaptioner, refuse

    refuse(refused)
    return OnnxCaptioner(paths[0])
