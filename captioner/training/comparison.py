"""Reading several runs' folders, to set them side by side. Nothing here imports torch."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from captioner.errors import CaptionerError
from captioner.training.run_folder import RunFolder, best_epoch

# The settings that may differ between the seeds of one experiment.
INCIDENTAL = ("seed", "output_dir", "device", "encoder.file", "trainer.workers", "trainer.checkpoint_minutes")


def find_runs(paths: Sequence[Path]) -> list[RunFolder]:
    """Each path is a run, or a folder with runs at any depth, such as a sweep or several of them."""
    visited: set[Path] = set()

    def runs_in(folder: Path) -> Iterator[RunFolder]:
        if folder.resolve() not in visited:
            visited.add(folder.resolve())
            if (run := RunFolder(folder)).config.is_file():
                yield run
            else:  # A sweep numbers its runs, so 2 comes before 10.
                for child in sorted(folder.glob("[!.]*/"), key=lambda child: child.name.zfill(9)):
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
    return _label([run.path for run in runs], [dict(_flatten(run.read_settings())) for run in runs])


def group_seeds(runs: Sequence[RunFolder]) -> dict[str, list[RunFolder]]:
    """The runs that differ only in their seed, named by the folder that holds them and by what sets them apart."""
    groups: dict[str, list[RunFolder]] = {}
    for run in runs:
        groups.setdefault(json.dumps(_experiment(run), sort_keys=True), []).append(run)
    labels = _label(list(map(_common_folder, groups.values())), [_experiment(group[0]) for group in groups.values()])
    return dict(zip(labels, groups.values(), strict=True))


def _common_folder(runs: Sequence[RunFolder]) -> Path:
    first = runs[0].path
    holding_all = (folder for folder in (first, *first.parents) if all(run.path.is_relative_to(folder) for run in runs))
    return next((folder for folder in holding_all if folder.name), first)


def _experiment(run: RunFolder, descendants: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The settings that the seeds of one experiment share. Each may start from its own seed of an earlier one."""
    settings = {key: value for key, value in _flatten(run.read_settings()) if key not in INCIDENTAL}
    if progress := _unfinished(run, settings):
        settings["unfinished"] = progress
    if settings["init_from"]:
        start = Path(settings["init_from"])
        parent = RunFolder(start.parent if start.name == run.model.name else start)
        if parent.config.is_file() and parent.path not in descendants:
            earlier = _experiment(parent, (*descendants, parent.path))
            settings |= {f"start.{key}": value for key, value in earlier.items()} | {"init_from": "run"}
    return settings


def _unfinished(run: RunFolder, settings: Mapping[str, Any]) -> str | None:
    """How far a run is, if it has further to go. It must not be averaged with those that are done."""
    if not (run.metrics.exists() and (history := run.read_metrics())):
        return None
    done, planned, patience = history[-1]["epoch"], settings["trainer.epochs"], settings["trainer.patience"]
    stopped_early = patience and done - best_epoch(history)["epoch"] >= patience
    return f"{done}/{planned}" if planned and done < planned and not stopped_early else None


def _label(folders: Sequence[Path], settings: Sequence[Mapping[str, Any]]) -> list[str]:
    labels = []
    for folder, own in zip(folders, settings, strict=True):
        differing = []
        for key, value in own.items():
            # An option is compared only among decoders of one kind: the kind says the rest.
            origin = "start." if key.startswith("start.") else ""
            group = f"{origin}{key.removeprefix(origin).partition('.')[0]}.name"
            peers = [other for other in settings if key == group or other.get(group) == own.get(group)]
            if origin:
                peers = [other for other in peers if other["init_from"] == own["init_from"]]
            if key == "unfinished" or (key != "output_dir" and any(other.get(key) != value for other in peers)):
                differing.append(origin + (str(value) if key == group else f"{key.rpartition('.')[2]}={value}"))
        labels.append(f"{folder}: {' '.join(differing)}" if differing else str(folder))
    # Two rows must never share a name.
    return [f"{label} ({row})" if labels.count(label) > 1 else label for row, label in enumerate(labels, 1)]


def _flatten(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
