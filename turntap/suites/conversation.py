"""Building the requests of one pass through a case, each from the replies before it."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from turntap.classify.verdict import ANSWERED, Outcome
from turntap.suites.answer_key import AnswerKey
from turntap.suites.bfcl_package import PromptSentences
from turntap.suites.bfcl_prompt import PromptHistory
from turntap.suites.case import SuiteCase
from turntap.suites.matching import match_round
from turntap.suites.provider import Provider
from turntap.suites.simulation import Simulators
from turntap.wire.tools import chat_call, chat_tool
from turntap.wire.types import Json, ToolCall


class CaseConversation:
    """The history of one case. While there is a `key`, send the request's fields and add the reply.

    With `sentences`, the history is also kept as BFCL's Prompt mode writes it, in `prompt_messages`.
    """

    def __init__(
        self,
        case: SuiteCase,
        max_steps: int,
        provider: Provider | None,
        sentences: PromptSentences | None = None,
    ) -> None:
        key = AnswerKey.from_case(case, max_steps)
        if sentences:  # a prompt can hold any name
            key = replace(key, renamed={})
        self.key: AnswerKey | None = key  # of the next request
        self._case, self._round = case, 0
        self._messages = list(case.messages)
        self._sent_names = {name: sent for sent, name in key.renamed.items()}
        self._simulators = Simulators(case.scenario) if case.scenario else None
        self._provider = provider.new_instance() if provider and case.multi_turn else None
        self._prompt = PromptHistory(case, sentences) if sentences else None
        self._round_calls: list[ToolCall] = []

    @property
    def prompt_messages(self) -> list[Json] | None:
        return self._prompt.messages if self._prompt else None

    def request_fields(self) -> Json:
        """Return the messages and tools of the next request."""
        withheld = self._case.withheld_tools
        offered = (tool for tool in self._case.tools if withheld.get(tool.name, 0) <= self._round)
        tools = [chat_tool(replace(tool, name=self._sent_name(tool.name))) for tool in offered]
        if not tools:  # a channel leaves such a request as it is
            return {"messages": self.prompt_messages or self._messages}
        return {"messages": self._messages, "tools": tools}

    def add_reply(self, key: AnswerKey, outcome: Outcome, calls: Sequence[ToolCall], text: str) -> None:
        """Add the reply to the request with this key, and then its calls' results or the user's next messages."""
        calls = key.calls_to_run(calls)
        self.key = key.next_request_key(answered=outcome in ANSWERED, called=bool(calls))
        if self.key is None:
            return
        if calls:
            self._add_calls(key, [key.restore_tool_name(call) for call in calls], text)
            return
        self._round, self._round_calls = self.key.round, []
        self._messages += [{"role": "assistant", "content": text}, *self._case.rounds[self._round].messages]
        if self._prompt:
            self._prompt.add_round(text, self._round)

    def _add_calls(self, key: AnswerKey, calls: Sequence[ToolCall], text: str) -> None:
        # Nine letters and digits, as Mistral's templates demand.
        ids = [f"call{len(self._messages) + index:05}" for index in range(len(calls))]
        sent = (ToolCall(self._sent_name(call.name), call.arguments or {}) for call in calls)
        tool_calls = list(map(chat_call, sent, ids))
        self._messages.append({"role": "assistant", "content": "", "tool_calls": tool_calls})
        values = (self._call_result(key, call) for call in calls)
        results = [value if type(value) is str else orjson.dumps(value).decode() for value in values]
        for result, call_id in zip(results, ids, strict=True):
            self._messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        if self._prompt:
            self._prompt.add_results(text, calls, results)

    def _sent_name(self, name: str) -> str:
        return self._sent_names.get(name, name)

    def _call_result(self, key: AnswerKey, call: ToolCall) -> object:
        """Return the simulators' or the provider's result, or else the one that the case scripts for this call."""
        if self._simulators:
            return self._simulators.run(call.name, call.arguments or {})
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
