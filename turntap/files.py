"""Reads the text, TOML and JSON files that users write, with a clear error for each mistake."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from turntap.errors import InputError

_NOT_SPACE = re.compile(r"\S")
_TOML_SLIPS = {  # by a pattern of the line that could not be read
    "\u00a0": "That line has a no-break space. Type a plain one.",
    "[\u2018\u2019\u201c\u201d]": "That line has curly quotes. Type straight ones.",
    r"^```": "Remove the ``` lines.",
    r"= *(True|False) *$": "Write true or false in lower case.",
    r"^[\w -]+= *(?!true|false)[A-Za-z]": "Put text in quotes.",
}


def read_text(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. {_toml_remedy(text, str(error))}") from None


def _toml_remedy(text: str, error: str) -> str:
    found = re.search(r"at line (\d+)", error)
    line = text.split("\n")[int(found[1]) - 1] if found else text.rstrip().rpartition("\n")[2]
    return next(
        (remedy for slip, remedy in _TOML_SLIPS.items() if re.search(slip, line)), "Correct that line."
    )


def read_json_values(path: Path) -> list[Any]:
    """Return the values in a file of JSON or JSON Lines."""
    text, decoder = read_text(path), json.JSONDecoder()
    values, position = [], 0
    try:
        while found := _NOT_SPACE.search(text, position):
            value, position = decoder.raw_decode(text, found.start())
            values.append(value)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}, is not valid JSON: {error.msg}. Correct that line."
        ) from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to read. Check that it is the right file.") from None
    return values
