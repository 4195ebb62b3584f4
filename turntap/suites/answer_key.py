"""A case's answer key, which travels in the notes of each of its exchanges. Scoring needs nothing else."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from turntap.suites.case import ExpectedCall, MatchRules, SuiteCase
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, ToolCall

ANSWER_KEY_NOTE = "case"
_NOT_IN_NAMES = re.compile(r"[^\w-]", re.ASCII)  # OpenAI's rule, which strict servers hold to


@dataclass(frozen=True, kw_only=True)
class AnswerKey:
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
    round: int = 0  # the exchange's place in the case, from 0
    step: int = 0

    @classmethod
    def of(cls, case: SuiteCase, max_steps: int) -> Self:
        expected = [each.expected for each in case.rounds]
        named = {call.name for calls in expected for call in calls or ()}
        return cls(
            id=case.id,
            category=case.category,
            variant=case.variant,
            digest=case.digest,
            labels=case.labels,
            rules=case.rules,
            expected=expected,
            signatures={tool.name: signature(tool.parameters) for tool in case.tools if tool.name in named},
            renamed=_renamed(tool.name for tool in case.tools),
            max_steps=max_steps if case.multi_turn else 1,
        )

    @classmethod
    def read(cls, note: Json) -> Self:
        expected = [calls and [ExpectedCall(**call) for call in calls] for calls in note["expected"]]
        typed: Json = {"expected": expected, "rules": MatchRules(note["rules"])}
        return cls(**note | typed)

    @property
    def opens_case(self) -> bool:
        return self.round == self.step == 0

    def after(self, *, answered: bool, called: bool) -> Self | None:
        """The key of the next request, or None where the case ends with this one."""
        if not answered:
            return None
        if called:
            return replace(self, step=self.step + 1) if self.step + 1 < self.max_steps else None
        return replace(self, round=self.round + 1, step=0) if self.round + 1 < len(self.expected) else None

    def restored(self, call: ToolCall) -> ToolCall:
        """Under the suite's name for its tool."""
        return replace(call, name=self.renamed[call.name]) if call.name in self.renamed else call


def signature(schema: Json) -> Json:
    """As much of a tool's schema as matching reads."""
    properties = {}
    for name, inner in as_object(schema.get("properties")).items():
        kept = {word: value for word, value in as_object(inner).items() if word in ("type", "default")}
        if items := as_object(as_object(inner).get("items")):
            kept["items"] = items.get("type")
        properties[name] = kept
    listed = schema.get("required")
    required = [name for name in listed if type(name) is str] if type(listed) is list else []
    return {"properties": properties, "required": required}


def _renamed(names: Iterable[str]) -> dict[str, str]:
    taken = dict.fromkeys(names)
    renamed = {}
    for name in [name for name in taken if _NOT_IN_NAMES.search(name)]:
        sent = _NOT_IN_NAMES.sub("_", name)
        while sent in taken:
            sent += "_"
        taken[sent], renamed[sent] = None, name
    return renamed
