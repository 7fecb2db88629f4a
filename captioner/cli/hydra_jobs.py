"""From `captioner train`'s arguments to checked configs. The rest of the package never sees Hydra."""

import argparse
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from captioner.errors import CaptionerError
from captioner.paths import CONF, expand_home

if TYPE_CHECKING:
    from captioner.training.config import Config

TEXT_KEYS = re.compile(
    r"\+*(output_dir|resume|init_from|plugin|default_style|encoder\.file|objective\.synonyms|data\.(root|annotations|images|instances|\w+_column))"
)


class Job(NamedTuple):
    config: "Config"
    resuming: bool


def compose_and_run(argv: list[str], run: Callable[[Sequence[Job]], None]) -> None:
    jobs: list[Job] = []
    mistakes: list[Exception] = []

    def collect(composed: DictConfig) -> None:
        """A sweep's jobs are all checked before the first one trains."""
        if not HydraConfig.get().launcher._target_.endswith("BasicLauncher"):
            return run([read_job(composed)])  # A launcher plug-in has sent this job to a process of its own.
        try:
            return jobs.append(read_job(composed))
        except (CaptionerError, OmegaConfBaseException) as error:
            return mistakes.append(error)

    sweep = not {"-m", "--multirun"}.isdisjoint(argv)
    with hydra_command_line([quote_text(argument, sweep) for argument in argv]):
        try:
            hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")(collect)()
        except (HydraException, OmegaConfBaseException) as error:
            mistakes.append(error)
    if mistakes:
        raise CaptionerError(describe(mistakes[0])) from mistakes[0]
    if jobs:
        run(jobs)


@contextmanager
def hydra_command_line(arguments: Sequence[str]) -> Iterator[None]:
    """`hydra.main`, the only way to its sweeps and launchers, parses the process's own arguments with argparse."""
    parser: Any = argparse.ArgumentParser
    before = sys.argv, parser.parse_args, getattr(parser, "_check_help", None)
    sys.argv = ["captioner train", *arguments]
    parser.parse_args = parser.parse_intermixed_args  # Lets flags such as --multirun stand between overrides.
    parser._check_help = lambda *_: None  # Python 3.14's argparse rejects the lazy help text of one of Hydra's flags.
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises, and prints no traceback of its own.
    try:
        yield
    finally:
        sys.argv, parser.parse_args, parser._check_help = before


def set_by_experiment(name: str | None) -> Iterator[str]:
    """The keys and groups that a preset sets, itself or through the presets that it builds on."""
    if not name or not (file := CONF / "experiment" / f"{name}.yaml").is_file():
        return
    preset: Any = OmegaConf.to_container(OmegaConf.load(file))
    for default in preset.pop("defaults", []):
        yield from set_by_experiment(default) if isinstance(default, str) else [next(iter(default)).rpartition("/")[2]]
    for key, value in preset.items():
        yield from (f"{key}.{inner}" for inner in value) if isinstance(value, dict) else [key]


def quote_text(argument: str, sweep: bool) -> str:
    """Keep a path whole: Hydra's grammar rejects brackets and accents, and reads 2024_01 as a number."""
    key, _, value = argument.partition("=")
    already_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if not TEXT_KEYS.fullmatch(key) or value in ("", "null") or already_quoted:
        return argument
    several = sweep and key != "output_dir" and not expand_home(value).exists()
    # Hydra makes a sweep's folder itself, and would call it "~".
    parts = [str(expand_home(part)) if part[:1] == "~" else part for part in (value.split(",") if several else [value])]
    return f"{key}={','.join(QuotedString(part, Quote.single).with_quotes() for part in parts)}"


def describe(error: Exception) -> str:
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key}: a value is needed; add {error.full_key}=..."
    message = str(error).partition("Config search path")[0].partition("See https")[0]
    if unknown := re.search(r"Could not override '([^']+)'", message):
        return f"{unknown[1]}: there is no such setting; `captioner train --help` lists them"
    return " ".join(message.split())


def read_job(composed: DictConfig) -> Job:
    from captioner.training.config import Config
    from captioner.training.overrides import adopt_architecture, resumed_config

    hydra_config = HydraConfig.get()
    settings: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    overridden = [override.partition("=")[0].lstrip("+~") for override in hydra_config.overrides.task]
    if hydra_config.mode == RunMode.MULTIRUN:
        settings["output_dir"] = Path(settings["output_dir"], str(hydra_config.sweep.subdir))
    if resume := settings.pop("resume"):
        changes = [key for key in overridden if key != "resume"]
        return Job(resumed_config(expand_home(resume), settings, changes), resuming=True)
    if "data.root" in overridden and "data" not in overridden and settings["data"]["name"] == "shapes":
        settings["data"]["name"] = "custom"  # A folder is named to be read. Shapes are drawn only where asked for.
    config = Config.check(settings)
    if config.init_from:
        adopt_architecture(config, [*set_by_experiment(hydra_config.runtime.choices.get("experiment")), *overridden])
    return Job(config, resuming=False)
