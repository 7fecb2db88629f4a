"""The command line: one module a command, imported only when that command runs.

A command module has `main(argv) -> int` and imports its heavy libraries after parsing, so `--help` is instant.
"""

import argparse
import errno
import importlib
import sys
import warnings
from collections.abc import Sequence

from captioner import __version__
from captioner.cli.memory import collect_seldom, reuse_freed_memory
from captioner.cli.messages import show_messages
from captioner.cli.streams import plain_streams
from captioner.errors import CaptionerError

COMMANDS = {
    "train": "train a model from Hydra overrides",
    "caption": "caption pictures and folders",
    "merge": "put a report's corrections into the captions",
    "serve": "caption pictures over HTTP, and on a page in the browser",
    "evaluate": "caption a data set with a model and score it",
    "score": "score files of captions against references",
    "inspect": "report what a data set holds, before training",
    "export": "write a model as one ONNX file, which runs without torch",
    "download": "download COCO",
    "compare": "set several runs side by side",
    "gradients": "plot how gradients decay back through time",
}
RUN_A_MODEL = ("train", "caption", "serve", "evaluate", "export", "gradients")
OPEN_PICTURES = (*RUN_A_MODEL, "inspect", "merge")


def trust_own_picture_checks() -> None:
    """Pillow's limit is below a phone's photo, and it warns of odd metadata that the loader does without."""
    from PIL import Image

    from captioner.pictures import MAX_PIXELS

    Image.MAX_IMAGE_PIXELS = MAX_PIXELS
    warnings.filterwarnings("ignore", module=r"PIL\.")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, turning what a user can mend into one line on standard error."""
    with plain_streams():
        return run(sys.argv[1:] if argv is None else argv)


def run(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="captioner",
        usage="%(prog)s COMMAND [--help] ...",
        description="commands:\n" + "\n".join(f"  {name:<11}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"captioner {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help=argparse.SUPPRESS)
    command = parser.parse_args(argv[:1] or ["--help"]).command

    collect_seldom()
    if command in RUN_A_MODEL:
        reuse_freed_memory(in_all_threads=command == "serve")
    if command in OPEN_PICTURES:
        trust_own_picture_checks()
    log = show_messages(command)
    try:
        status = importlib.import_module(f"captioner.cli.{command}").main(list(argv[1:]))
        sys.stdout.flush()
        return status
    except BrokenPipeError:
        return 141
    except KeyboardInterrupt:
        log.error("Interrupted.")
        return 130
    except CaptionerError as error:
        log.error("error: %s", error)
    except RecursionError:
        log.error("error: an input is nested too deeply to be read")
    except OSError as error:
        if error.errno == errno.EBADF:
            log.error("error: standard output is closed, so the results have nowhere to go")
        else:
            log.error("error: %s", f"{error.filename}: {error.strerror}" if error.filename else error)
    return 1
