"""Defaults and checks for the arguments of the API, where the command line leaves them to its parser."""

import logging
import os
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.store.runs import Selection
    from turntap.store.scope import Scope
    from turntap.store.store import Store
    from turntap.suites.provider import Provider

File = str | os.PathLike[str]
Time = str | float | date | timedelta

warn = logging.getLogger("turntap").warning


def database_path(db: File | None) -> Path:
    return as_path(db or os.environ.get("TURNTAP_DB") or "turntap.db").absolute()


def config_path(config: File | None) -> Path | None:
    return optional_path(config or os.environ.get("TURNTAP_CONFIG"))


def optional_path(file: File | None) -> Path | None:
    return as_path(file) if file else None


def as_path(file: object) -> Path:
    if not isinstance(file, str | os.PathLike):
        raise InputError(f"This {type(file).__name__} is no file's name. Give a string or a Path.")
    return Path(file)


def select_runs(store: "Store", *runs: object, scope: "Scope | None" = None) -> list["Selection"]:
    """Return what each RUN or RUN:ARM names, within the scope."""
    from turntap.store.scope import Scope

    for run in runs:
        if not isinstance(run, str):
            advice = "Give each name as a string of its own, such as a result's `run`."
            raise InputError(f"This {type(run).__name__} is no run's name. {advice}")
    return store.select_all(list(map(str, runs)), scope or Scope())


def read_scope(since: object, until: object, episode: object, last: object) -> "Scope":
    from turntap.store.scope import Scope

    if not isinstance(last, bool):
        raise InputError(f"last is {last!r}. Give True for the newest episode, or False.")
    return Scope.parse(_time_text(since), _time_text(until), as_list("episode", episode), last, dashes="")


def _time_text(value: object) -> str | None:
    """Return a time as a user would type it. That is also how a date, a datetime and a Unix time print."""
    if isinstance(value, timedelta):
        return f"{value.total_seconds():f}s"
    return None if value is None else str(value)


def load_tools(provider: object) -> "Provider | None":
    """Return the provider that a string names, as for --provider, or one made of a class, a function or an object."""
    from turntap.suites.provider import Provider, load_provider

    if provider is None:
        return None
    if isinstance(provider, str):
        return load_provider(provider)
    return Provider(getattr(provider, "__name__", type(provider).__name__), provider)


def as_list(name: str, values: object) -> list[str]:
    """Return the values of a flag that may be repeated. A string is one value."""
    if values is None:
        return []
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    if not all(isinstance(item, str) for item in items):
        raise InputError(f"{name} is {values!r}. Give a string, or a list of strings.")
    return list(map(str, items))


def check_strings(**values: object) -> None:
    """Raise InputError unless each value is None or a string."""
    for name, value in values.items():
        if not isinstance(value, str | None):
            raise InputError(f"{name} cannot be of type {type(value).__name__}. Give a string.")


def check_timeout(seconds: object) -> None:
    """Raise InputError unless the value is None, or a number above 0."""
    if not isinstance(seconds, int | float | None):
        raise InputError(f"timeout is {seconds!r}. Give a number of seconds, or None.")
    if seconds is not None and not seconds > 0:
        raise InputError(f"A timeout of {seconds} s would end every turn. Give more than 0, or None.")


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
