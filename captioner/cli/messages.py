"""Showing the package's messages on a terminal, with settings spelt as the running command takes them."""

import logging
import sys
from collections.abc import Callable

from captioner.errors import CaptionerError, Setting

FLAGS = {"data.root": "data-root"}  # The settings whose flag does not follow the rule in `as_flag`.


def as_flag(setting: Setting) -> str:
    """`data.caption_column` is `--caption-column`, and `encoder.file` is `--encoder-file`."""
    name = FLAGS.get(setting.name) or setting.name.removeprefix("data.").replace(".", "-").replace("_", "-")
    return f"--{name}" if setting.value is None or setting.value is True else f"--{name} {setting.value}"


def as_key(setting: Setting) -> str:
    """As an override of `captioner train`."""
    return setting.name if setting.value is None else f"{setting.name}={setting.value}"


class Messages(logging.Formatter):
    """Spells the settings and errors among a log message's arguments."""

    def __init__(self, spell_setting: Callable[[Setting], str]) -> None:
        super().__init__()
        self.spell_setting = spell_setting

    def format(self, record: logging.LogRecord) -> str:
        arguments = tuple(
            CaptionerError(part).spell(self.spell_setting) if isinstance(part, Setting | CaptionerError) else part
            for part in record.args or ()
        )
        return str(record.msg) % arguments if arguments else str(record.msg)


def show_messages(command: str) -> logging.Logger:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(Messages(as_key if command == "train" else as_flag))
    log = logging.getLogger("captioner")
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    return log
