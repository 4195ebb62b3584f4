"""Loading and running a provider: the user's object with `tools`, `simulate(call)` and, if it has effects, `state`.

Only the provider that the command line or a matrix file names is imported, never one that a suite or a database names.
"""

import copy
import importlib.util
import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import orjson

from turntap.classify.catalogue import CallError
from turntap.classify.turn.validation import check_calls, schemas_by_name
from turntap.errors import InputError
from turntap.text import one_line
from turntap.wire.tools import read_tools
from turntap.wire.types import ToolCall


class ProviderResult(NamedTuple):
    """What the user's code returned, or else what it raised."""

    value: Any = None
    error: str | None = None


class Provider:
    """Makes instances of the user's provider. `source` is a class or function to call, or an instance to copy."""

    def __init__(self, name: str, source: Any) -> None:
        self.name = name
        self._source = source
        instance = self._instantiate()
        simulate = getattr(instance, "simulate", None)
        if not callable(simulate) or inspect.iscoroutinefunction(simulate):
            raise InputError(f"The provider {name} has no method simulate(call). Add one that is not async.")
        tools = _read_attribute(instance, "tools")
        self.schemas = schemas_by_name(read_tools(tools.value))
        if not self.schemas:
            why = f" ({tools.error})" if tools.error else ""
            raise InputError(f"The provider {name} has no tools{why}. List their definitions in its `tools`.")

    def new_instance(self) -> "ProviderInstance":
        return ProviderInstance(self, self._instantiate())

    def _instantiate(self) -> Any:
        source = self._source
        is_factory = isinstance(source, type) or (callable(source) and not hasattr(source, "simulate"))
        result = _run_user_code(source if is_factory else lambda: copy.deepcopy(source))
        if result.error:
            problem = f"Cannot make a fresh {self.name}: {result.error}."
            raise InputError(f"{problem} Name a class or function that takes no arguments.")
        return result.value


@dataclass
class ProviderInstance:
    """A fresh provider, which holds the state of one case."""

    provider: Provider
    user_object: Any

    def run(self, call: ToolCall) -> ProviderResult:
        """Simulate a call. One that the provider's own tools do not allow never reaches `simulate`."""
        checked = replace(call)
        check_calls([checked], self.provider.schemas)
        if CallError.HALLUCINATED_TOOL in checked.errors:
            return ProviderResult(error="there is no such tool")
        if checked.errors:
            return ProviderResult(error=f"the arguments do not fit the tool: {', '.join(checked.errors)}")
        given = {"name": call.name, "arguments": copy.deepcopy(call.arguments)}
        return _run_user_code(lambda: _as_json(self.user_object.simulate(given)))

    def state(self) -> Any:
        """Return a snapshot of the provider's `state`, or None if it has none."""
        state = _read_attribute(self.user_object, "state")
        if state.error:
            raise InputError(f"Cannot read the state of {self.provider.name}: {state.error}. Fix `state`.")
        return state.value


def load_provider(spec: str) -> Provider:
    """Import the provider named by `module:object` or `file.py:object`."""
    module, _, name = spec.rpartition(":")
    shown = one_line(spec)
    if not (module and name):
        raise InputError(f"--provider {shown} names no object. Give module:object or file.py:object.")
    result = _run_user_code(lambda: attrgetter(name)(_import(module)))
    if result.error:
        raise InputError(f"Cannot load {shown}. {result.error.rstrip('.')}. Check --provider and its code.")
    return Provider(one_line(name), result.value)


def _import(name: str) -> ModuleType:
    """Import a file or a module, with the path that Python would run it with added after our own."""
    file = Path(name).expanduser().resolve()
    spec = importlib.util.spec_from_file_location("turntap_provider", file) if name.endswith(".py") else None
    sys.path.append(str(file.parent if spec else Path.cwd()))
    if not (spec and spec.loader):
        return importlib.import_module(name)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # dataclasses look it up there
    spec.loader.exec_module(module)
    return module


def _run_user_code(function: Callable[[], Any]) -> ProviderResult:
    """Call the function so that it can neither end the program nor print among our data."""
    try:
        with redirect_stdout(sys.stderr):
            return ProviderResult(function())
    except (Exception, SystemExit) as error:
        return ProviderResult(error=one_line(f"{type(error).__name__}: {error}".removesuffix(": ")))


def _read_attribute(instance: Any, name: str) -> ProviderResult:
    """Read an attribute as JSON, or call it if it is a method."""

    def read() -> Any:
        value = getattr(instance, name, None)
        return _as_json(value() if callable(value) else value)

    return _run_user_code(read)


def _as_json(value: Any) -> Any:
    return orjson.loads(orjson.dumps(value, _encode_unknown_type, orjson.OPT_NON_STR_KEYS))


def _encode_unknown_type(value: Any) -> Any:
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    return getattr(value, "__dict__", None) or str(value)
