"""Reads the text, TOML and JSON files that users write, with a clear error for each mistake."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from turntap.errors import InputError

_NOT_SPACE = re.compile(r"\S")


def read_text(path: Path) -> str:
    try:
        return path.expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}. Correct that line.") from None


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
