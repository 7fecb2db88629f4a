"""Paths as people type them, and the places of our own files."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # In a wheel, or in a checkout.
BUNDLED = PACKAGE / "bundled.safetensors"  # docs/model-card.md describes it.


def expand_home(path: str | os.PathLike[str]) -> Path:
    """Shells leave `~` alone inside quotes and after `=`. `Path.expanduser` would raise on "~draft.jpg"."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def locate_model(model: str | os.PathLike[str]) -> Path:
    """The name `bundled` means the model in the package, unless a file or folder of the user's has it."""
    path = expand_home(model)
    return BUNDLED if path == Path("bundled") and not path.exists() else path


def is_exported(model: Path) -> bool:
    return model.suffix.lower() == ".onnx" and not model.is_dir()


def cache_root() -> Path:
    import platformdirs  # `--help` need not wait for it.

    return expand_home(os.environ.get("CAPTIONER_CACHE") or platformdirs.user_cache_dir("captioner"))
