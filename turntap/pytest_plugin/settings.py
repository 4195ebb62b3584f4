"""Reads one test's settings from its markers, pytest's options and the ini file."""

import hashlib
import inspect
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from turntap.api import record
from turntap.api.arguments import as_list
from turntap.errors import InputError
from turntap.wire.ignored_fields import IgnoredFields

FOLDER = "recordings"

_CHOSEN_BY_THE_FIXTURE = ("run", "db", "host", "port", "token", "no_token", "allow_host")
_MAX_NAME = 100


@dataclass(frozen=True, kw_only=True)
class FixtureSettings:
    """Where a test's recording is, how it is made, and how requests are matched with it."""

    file: Path
    mode: str  # the value of --turntap-record
    ignored_fields: IgnoredFields
    ignored_routes: frozenset[str]
    record_arguments: dict[str, Any]


def read_settings(item: pytest.Item) -> FixtureSettings:
    """Return the settings. The nearest marker wins, the lists of `ignore` add up, and the command line beats all."""
    config = item.config
    arguments: dict[str, Any] = {"upstream": config.getini("turntap_upstream") or None}
    ignore = [name.rstrip(",") for name in config.getini("turntap_ignore")]
    for marker in reversed(list(item.iter_markers("turntap"))):
        if len(marker.args) > 1:
            raise InputError("The marker turntap takes one upstream. Give the other settings by name.")
        arguments |= dict(zip(["upstream"], marker.args, strict=False)) | dict(marker.kwargs)
        ignore += as_list("ignore", arguments.pop("ignore", ()))
    known = [name for name in inspect.signature(record).parameters if name not in _CHOSEN_BY_THE_FIXTURE]
    if unknown := next((name for name in arguments if name not in known), None):
        raise InputError(
            f"The marker turntap has no setting {unknown}. Use one of: ignore, {', '.join(known)}."
        )
    arguments["upstream"] = config.getoption("turntap_upstream") or arguments["upstream"]
    root_config = config.rootpath / "turntap.toml"  # a test may have changed the working folder
    if "TURNTAP_CONFIG" not in os.environ and root_config.exists():
        arguments.setdefault("config", root_config)
    names = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    return FixtureSettings(
        file=item.path.parent / FOLDER / item.path.stem / file_name(".".join([*names, item.name])),
        mode=config.getoption("turntap_record"),
        ignored_fields=IgnoredFields(name for name in ignore if not name.startswith("/")),
        ignored_routes=frozenset(name for name in ignore if name.startswith("/")),
        record_arguments=arguments,
    )


def file_name(test: str) -> str:
    """Return a name that is legal on any system, and that differs for each set of parameters."""
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", test).strip("-.")[:_MAX_NAME]
    if name != test:  # true of every parametrised test
        name += "-" + hashlib.sha256(test.encode(errors="surrogatepass")).hexdigest()[:8]
    return f"{name}.jsonl"
