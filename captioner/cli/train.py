"""`captioner train`: Hydra composes the config, and the rest of the package never sees Hydra."""

import argparse
import os
import re
import shlex
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from captioner.errors import CaptionerError

PACKAGE = Path(__file__).resolve().parents[1]
CONF = PACKAGE / "conf" if (PACKAGE / "conf").is_dir() else PACKAGE.parent / "conf"  # In a wheel, or in a checkout.
TEXT_KEYS = re.compile(r"\+*(output_dir|resume|init_from|encoder\.file|data\.(root|annotations|images|\w+_column))")


def main(argv: list[str]) -> int:
    sweep = not {"-m", "--multirun"}.isdisjoint(argv)
    with (
        mock.patch.object(sys, "argv", ["captioner train", *(quote_text(argument, sweep) for argument in argv)]),
        mock.patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # Hydra then raises, and prints no traceback of its own.
        # Python 3.14's argparse rejects the lazy help text of one of Hydra's flags.
        mock.patch.object(argparse.ArgumentParser, "_check_help", lambda *_: None, create=True),
    ):
        try:
            hydra.main(config_path=str(CONF), config_name="config", version_base="1.3")(run_job)()
        except MissingMandatoryValue as error:
            raise CaptionerError(f"{error.full_key}: a value is needed, such as {error.full_key}=...") from error
        except (HydraException, OmegaConfBaseException) as error:
            raise CaptionerError(describe(error)) from error
    return 0


def quote_text(argument: str, sweep: bool) -> str:
    """Keep a path whole: Hydra's grammar rejects brackets and accents, and reads 2024_01 as a number."""
    key, _, value = argument.partition("=")
    already_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    if not TEXT_KEYS.fullmatch(key) or value in ("", "null") or already_quoted:
        return argument
    several = sweep and key != "output_dir" and not os.path.lexists(Path(value).expanduser())
    parts = value.split(",") if several else [value]
    return f"{key}={','.join(QuotedString(part, Quote.single).with_quotes() for part in parts)}"


def describe(error: Exception) -> str:
    message = str(error).partition("Config search path")[0].partition("See https")[0]
    if unknown := re.search(r"Could not override '([^']+)'", message):
        return f"{unknown[1]}: there is no such setting; `captioner train --help` lists them"
    return " ".join(message.split())


def run_job(composed: DictConfig) -> None:
    from captioner.training.config import Config
    from captioner.training.overrides import adopt_architecture, resumed_config

    job = HydraConfig.get()
    settings: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    overridden = [override.partition("=")[0].lstrip("+~") for override in job.overrides.task]
    if job.mode == RunMode.MULTIRUN:
        settings["output_dir"] = Path(settings["output_dir"], job.sweep.subdir)
    if resume := settings.pop("resume"):
        config = resumed_config(Path(resume).expanduser(), settings, [key for key in overridden if key != "resume"])
    else:
        config = Config.check(settings)
        if config.init_from:
            adopt_architecture(config, overridden)

    from captioner.training.run import train
    from captioner.training.run_folder import best_row

    best = best_row(train(config, resuming=bool(resume)))
    if os.environ.get("RANK", "0") != "0":
        return
    here = Path.cwd()
    run = shlex.quote(
        str(config.output_dir.relative_to(here) if here in config.output_dir.parents else config.output_dir)
    )
    scores = "  ".join(
        f"{name} {best[name]:.1f}" for name in ("BLEU-1", "BLEU-4", "ROUGE-L", "CIDEr-D") if name in best
    )
    print(f"Best on validation, at epoch {best['epoch']}: {scores}")
    print(f"Next:\n  captioner evaluate --model {run}\n  captioner caption --model {run} PHOTO_OR_FOLDER")
    if config.data.name == "shapes":
        print("This model knows only shapes. For real photos, train on COCO (--small gets 5,000 photos, 1 GB):")
        print("  captioner download coco --small\n  captioner train data=coco")
