"""A case, whichever format it came in."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import orjson

from turntap.errors import InputError
from turntap.text import one_line
from turntap.wire.json_values import as_objects, as_text
from turntap.wire.tools import read_tools
from turntap.wire.types import Json, Tool


class CaseError(ValueError):
    """What is wrong with an entry of a suite, and what to do. The reader adds the file and line."""


class MatchRules(StrEnum):
    OWN = "own"  # each expected argument is a pattern: see `patterns`
    BFCL = "bfcl"  # each is a list of acceptable values: see `bfcl_rules`


@dataclass(frozen=True)
class ExpectedCall:
    name: str
    arguments: Json = field(default_factory=dict)
    result: Any = None  # what a multi-turn case answers to this call, where no provider does


@dataclass(frozen=True)
class CaseRound:
    messages: Sequence[Json]  # as in chat completions
    expected: Sequence[ExpectedCall] | None  # in any order. Empty: no call. None: any call


@dataclass(frozen=True, kw_only=True)
class SuiteCase:
    id: str
    category: str
    messages: Sequence[Json]
    tools: Sequence[Tool]  # with JSON Schema, and names as the suite spells them
    expected: Sequence[ExpectedCall] | None
    rules: MatchRules = MatchRules.OWN
    multi_turn: bool = False  # results go back to the model until it stops calling
    later: Sequence[CaseRound] = ()
    labels: Json = field(default_factory=dict)  # kept with the exchange, and given back with the score
    variant: str = ""  # ends the arm's name, so that one run can hold a case in several forms

    @property
    def rounds(self) -> list[CaseRound]:
        return [CaseRound(self.messages, self.expected), *self.later]

    @cached_property
    def digest(self) -> str:
        """Of what is asked and expected, however the file was laid out. The order of keys reaches the prompt."""
        content = [self.id, self.category, self.variant, self.rules, self.multi_turn, self.tools, self.rounds]
        return _short_hash(orjson.dumps(content))


def suite_hash(cases: Iterable[SuiteCase]) -> str:
    """The same for the same cases in any order."""
    return combined_hash(case.digest for case in cases)


def combined_hash(digests: Iterable[str]) -> str:
    return _short_hash(" ".join(sorted(set(digests))).encode())


def variant_arm(base: str, variant: str) -> str:
    return f"{base}/{variant}" if variant else base


def choose_cases(
    cases: Sequence[SuiteCase], categories: Sequence[str] = (), sample: int | None = None, seed: int = 0
) -> list[SuiteCase]:
    """In their own order. A sample takes evenly from the categories, and holds each smaller one of its seed."""
    known = dict.fromkeys(case.category for case in cases)
    if stray := next((name for name in categories if name not in known), None):
        listed = one_line(", ".join(known), 600)
        raise InputError(f"The suite has no category {one_line(stray)}. Name one of: {listed}.")
    chosen = [case for case in cases if not categories or case.category in categories]
    if sample is None:
        return chosen
    drawn: Counter[str] = Counter()
    places = {}
    for case in sorted(chosen, key=lambda case: _short_hash(f"{seed} {case.id}".encode())):
        drawn[case.category] += 1
        places[case.id] = drawn[case.category]
    kept = set(sorted(places, key=places.__getitem__)[:sample])
    return [case for case in chosen if case.id in kept]


def checked_tools(written: Any, catalogue: Sequence[Tool] = ()) -> list[Tool]:
    """Definitions in any API's shape, or names from the catalogue."""
    if type(written) is not list:
        raise CaseError("Its tools are not a list. Put them in one.")
    named = {tool.name: tool for tool in catalogue}
    tools = []
    for number, each in enumerate(written, 1):
        if type(each) is str and each not in named:
            raise CaseError(
                f'No tool {one_line(each)} is defined. Put it in an entry {{"tools": [...]}} above.'
            )
        if not (found := [named[each]] if type(each) is str else read_tools([each])):
            raise CaseError(f"Its tool {number} is not a definition. Give it a `name` and `parameters`.")
        tools += found
    return tools


def checked_messages(written: Any) -> list[Json]:
    if (
        not written
        or as_objects(written) != written
        or not all(as_text(each.get("role")) for each in written)
    ):
        raise CaseError("Its question is not a list of messages. Give each a `role` and `content`.")
    return as_objects(written)


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class FailureTag(StrEnum):
    WRONG_TOOL = "wrong_tool"
    HALLUCINATED_TOOL = "hallucinated_tool"
    MISSING_REQUIRED_ARG = "missing_required_arg"
    EXTRA_ARG = "extra_arg"
    WRONG_ARG_TYPE = "wrong_arg_type"
    WRONG_ARG_VALUE = "wrong_arg_value"
    WRONG_ARG_NAME = "wrong_arg_name"
    MISSING_CALL = "missing_call"
    EXTRA_CALL = "extra_call"
    UNWANTED_CALL = "unwanted_call"


class Mismatch(NamedTuple):
    tag: FailureTag
    evidence: str


arm_of = variant_arm  # SHIM
