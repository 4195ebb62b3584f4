"""Reads agents' config files. One that is missing or broken counts as empty: the agent reports that itself."""

import json
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from turntap.wire.json_values import as_object
from turntap.wire.types import Json

_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])", re.DOTALL)


def read_file(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig") if path.is_file() else ""
    except (OSError, ValueError):
        return ""


def parse_settings(text: str) -> Json | None:
    """Return the object in JSON that may have comments and trailing commas, or None if there is none."""
    for pattern in (_COMMENT, _TRAILING_COMMA):
        text = pattern.sub(lambda found: found[1] or " ", text)
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def read_json_settings(paths: Iterable[Path]) -> Json:
    """Return the settings of several files, in which a later one outranks an earlier one."""
    return merge(*(parse_settings(read_file(path)) or {} for path in paths))


def read_toml_settings(path: Path) -> Json:
    try:
        return tomllib.loads(read_file(path))
    except (ValueError, RecursionError):
        return {}


def merge(*layers: Json) -> Json:
    """Merge objects at every depth. A later one outranks an earlier one."""
    merged: Json = {}
    for layer in layers:
        for key, value in layer.items():
            merged[key] = merge(as_object(merged.get(key)), value) if isinstance(value, dict) else value
    return merged


def setting(settings: Json, *keys: str) -> Any:
    """Return the value at a path of keys, or None."""
    value: Any = settings
    for key in keys:
        value = as_object(value).get(key)
    return value


def text_setting(settings: Json, *keys: str) -> str | None:
    value = setting(settings, *keys)
    return value if isinstance(value, str) and value else None


def without_nulls(settings: Json) -> Json:
    return {key: value for key, value in settings.items() if value is not None}
