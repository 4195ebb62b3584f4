"""Importing the provider that the command line names. Nothing in a suite or a database is ever imported."""

import importlib
import importlib.util
import sys
from operator import attrgetter
from pathlib import Path
from types import ModuleType

from turntap.errors import InputError
from turntap.suites.provider import Provider, guarded
from turntap.text import one_line


def load_provider(spec: str) -> Provider:
    """`module:object` or `file.py:object`."""
    where, _, name = spec.rpartition(":")
    if not (where and name):
        raise InputError(
            f"--provider {one_line(spec)} names no object. Give module:object or file.py:object."
        )
    found = guarded(lambda: attrgetter(name)(_import(where)))
    if found.error:
        raise InputError(
            f"Cannot load {one_line(spec)}. {found.error.rstrip('.')}. Check --provider and its code."
        )
    return Provider(one_line(name), found.value)


def _import(where: str) -> ModuleType:
    """With the path that `python file.py` or `python -m module` would have, but behind our own."""
    file = Path(where).expanduser().resolve()
    spec = importlib.util.spec_from_file_location("turntap_provider", file) if where.endswith(".py") else None
    sys.path.append(str(file.parent if spec else Path.cwd()))
    if not (spec and spec.loader):
        return importlib.import_module(where)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # dataclasses look it up there
    spec.loader.exec_module(module)
    return module
