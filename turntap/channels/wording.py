"""Every sentence that a channel puts in a prompt."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import astuple, dataclass, fields, replace
from functools import cached_property

import orjson

from turntap.errors import InputError
from turntap.text import one_line

_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_MUST_CONTAIN = {
    "tools": ("{tools}", "{schemas}", "{definitions}"),
    "calls": ("{calls}", "{call}"),
    "result": ("{result}",),
}
# A model that is trained on <tool_call> writes it unasked after <tools>, so that tag goes too.
_UNTAGGED = {
    "tools": "You answer by calling functions. These are your functions:\n\n{tools}",
    "text_calls": (
        "To call a function, reply with a JSON list of calls, strictly in this format and with no other text:\n"
        '{"tool_calls": [{"name": "function_name", "arguments": {"argument_name": "value"}}]}'
    ),
    "text_answer": "If no function is needed, answer in plain words.",
    "calls": '{"tool_calls": [{calls}]}',
}
# With the listing that it was trained on, Granite means to write <tool_call>, and the schema then makes it answer.
_ENVELOPED = {
    "tools": "You have access to the following tools:\n<tools>\n{tools}\n</tools>",
    "result": "The tool {name} returned:\n{result}",
}


@dataclass(frozen=True)
class Wording:
    """The sentences, named as in the config's `[wording]`. benchmarks/wordings.py compares them with others."""

    tools: str = (
        "You are a helpful assistant with access to tools. Their function signatures are within <tools></tools> "
        "tags:\n<tools>\n{definitions}\n</tools>"
    )
    text_calls: str = (
        "For each call, return a JSON object with the function's name and arguments within "
        '<tool_call></tool_call> tags:\n<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n'
        "</tool_call>"
    )
    text_answer: str = ""
    json_calls: str = (
        "To use tools, reply with a JSON list of calls, strictly in this format and with no other text:\n"
        '{"tool_calls": [{"name": "tool_name", "arguments": {"argument_name": "value"}}]}'
    )
    json_answer: str = 'If no tool is needed, answer in this format:\n{"final_answer": "your answer"}'
    required: str = "You must call a tool now."
    single: str = "Make at most one call in each reply."
    none: str = "Do not call any tool now. Answer in plain words."
    calls: str = "<tool_call>\n{call}\n</tool_call>"
    result: str = "\n<tool_response>\n{result}\n</tool_response>"  # Granite needs even the first line break
    after_results: str = ""  # a small model takes any sentence here for a new request, and drops the task

    @classmethod
    def from_config(cls, section: Mapping[str, str]) -> "Wording":
        """Return the default wording, with the config's `[wording]` over it."""
        keys = [field.name for field in fields(cls)]
        for key, text in section.items():
            if key not in keys:
                raise InputError(f"[wording] has no key {one_line(key)}. Use one of: {', '.join(keys)}.")
            placeholders = _MUST_CONTAIN.get(key, ())
            if placeholders and not any(each in text for each in placeholders):
                raise InputError(f"wording.{key} leaves out {' or '.join(placeholders)}. Add it.")
        return cls(**section)

    def without_call_tags(self) -> "Wording":
        """Return this wording with calls as bare JSON, which no server's parser takes. A user's own form is kept."""
        if (self.text_calls, self.calls) != (Wording.text_calls, Wording.calls):
            return self
        return self._with_defaults(_UNTAGGED)

    def for_envelope(self) -> "Wording":
        """Return this wording for a reply that is held to the JSON envelope."""
        return self._with_defaults(_ENVELOPED)

    def _with_defaults(self, defaults: Mapping[str, str]) -> "Wording":
        """Return this wording with other defaults for the sentences that the user has not set."""
        unset = {key: text for key, text in defaults.items() if getattr(self, key) == getattr(Wording, key)}
        return replace(self, **unset)

    @cached_property
    def hash(self) -> str:
        return hashlib.sha256(orjson.dumps(astuple(self))).hexdigest()[:12]


def fill(text: str, **values: str) -> str:
    """Fill in these placeholders, in one pass. Other braces stay, since wordings show JSON."""
    return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)
