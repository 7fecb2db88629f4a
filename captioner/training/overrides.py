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
    "plugin",
    "data.root",
    "data.sidecars",  # These two only settle what the readers ask. The data must still come out the same.
    "data.unsplit",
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
    saved["plugin"] = None  # A run's folder may be someone else's, and must not be able to make us run code.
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
    """Take the encoder and decoder from the model that `init_from` names. Only its dropout may change.

    `overridden` has the keys that the user set, on the command line or through an experiment.
    """
    from captioner.model.file import read_model_file  # Other usage errors need not wait for torch.

    assert config.init_from
    header, _ = read_model_file(config.init_from)
    spec = header.encoder
    actual = {f"decoder.{name}": value for name, value in header.decoder.items()}
    actual |= {
        "encoder.name": spec.name,
        "encoder.size": spec.preprocessing.size,
        "encoder.channels": spec.shape.channels,
    }
    actual |= {"grounding": header.concepts is not None}
    asked = {f"decoder.{name}": value for name, value in config.decoder.items()} | {"grounding": config.grounding}
    asked |= {f"encoder.{name}": getattr(config.encoder, name) for name in ("name", "size", "channels")}
    architecture = dict(header.decoder)
    for key in overridden:
        name = f"{key}.name" if key in ("decoder", "encoder") else key
        if key == "decoder.dropout":
            architecture["dropout"] = asked[key]
        elif name in asked and asked[name] != actual.get(name):
            raise CaptionerError(
                f"{key} cannot change with init_from: that model's is {actual.get(name)}. Leave out {key}, or any "
                "experiment that sets it"
            )
    config.decoder, config.grounding = architecture, header.concepts is not None
    config.encoder.name, config.encoder.size = spec.name, spec.preprocessing.size
    config.encoder.channels = spec.shape.channels
