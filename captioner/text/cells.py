"""Reversible escapes that keep any file name or caption inside its cell, as text."""

import re

# Controls, line breaks, a file name's undecodable bytes, a backslash that would itself read as an escape,
# and the spaces and quotes around a cell, which reading takes off.
_CODE = r"u(00[01][0-9a-f]|002[02]|005c|007f|00[89][0-9a-f]|202[89]|d[89a-f][0-9a-f]{2})"
UNSAFE = re.compile(rf'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]|\\(?={_CODE})|^ | $|^"(?=.*"$)')
FORMULA = r"(?=['\s]*[-=+@])"


def escape(text: str) -> str:
    return UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def unescape(text: str) -> str:
    return re.sub(rf"\\{_CODE}", lambda match: chr(int(match[1], 16)), text.strip(" "))


def unquote(cell: str) -> str:
    """A spreadsheet quotes the cells of tab-separated text too."""
    match = re.fullmatch(r'\s*"((?:[^"]|"")*+)"\s*', cell)
    return match[1].replace('""', '"') if match else cell


def guard(cell: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return re.sub(f"^{FORMULA}", "'", cell)


def unguard(cell: str) -> str:
    return re.sub(f"^'{FORMULA}", "", cell)
