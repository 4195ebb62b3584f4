"""The user's own tools, behind an object with `tools`, `simulate(call)` and, if it has effects, `state`."""

import copy
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import orjson

from turntap.classify.turn.validation import CallError, check_calls, schemas_of
from turntap.errors import InputError
from turntap.text import one_line
from turntap.wire.tools import read_tools
from turntap.wire.types import ToolCall


class ProviderResult(NamedTuple):
    value: Any = None
    error: str | None = None


def guarded(work: Callable[[], Any]) -> ProviderResult:
    """The user's code neither ends the program nor writes among its data."""
    try:
        with redirect_stdout(sys.stderr):
            return ProviderResult(work())
    except (Exception, SystemExit) as error:
        return ProviderResult(error=one_line(f"{type(error).__name__}: {error}".removesuffix(": ")))


class Provider:
    """`source` is a class or function that makes a fresh one, or an instance to be copied."""

    def __init__(self, name: str, source: Any) -> None:
        self.name = name
        self._source = source
        made = self._make()
        simulate = getattr(made, "simulate", None)
        if not callable(simulate) or inspect.iscoroutinefunction(simulate):
            raise InputError(f"The provider {name} has no plain method simulate(call). Give it one.")
        listed = _read(made, "tools")
        self.schemas = schemas_of(read_tools(listed.value))
        if not self.schemas:
            why = f" ({listed.error})" if listed.error else ""
            raise InputError(f"The provider {name} has no tools{why}. List their definitions in its `tools`.")

    def fresh(self) -> "ProviderInstance":
        return ProviderInstance(self, self._make())

    def _make(self) -> Any:
        source = self._source
        is_maker = isinstance(source, type) or (callable(source) and not hasattr(source, "simulate"))
        made = guarded(source if is_maker else lambda: copy.deepcopy(source))
        if made.error:
            raise InputError(
                f"Cannot make a fresh {self.name}: {made.error}. Name a class or function that takes no arguments."
            )
        return made.value


class ProviderInstance:
    """A provider's state, for the length of one case."""

    def __init__(self, provider: Provider, made: Any) -> None:
        self._provider = provider
        self._made = made

    def run(self, call: ToolCall) -> ProviderResult:
        """A call that the real catalogue does not allow never reaches `simulate`."""
        checked = replace(call)
        check_calls([checked], self._provider.schemas)
        if CallError.HALLUCINATED_TOOL in checked.errors:
            return ProviderResult(error="there is no such tool")
        if checked.errors:
            return ProviderResult(error=f"the arguments do not fit the tool: {', '.join(checked.errors)}")
        given = {"name": call.name, "arguments": copy.deepcopy(call.arguments)}
        return guarded(lambda: _as_data(self._made.simulate(given)))

    def state(self) -> Any:
        """A snapshot, or None."""
        found = _read(self._made, "state")
        if found.error:
            raise InputError(
                f"Cannot read the state of {self._provider.name}: {found.error}. Mend its `state`."
            )
        return found.value


def _read(made: Any, name: str) -> ProviderResult:
    """An attribute, or what the method of that name returns."""

    def read() -> Any:
        value = getattr(made, name, None)
        return _as_data(value() if callable(value) else value)

    return guarded(read)


def _as_data(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value, _simplified, orjson.OPT_NON_STR_KEYS))


def _simplified(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return getattr(value, "__dict__", None) or str(value)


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
