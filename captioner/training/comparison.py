"""Reading several runs' folders, to set them side by side. Nothing here imports torch."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from captioner.errors import CaptionerError
from captioner.training.run_folder import RunFolder


def find_runs(paths: Sequence[Path]) -> list[RunFolder]:
    """Each path is a run, or a folder with runs at any depth, such as a sweep or several of them."""
    visited: set[Path] = set()

    def runs_in(folder: Path) -> Iterator[RunFolder]:
        if folder.resolve() not in visited:
            visited.add(folder.resolve())
            if (run := RunFolder(folder)).config.is_file():
                yield run
            else:
                for child in sorted(
                    folder.glob("[!.]*/"), key=lambda child: child.name.zfill(9)
                ):  # Sweeps number runs.
                    yield from runs_in(child)

    runs: dict[Path, RunFolder] = {}
    for path in paths:
        visited.clear()
        if not (found := {run.path.resolve(): run for run in runs_in(path)}):
            raise CaptionerError(f"{path} is neither a run's folder nor a folder of runs")
        runs |= found
    return list(runs.values())


def label_runs(runs: Sequence[RunFolder]) -> list[str]:
    """Name each run by its folder and by the settings in which it differs from the others."""
    settings = [dict(_flatten(run.read_settings())) for run in runs]
    labels = []
    for run, own in zip(runs, settings, strict=True):
        differing = []
        for key, value in own.items():
            # An option is compared only among decoders of one kind: the kind says the rest.
            group = f"{key.partition('.')[0]}.name"
            peers = [other for other in settings if key == group or other.get(group) == own.get(group)]
            if key != "output_dir" and any(other.get(key) != value for other in peers):
                differing.append(str(value) if key == group else f"{key.rpartition('.')[2]}={value}")
        labels.append(f"{run.path}: {' '.join(differing)}" if differing else str(run.path))
    return labels


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
