"""BFCL's Prompt mode: the tools in the system prompt, calls as a Python list, and results as the user's words.

The sentences are those of the installed bfcl-eval, so a request is the one that BFCL sends to a chat API.
"""

import ast
import json
import warnings
from collections.abc import Sequence

from turntap.suites.bfcl_package import PromptSentences
from turntap.suites.case import SuiteCase
from turntap.wire.json_values import as_text
from turntap.wire.tools import chat_tool
from turntap.wire.types import Json, ToolCall


class PromptHistory:
    """The messages of one pass through a case, as Prompt mode writes them."""

    def __init__(self, case: SuiteCase, sentences: PromptSentences) -> None:
        self._case, self._sentences = case, sentences
        system = sentences.system.replace("{functions}", json.dumps(self._tools_added(0), indent=4))
        first, *rest = case.messages
        if first["role"] == "system" and type(first.get("content")) is str:
            self.messages = [first | {"content": f"{system}\n\n{first['content']}"}, *rest]
        else:
            self.messages = [{"role": "system", "content": system}, *case.messages]

    def add_results(self, reply: str, calls: Sequence[ToolCall], results: Sequence[str]) -> None:
        pairs = zip(map(python_call, calls), results, strict=True)
        listed = [{"role": "tool", "name": call, "content": result} for call, result in pairs]
        self.messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": repr(listed)}]

    def add_round(self, reply: str, number: int) -> None:
        messages = self._case.rounds[number].messages
        if added := self._tools_added(number):
            text = self._sentences.more_tools.replace("{functions}", str(added))
            messages = [{"role": "user", "content": text}]
        self.messages += [{"role": "assistant", "content": reply}, *messages]

    def _tools_added(self, round_number: int) -> list[Json]:
        case, hint = self._case, self._sentences.language_hint
        written = case.written_tools or [chat_tool(tool)["function"] for tool in case.tools]
        added = [each for each in written if case.withheld_tools.get(each.get("name", ""), 0) == round_number]
        if round_number:  # BFCL leaves the hint off these
            return added
        return [each | {"description": as_text(each.get("description")) + hint} for each in added]


def python_call(call: ToolCall) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in (call.arguments or {}).items())
    return f"{call.name}({arguments})"


def is_call_list(reply: str) -> bool:
    """Whether the whole reply is Python calls with named arguments, which is all that BFCL reads in this mode."""
    text = reply.strip("`\n ")
    text = f"{'' if text.startswith('[') else '['}{text}{'' if text.endswith(']') else ']'}"
    try:
        with warnings.catch_warnings(action="ignore"):  # of odd escapes in the model's strings
            listed = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return type(listed) is ast.List and all(type(each) is ast.Call and not each.args for each in listed.elts)
