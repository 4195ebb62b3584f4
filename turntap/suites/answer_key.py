"""A case's answer key, which travels in the notes of each of its exchanges. Scoring needs nothing else."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Final, Self

import orjson

from turntap.suites.case import ExpectedCall, MatchRules, Scenario, SuiteCase
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, ToolCall

ANSWER_KEY_NOTE: Final = "case"
_ILLEGAL_IN_TOOL_NAME = re.compile(r"[^\w-]", re.ASCII)  # OpenAI's rule, which strict servers enforce


@dataclass(frozen=True, kw_only=True)
class AnswerKey:
    """What a case expects, and which of its requests an exchange is. The field names are stored."""

    id: str
    category: str
    variant: str
    digest: str
    labels: Json
    rules: MatchRules
    expected: Sequence[Sequence[ExpectedCall] | None]  # for each round
    signatures: dict[str, Json]  # of the expected tools
    renamed: dict[str, str]  # the suite's name for each tool that was sent under another
    max_steps: int  # in a round
    round: int = 0  # from 0, as is `step`
    step: int = 0
    scenario: Scenario | None = None
    asked_again: bool = field(default=False, compare=False)  # this request replaces one that got no answer

    @classmethod
    def from_case(cls, case: SuiteCase, max_steps: int) -> Self:
        """Make the key of the case's first request."""
        expected = [each.expected for each in case.rounds]
        names = () if case.scenario else {call.name for calls in expected for call in calls or ()}
        return cls(
            id=case.id,
            category=case.category,
            variant=case.variant,
            digest=case.digest,
            labels=case.labels,
            rules=case.rules,
            expected=expected,
            signatures={tool.name: signature(tool.parameters) for tool in case.tools if tool.name in names},
            renamed=_rename_illegal_tools(tool.name for tool in case.tools),
            max_steps=max_steps if case.multi_turn else 1,
            scenario=case.scenario,
        )

    @classmethod
    def from_note(cls, note: Json) -> Self:
        expected = [calls and [ExpectedCall(**call) for call in calls] for calls in note["expected"]]
        typed: Json = {"expected": expected, "rules": MatchRules(note["rules"])}
        if note.get("scenario"):
            typed["scenario"] = Scenario(**note["scenario"])
        return cls(**note | typed)

    def as_note(self) -> Json:
        """Return the JSON to store. It leaves out unused fields that an older turntap would not know."""
        note: Json = orjson.loads(orjson.dumps(self))
        return {
            name: value for name, value in note.items() if value or name not in ("scenario", "asked_again")
        }

    def calls_to_run(self, calls: Sequence[ToolCall]) -> Sequence[ToolCall]:
        """Return a reply's calls that get a result. BFCL runs none, and ends the round, if one cannot be read."""
        return () if self.scenario and any(call.arguments is None for call in calls) else calls

    def next_request_key(self, *, answered: bool, called: bool) -> Self | None:
        """Return the key of the next request, or None if the case ends with this one."""
        if not answered:
            return None
        number, step = (self.round, self.step + 1) if called else (self.round + 1, 0)
        if number >= len(self.expected) or step >= self.max_steps:
            return None
        return replace(self, round=number, step=step, asked_again=False)

    def restore_tool_name(self, call: ToolCall) -> ToolCall:
        """Return the call under the suite's name for its tool."""
        return replace(call, name=self.renamed[call.name]) if call.name in self.renamed else call


def signature(schema: Json) -> Json:
    """Return as much of a tool's schema as matching reads: types, defaults and what is required."""
    properties = {}
    for name, declared in as_object(schema.get("properties")).items():
        kept = {word: value for word, value in as_object(declared).items() if word in ("type", "default")}
        items = as_object(as_object(declared).get("items"))
        if items:
            kept["items"] = items.get("type")
        properties[name] = kept
    written = schema.get("required")
    required = [name for name in written if type(name) is str] if type(written) is list else []
    return {"properties": properties, "required": required}


def _rename_illegal_tools(names: Iterable[str]) -> dict[str, str]:
    """Find a legal, unused name for each tool that needs one. Return the old names, by the new."""
    originals = dict.fromkeys(names)
    renamed: dict[str, str] = {}
    for name in filter(_ILLEGAL_IN_TOOL_NAME.search, originals):
        legal = _ILLEGAL_IN_TOOL_NAME.sub("_", name)
        while legal in originals or legal in renamed:
            legal += "_"
        renamed[legal] = name
    return renamed
