"""Defaults and checks for the arguments of the API, where the command line leaves them to its parser."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.suites.provider import Provider

File = str | os.PathLike[str]

warn = logging.getLogger("turntap").warning


def database_path(db: File | None) -> Path:
    return Path(db or os.environ.get("TURNTAP_DB") or "turntap.db").absolute()


def config_path(config: File | None) -> Path | None:
    return optional_path(config or os.environ.get("TURNTAP_CONFIG"))


def optional_path(file: File | None) -> Path | None:
    return Path(file) if file else None


def load_tools(provider: object) -> "Provider | None":
    """Return the provider that a string names, as for --provider, or one made of a class, a function or an object."""
    from turntap.suites.provider import Provider, load_provider

    if provider is None:
        return None
    if isinstance(provider, str):
        return load_provider(provider)
    return Provider(getattr(provider, "__name__", type(provider).__name__), provider)


def as_list(values: str | Sequence[str] | None) -> list[str]:
    """Return the values of a flag that may be repeated. A string is one value."""
    return [values] if isinstance(values, str) else list(values or ())


def check_count(name: str, value: object, low: int, high: int | None = None) -> None:
    """Raise InputError unless the value is None, or a whole number from `low` to `high`."""
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= (high or value):
        allowed = f"from {low} to {high}" if high else f"of {low} or more"
        raise InputError(f"{name} is {value!r}. Give a whole number {allowed}.")


def check_choice(name: str, value: object, choices: Iterable[str]) -> None:
    """Raise InputError unless the value is None, or one of the choices."""
    allowed = list(choices)
    if value is not None and value not in allowed:
        raise InputError(f"{name} is {value!r}. Give one of: {', '.join(allowed)}.")
