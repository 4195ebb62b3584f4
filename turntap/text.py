"""Formats text for people, and makes a user's or a model's text safe and short enough to show."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import orjson

# C0 and C1 controls, bidirectional overrides, and surrogates that no encoding can write.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])")


def printable(text: str) -> str:
    """Escape the control characters that a terminal would obey. Tabs and line feeds stay."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 200) -> str:
    """Return printable text on a single line of at most `width` characters."""
    line = printable(" ".join(text[: width * 4].split()))
    return line if len(line) <= width and len(text) <= width * 4 else line[: width - 1] + "…"


def counted(number: int, noun: str) -> str:
    """Return a number with its noun: `1 turn`, `1,200 turns`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def json_text(value: object, *, indent: bool = False) -> str:
    """Return JSON that is safe to print: it reads back the same, and holds no control characters."""
    encoded = orjson.dumps(value, option=orjson.OPT_INDENT_2 if indent else 0).decode()
    if encoded.isascii() and "\x7f" not in encoded:  # orjson has escaped the other controls
        return encoded
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", encoded)


def spreadsheet_text(text: str) -> str:
    """Return a cell that no spreadsheet takes for a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def markdown_text(text: str, width: int = 200) -> str:
    """Return one line that Markdown shows as it is, also in a table."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", one_line(text, width))


def duration(seconds: float) -> str:
    """Return a time in its handiest unit: `55 ms`, `1.5 s`, `3.0 min`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    return f"{seconds:.1f} s" if seconds < 120 else f"{seconds / 60:.1f} min"


def format_counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {one_line(name)}" for name, count in counts.items())


def name_runs(names: Iterable[str]) -> str:
    """Return `run a` or `runs a, b`, for a message."""
    runs = sorted(set(names))
    return f"{'runs' if len(runs) > 1 else 'run'} {one_line(', '.join(runs), 200)}"
