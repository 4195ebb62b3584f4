"""Watches a reply's native calls as they stream: says from which event to hold, and then what to correct."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import orjson

from turntap.channels.repair.reply_arguments import ArgumentScanner
from turntap.classify.live_repairs import LiveRepair
from turntap.classify.turn.corrections import (
    correct_calls,
    correct_name,
    find_called_tool,
    may_correct_string,
)
from turntap.wire.apis.editors.base import FieldChange, ReplyEdit
from turntap.wire.apis.editors.held import FieldKind, HeldEvent, HeldEvents, ReplyField
from turntap.wire.body_paths import value_at
from turntap.wire.json_values import make_writable
from turntap.wire.tools import read_call
from turntap.wire.types import Tool


@dataclass(slots=True)
class _WatchedCall:
    tools: Sequence[Tool]  # those that its name may mean
    name: str = ""
    tool: Tool | None = None
    pieces: list[str] = field(default_factory=list)  # of its arguments, as JSON text
    is_given_whole: bool = False  # they came in one field, and not in deltas
    scanner: ArgumentScanner = field(default_factory=ArgumentScanner)


class NativeCallWatcher:
    """Follows the name and the arguments of each call."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._calls: dict[int, _WatchedCall] = {}
        self._doubts: dict[tuple[FieldKind, int], int] = {}  # the first event to hold for each, oldest first

    @property
    def first_held(self) -> int | None:
        """The position of the first event that may need correcting."""
        return next(iter(self._doubts.values()), None)

    def add(self, given: ReplyField, event: HeldEvent, position: int) -> None:
        if (call := self._calls.get(given.number)) is None:
            in_namespace = [
                tool for tool in self._tools if given.namespace and tool.namespace == given.namespace
            ]
            call = self._calls[given.number] = _WatchedCall(in_namespace or self._tools)
        if given.kind is not FieldKind.NAME:
            self._add_arguments(call, given, event, position)
        elif given.value and not (given.whole and call.name):
            call.name += given.value
            call.tool = find_called_tool(call.name, call.tools)
            may_go_on = not (given.whole or call.tool)  # a name may come in pieces
            if may_go_on or correct_name(call.name, call.tools):
                self._doubts.setdefault((FieldKind.NAME, given.number), position)
            else:
                self._doubts.pop((FieldKind.NAME, given.number), None)

    def _add_arguments(self, call: _WatchedCall, given: ReplyField, event: HeldEvent, position: int) -> None:
        if call.tool is None:  # the name is whole, and means no tool
            self._doubts.pop((FieldKind.NAME, given.number), None)
            return
        if given.whole and call.pieces:
            return
        if call.is_given_whole:  # deltas follow, and they count
            call.pieces, call.scanner = [], ArgumentScanner()
        call.is_given_whole = given.whole
        text = given.value
        if given.kind is FieldKind.ARGUMENTS_OBJECT:
            text = orjson.dumps(make_writable(value_at(event.payload, given.path))).decode()
        call.pieces.append(text)
        key, was_closed = (FieldKind.ARGUMENTS, given.number), call.scanner.is_closed
        for path in call.scanner.feed(text):
            if key not in self._doubts and may_correct_string(call.tool.parameters, path):
                self._doubts[key] = position
        if call.scanner.is_closed and not was_closed and key in self._doubts and not _correct_arguments(call):
            del self._doubts[key]

    def correct(self, held: HeldEvents, edit: ReplyEdit) -> list[LiveRepair]:
        """Add to `edit` each correction that the held events can still carry, and return their codes."""
        unsent: dict[tuple[FieldKind, int], int] = {}  # in characters
        for event in held:
            for each in event.reading.fields:
                unsent[each[:2]] = unsent.get(each[:2], 0) + (0 if each.whole else len(each.value))
        repairs = set()
        for kind, number in self._doubts:
            call = self._calls[number]
            if kind is FieldKind.NAME:
                if change := _correct_name(call, unsent.get((kind, number)) or len(call.name)):
                    edit.changes[kind, number] = change
                    repairs.add(LiveRepair.NAME_CORRECTED)
            elif raw := _correct_arguments(call):
                old = "".join(call.pieces)
                if change := _change(old, raw, len(old) if call.is_given_whole else unsent[kind, number]):
                    edit.changes[kind, number] = edit.changes[FieldKind.ARGUMENTS_OBJECT, number] = change
                    repairs.add(LiveRepair.ARGUMENT_CORRECTED)
        return [repair for repair in LiveRepair if repair in repairs]


def _correct_name(call: _WatchedCall, unsent: int) -> FieldChange | None:
    if not (call.tool and correct_name(call.name, call.tools)):
        return None
    change = _change(call.name, call.tool.name, unsent)
    return change and replace(change, namespace=call.tool.namespace)


def _correct_arguments(call: _WatchedCall) -> str | None:
    (corrected,), repairs = correct_calls([read_call(call.name, "".join(call.pieces))], call.tools)
    return corrected.raw if LiveRepair.ARGUMENT_CORRECTED in repairs else None


def _change(old: str, new: str, unsent: int) -> FieldChange | None:
    """Return None if the new value differs in what the client has already got."""
    sent = old[: len(old) - unsent]
    return FieldChange(new, new[len(sent) :]) if new.startswith(sent) else None
