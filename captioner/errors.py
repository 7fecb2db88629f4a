"""The error that users are meant to see."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


@dataclass(frozen=True)
class Setting:
    """A setting that a message names. Each interface spells it in its own way: as a flag, a key or an argument."""

    name: str  # Its key in the training config if it has one, such as `data.images`. Otherwise its name in Python.
    value: object = None  # A value to suggest, or a placeholder such as FILE. None names the setting alone.

    def __str__(self) -> str:
        """As an argument of the Python API."""
        name = self.name.replace(".", "_")
        return name if self.value is None else f"{name}={self.value}"


class CaptionerError(Exception):
    """Bad input or a missing prerequisite. The message is one line that names the cause and says what to do.

    It is given in parts, which are joined without spaces: texts, settings and other errors.
    """

    def spell(self, spell_setting: Callable[[Setting], str]) -> str:
        def spell_part(part: object) -> str:
            if isinstance(part, CaptionerError):
                return part.spell(spell_setting)
            return spell_setting(part) if isinstance(part, Setting) else str(part)

        return "".join(map(spell_part, self.args))

    def __str__(self) -> str:
        return self.spell(str)


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional extra's packages."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise CaptionerError(f'this needs {error.name}; in captioner\'s folder: pip install -e ".[{extra}]"') from error


def describe_invalid(error: "ValidationError", prefix: str = "") -> str:
    """The first bad setting, by its dotted name."""
    first = error.errors()[0]
    key = prefix + ".".join(map(str, first["loc"]))
    if first["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return f"{key}: there is no such setting"
    if first["type"].startswith("missing"):
        return f"{key}: a value is needed"
    return f"{key}: {first['msg'].replace('Input should', 'should')}, not {first['input']!r:.80}"
