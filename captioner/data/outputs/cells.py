"""Reversible escapes that keep any file name or caption inside its cell, as text."""

import re

# Controls, line breaks, a file name's undecodable bytes, and a backslash that would itself read as an escape.
_CODE = r"u(00[01][0-9a-f]|005c|0085|202[89]|d[89a-f][0-9a-f]{2})"
_UNSAFE = re.compile(rf"[\x00-\x1f\x85\u2028\u2029\ud800-\udfff]|\\(?={_CODE})")
_FORMULA = r"(?=['\s]*[-=+@])"


def escape(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def unescape(text: str) -> str:
    return re.sub(rf"\\{_CODE}", lambda match: chr(int(match[1], 16)), text)


def guard(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return re.sub(f"^{_FORMULA}", "'", cell)


def unguard(cell: str) -> str:
    return re.sub(f"^'{_FORMULA}", "", cell)
