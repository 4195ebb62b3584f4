"""The requests of one pass through a case."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from turntap.classify.verdict import ANSWERED, Outcome
from turntap.suites.answer_key import AnswerKey
from turntap.suites.case import SuiteCase
from turntap.suites.matching import match_round
from turntap.suites.provider import Provider
from turntap.wire.types import Json, ToolCall
from turntap.wire.writers.conversation import chat_call, chat_tool

_UNSCRIPTED = {"error": "This call has no result."}


class CaseConversation:
    """Send `fields`, tell it what was `heard`, and go on while there is a `key`."""

    def __init__(self, case: SuiteCase, max_steps: int, provider: Provider | None) -> None:
        key = AnswerKey.of(case, max_steps)
        self.key: AnswerKey | None = key
        self._rounds = case.rounds
        self._messages = list(case.messages)
        self._sent_names = {name: sent for sent, name in key.renamed.items()}
        self._tools = [chat_tool(replace(tool, name=self._sent(tool.name))) for tool in case.tools]
        self._world = provider.fresh() if provider and case.multi_turn else None
        self._called: list[ToolCall] = []  # in this round

    def fields(self) -> Json:
        return {"messages": self._messages} | ({"tools": self._tools} if self._tools else {})

    def heard(self, key: AnswerKey, outcome: Outcome, calls: Sequence[ToolCall], words: str) -> None:
        """The reply to the request that bore `key`."""
        self.key = key.after(answered=outcome in ANSWERED, called=bool(calls))
        if self.key is None:
            return
        if not calls:
            said = {"role": "assistant", "content": words}
            self._messages += [said, *self._rounds[self.key.round].messages]
            self._called = []
            return
        calls = [key.restored(call) for call in calls]
        # Nine letters and digits, as Mistral's templates demand.
        ids = [f"call{len(self._messages) + at:05}" for at in range(len(calls))]
        written = (ToolCall(self._sent(call.name), call.arguments or {}) for call in calls)
        self._messages.append(
            {"role": "assistant", "content": "", "tool_calls": list(map(chat_call, written, ids))}
        )
        for call, call_id in zip(calls, ids, strict=True):
            result = self._result(key, call)
            content = result if type(result) is str else orjson.dumps(result).decode()
            self._messages.append({"role": "tool", "tool_call_id": call_id, "content": content})

    def _sent(self, name: str) -> str:
        return self._sent_names.get(name, name)

    def _result(self, key: AnswerKey, call: ToolCall) -> object:
        if self._world:
            ran = self._world.run(call)
            return {"error": ran.error} if ran.error else ran.value
        expected = key.expected[key.round] or ()
        self._called.append(call)
        # Equal calls get their results in turn. A call that is made again gets its result again.
        for calls in (self._called, [call]):
            for place, partner in match_round(key, expected, calls).partners.items():
                if partner is call:
                    return "ok" if expected[place].result is None else expected[place].result
        return _UNSCRIPTED


Conversation = CaseConversation  # SHIM
