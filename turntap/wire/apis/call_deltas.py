"""Deciding which call a streamed piece of `tool_calls` belongs to.

The index should say, but servers leave it out, give every call index 0, or count it up within one call. Ids
and names may be absent, repeated on every piece, or new on every piece.
"""

from typing import Any

from turntap.wire.apis.draft import CallDraft, Draft
from turntap.wire.json_values import UnreadableError, as_count, as_object, as_text, parse_json
from turntap.wire.types import Json

_MAX_FALSE_ENDS = 64  # each costs a parse of the arguments so far, so they are bounded to stay linear


class CallDeltas:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._by_index: dict[int | None, CallDraft] = {}
        self._by_id: dict[str, CallDraft] = {}
        self._named_again: CallDraft | None = None  # the last piece gave this call's name and nothing else
        self._false_ends = 0

    def add(self, delta: Json) -> None:
        function = as_object(delta.get("function")) or delta
        name, arguments = as_text(function.get("name")), function.get("arguments")
        call_id = as_text(delta.get("id") or function.get("id"))
        index = as_count(delta.get("index"))
        call = self._by_index.get(index)
        if call is not None and not name and not call_id and self._named_again is None:
            call.add(arguments)
            return
        if not (name or call_id or arguments):
            return
        call = self._continued(index, call_id, name)
        if call is not None and call is self._named_again:
            name = name or call.name
        if call is not None and name and call.name:
            if call_id and call_id == call.id and self._is_resent(call, arguments):
                return
            if self._is_another(call, call_id, name, arguments):
                call = None
        self._named_again = call if call and name == call.name and not arguments else None
        call = call or self._draft.begin_call(name, call_id)
        call.id = call.id or call_id
        if name and not (call.name and call.pieces):  # a name may come in pieces too, before any argument
            call.name = name if name.startswith(call.name) else call.name + name
        call.add(arguments)
        self._by_index[index] = self._by_id[call_id] = call

    def _continued(self, index: int | None, call_id: str, name: str) -> CallDraft | None:
        """The call that this piece carries on, unless its content shows otherwise."""
        known = self._by_id.get(call_id) if call_id else None
        last = self._draft.calls[-1] if self._draft.calls else None
        if index is None:
            return known or last
        if call := self._by_index.get(index):
            return known if known and call.id != call_id else call
        if name or last is None:
            return None
        return known or (None if call_id or self._is_whole(last) else last)

    def _is_resent(self, call: CallDraft, arguments: Any) -> bool:
        """Some gateways end a call by sending all of it once more."""
        if type(arguments) is not str or not arguments.startswith("{"):
            return False
        return self._is_whole(call) and arguments == "".join(call.pieces)

    def _is_another(self, call: CallDraft, call_id: str, name: str, arguments: Any) -> bool:
        new_id = bool(call_id and call.id and call_id != call.id)
        begun = bool(call.pieces) or call.value is not None
        if name != call.name:
            return new_id or begun
        opens = type(arguments) is dict or as_text(arguments).lstrip().startswith("{")
        if new_id and not arguments:
            return True
        return opens and self._is_whole(call)

    def _is_whole(self, call: CallDraft) -> bool:
        if not call.pieces:
            return call.value is not None
        if self._false_ends >= _MAX_FALSE_ENDS or not call.pieces[-1].rstrip().endswith("}"):
            return False
        try:
            parse_json("".join(call.pieces))
        except UnreadableError:
            self._false_ends += 1
            return False
        return True
