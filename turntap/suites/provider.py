"""The user's own tools, behind an object with `tools`, `simulate(call)` and, if it has effects, `state`."""

import copy
import inspect
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from turntap.classify.turn.validation import CallError, check_calls, schemas_of
from turntap.errors import InputError
from turntap.text import one_line
from turntap.wire.neutral import ToolCall
from turntap.wire.tools import read_tools


class Ran(NamedTuple):
    value: Any = None
    error: str | None = None


def guarded(work: Callable[[], Any]) -> Ran:
    """The user's code neither ends the program nor writes among its data."""
    try:
        with redirect_stdout(sys.stderr):
            return Ran(work())
    except (Exception, SystemExit) as error:
        return Ran(error=one_line(f"{type(error).__name__}: {error}".removesuffix(": ")))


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

    def fresh(self) -> "World":
        return World(self, self._make())

    def _make(self) -> Any:
        source = self._source
        is_maker = isinstance(source, type) or (callable(source) and not hasattr(source, "simulate"))
        made = guarded(source if is_maker else lambda: copy.deepcopy(source))
        if made.error:
            raise InputError(
                f"Cannot make a fresh {self.name}: {made.error}. Name a class or function that takes no arguments."
            )
        return made.value


class World:
    """A provider's state, for the length of one case."""

    def __init__(self, provider: Provider, made: Any) -> None:
        self._provider = provider
        self._made = made

    def run(self, call: ToolCall) -> Ran:
        """A call that the real catalogue does not allow never reaches `simulate`."""
        checked = replace(call)
        check_calls([checked], self._provider.schemas)
        if CallError.HALLUCINATED_TOOL in checked.errors:
            return Ran(error="there is no such tool")
        if checked.errors:
            return Ran(error=f"the arguments do not fit the tool: {', '.join(checked.errors)}")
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


def _read(made: Any, name: str) -> Ran:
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
