"""Building the requests of one pass through a case, each from the replies before it."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from turntap.classify.verdict import ANSWERED, Outcome
from turntap.suites.answer_key import AnswerKey
from turntap.suites.case import SuiteCase
from turntap.suites.matching import match_round
from turntap.suites.provider import Provider
from turntap.wire.tools import chat_call, chat_tool
from turntap.wire.types import Json, ToolCall


class CaseConversation:
    """The history of one case. While there is a `key`, send the request's fields and add the reply."""

    def __init__(self, case: SuiteCase, max_steps: int, provider: Provider | None) -> None:
        key = AnswerKey.from_case(case, max_steps)
        self.key: AnswerKey | None = key  # of the next request
        self._rounds = case.rounds
        self._messages = list(case.messages)
        self._sent_names = {name: sent for sent, name in key.renamed.items()}
        self._tools = [chat_tool(replace(tool, name=self._sent_name(tool.name))) for tool in case.tools]
        self._provider = provider.new_instance() if provider and case.multi_turn else None
        self._round_calls: list[ToolCall] = []

    def request_fields(self) -> Json:
        """Return the messages and tools of the next request."""
        return {"messages": self._messages} | ({"tools": self._tools} if self._tools else {})

    def add_reply(self, key: AnswerKey, outcome: Outcome, calls: Sequence[ToolCall], text: str) -> None:
        """Add the reply to the request with this key, and then its calls' results or the user's next messages."""
        self.key = key.next_request_key(answered=outcome in ANSWERED, called=bool(calls))
        if self.key is None:
            return
        if not calls:
            self._messages += [{"role": "assistant", "content": text}, *self._rounds[self.key.round].messages]
            self._round_calls = []
            return
        calls = [key.restore_tool_name(call) for call in calls]
        # Nine letters and digits, as Mistral's templates demand.
        ids = [f"call{len(self._messages) + index:05}" for index in range(len(calls))]
        sent = (ToolCall(self._sent_name(call.name), call.arguments or {}) for call in calls)
        tool_calls = list(map(chat_call, sent, ids))
        self._messages.append({"role": "assistant", "content": "", "tool_calls": tool_calls})
        for call, call_id in zip(calls, ids, strict=True):
            result = self._call_result(key, call)
            content = result if type(result) is str else orjson.dumps(result).decode()
            self._messages.append({"role": "tool", "tool_call_id": call_id, "content": content})

    def _sent_name(self, name: str) -> str:
        return self._sent_names.get(name, name)

    def _call_result(self, key: AnswerKey, call: ToolCall) -> object:
        """Return the provider's result, or without a provider the one that the case scripts for this call."""
        if self._provider:
            result = self._provider.run(call)
            return {"error": result.error} if result.error else result.value
        expected = key.expected[key.round] or ()
        self._round_calls.append(call)
        # Equal calls get their results in turn. A call that is made again gets its result again.
        for calls in (self._round_calls, [call]):
            for index, paired in match_round(key, expected, calls).paired_calls.items():
                if paired is call:
                    return "ok" if expected[index].result is None else expected[index].result
        return {"error": "This call has no result."}
