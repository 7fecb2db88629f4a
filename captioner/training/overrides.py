"""What overrides mean beside `resume` and `init_from`: each is applied, or refused by name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from captioner.errors import CaptionerError
from captioner.training.config import Config
from captioner.training.run_folder import RunFolder

# Anything else would change the model's shape or the order of the batches.
RESUMABLE = (
    "device",
    "precision",
    "data.root",
    "encoder.file",
    "encoder.learning_rate",
    "trainer.epochs",
    "trainer.learning_rate",
    "trainer.weight_decay",
    "trainer.clip_norm",
    "trainer.accumulate",
    "trainer.patience",
    "trainer.checkpoint_minutes",
    "trainer.workers",
)


def resumed_config(run: Path, settings: Mapping[str, Any], overridden: Sequence[str]) -> Config:
    """The run's own settings, with the `overridden` keys taken from `settings`."""
    saved: dict[str, Any] = RunFolder(run).read_settings() | {"output_dir": run}
    for key in overridden:
        if key not in RESUMABLE:
            raise CaptionerError(
                f"{key} cannot change when resuming; start a new run with init_from={run} instead. "
                f"These can: {', '.join(RESUMABLE)}"
            )
        group, _, name = key.rpartition(".")
        (saved[group] if group else saved)[name] = (settings[group] if group else settings)[name]
    return Config.check(saved)


def adopt_architecture(config: Config, overridden: Sequence[str]) -> None:
    """Take the encoder and decoder from the model that `init_from` names. Only its dropout may change."""
    from captioner.model.file import read_model_file  # Other usage errors need not wait for torch.

    assert config.init_from
    header, _ = read_model_file(config.init_from)
    spec = header.encoder
    fixed = {f"decoder.{name}": (config.decoder.get(name), value) for name, value in header.decoder.items()}
    fixed |= {"encoder.name": (config.encoder.name, spec.name)}
    fixed |= {"encoder.size": (config.encoder.size, spec.preprocessing.size)}
    fixed |= {"decoder": fixed["decoder.name"], "encoder": fixed["encoder.name"]}
    architecture = dict(header.decoder)
    for key in overridden:
        asked, actual = fixed.get(key, (None, None))
        if key == "decoder.dropout":
            architecture["dropout"] = asked
        elif asked != actual or (key.startswith("decoder.") and key not in fixed):
            raise CaptionerError(f"{key} cannot change with init_from: that model's is {actual}; leave {key} out")
    config.decoder = architecture
    config.encoder.name, config.encoder.size = spec.name, spec.preprocessing.size
