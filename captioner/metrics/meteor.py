"""The official METEOR 1.5 (Denkowski and Lavie 2014): the Java program that pycocoevalcap ships."""

import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from captioner.errors import CaptionerError
from captioner.metrics.ngrams import Floats, Tokens
from captioner.metrics.tokenizer import tokenize

# The program reads numbers and text by the system's locale unless told otherwise.
JAVA = ["java", "-Xmx2G", "-Dfile.encoding=UTF-8", "-Duser.language=en", "-Duser.country=US"]


def require_meteor() -> Path:
    """The program's file, or an error that says what to install. Call it before any long work."""
    package = find_spec("pycocoevalcap")
    folders = (package and package.submodule_search_locations) or []
    jar = next((jar for folder in folders for jar in Path(folder).glob("meteor/meteor-1.5.jar")), None)
    if jar is None:
        raise CaptionerError("METEOR needs pycocoevalcap: run `pip install pycocoevalcap`, the `meteor` extra.")
    # macOS has a `java` that only says that Java is missing.
    if not shutil.which("java") or subprocess.run([*JAVA, "-version"], capture_output=True).returncode:
        raise CaptionerError("METEOR needs Java: install a Java runtime and put `java` on the PATH.")
    return jar


class Meteor:
    """A running METEOR program. Close it after use."""

    def __init__(self) -> None:
        jar = require_meteor()
        # By itself, the program cannot find its paraphrase table under a path that holds a space.
        options = ["-stdio", "-l", "en", "-norm", "-a", "data/paraphrase-en.gz"]
        command, pipe = [*JAVA, "-jar", jar.name, "-", "-", *options], subprocess.PIPE
        self._process = subprocess.Popen(command, cwd=jar.parent, stdin=pipe, stdout=pipe, encoding="utf-8")

    def statistics(self, captions: Sequence[str], references: Sequence[Sequence[str]]) -> Floats:
        """(images, 23) counts that add up over a corpus."""
        groups = ([*group, caption] for caption, group in zip(captions, references, strict=True))
        rows = np.array([self._ask("SCORE", list(map(tokenize, group)), answers=1)[0] for group in groups])
        # Columns: both lengths first; chunks and both numbers of matched words last. In METEOR's own sums, a caption
        # that matches whole and in one piece adds no chunk.
        rows[(rows[:, :2] == rows[:, -2:]).all(axis=1) & (rows[:, -3] == 1), -3] = 0
        return rows

    def scores(self, statistics: Floats) -> Floats:
        """A score from 0 to 1 for each row of statistics."""
        fields = [[f"{value:.0f}" for value in row] for row in statistics]
        return np.ravel(self._ask("EVAL", fields, answers=len(fields) + 1))[:-1]  # The last is that of their sum.

    def close(self) -> None:
        self._process.kill()
        with suppress(OSError):
            self._process.communicate()

    def _ask(self, request: str, fields: Sequence[Tokens], answers: int) -> list[list[float]]:
        assert self._process.stdin and self._process.stdout
        with suppress(OSError):  # A program that has stopped gives no answer, which is reported below.
            line = " ||| ".join([request, *(" ".join(field).replace("|||", "") for field in fields)])
            self._process.stdin.write(line + "\n")
            self._process.stdin.flush()
        lines = [self._process.stdout.readline() for _ in range(answers)]
        if not all(lines):
            raise CaptionerError("METEOR's Java program stopped early. Its own message, above, says why.")
        return [[float(value) for value in line.split()] for line in lines]
