"""A suite's case, whichever format it came in: its hash, how a reply can fail it, and its entry in a run's plan."""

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
    """What is wrong with an entry of a suite, and what to do. The file's reader adds the path and line."""


class MatchRules(StrEnum):
    """How a case writes its expected arguments, and so how they are matched."""

    OWN = "own"  # each is a pattern: see `own_format`
    BFCL = "bfcl"  # each is a list of accepted values: see `bfcl`


class FailureTag(StrEnum):
    """The ways in which a reply's calls can differ from the expected ones."""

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
    WRONG_STATE = "wrong_state"  # these two on simulators
    WRONG_RESULT = "wrong_result"


@dataclass(frozen=True)
class ExpectedCall:
    """A call that a right answer makes. The field names are stored, and are part of a case's digest."""

    name: str
    arguments: Json = field(default_factory=dict)
    result: Any = None  # what a multi-turn case answers to this call, where no provider does


@dataclass(frozen=True)
class CaseRound:
    """What the user says, and the calls that should follow. The field names are part of a case's digest."""

    messages: Sequence[Json]  # as in chat completions
    expected: Sequence[ExpectedCall] | None  # in any order. Empty: no call. None: any call


@dataclass(frozen=True)
class Scenario:
    """The simulators on which one of BFCL's multi-turn cases runs. The field names are stored."""

    simulators: Sequence[str]
    initial_state: Json  # by simulator
    long_context: bool  # the simulators pad their state and their results


@dataclass(frozen=True, kw_only=True)
class SuiteCase:
    """A question with its tools and its answer. `messages` and `expected` are those of its first round."""

    id: str
    category: str
    messages: Sequence[Json]
    tools: Sequence[Tool]  # with JSON Schema, and names as the suite spells them
    expected: Sequence[ExpectedCall] | None
    rules: MatchRules = MatchRules.OWN
    multi_turn: bool = False  # results go back to the model until it stops calling
    later_rounds: Sequence[CaseRound] = ()
    labels: Json = field(default_factory=dict)  # kept with the exchange, and given back with the score
    variant: str = ""  # ends the arm's name, so that one run can hold a case in several forms
    scenario: Scenario | None = None  # with one, a case is decided by running its calls, not by matching them
    withheld_tools: dict[str, int] = field(default_factory=dict)  # the round from which each is offered
    written_tools: Sequence[Json] = ()  # as BFCL ships them, which is how its Prompt mode shows them

    @property
    def rounds(self) -> list[CaseRound]:
        return [CaseRound(self.messages, self.expected), *self.later_rounds]

    @cached_property
    def digest(self) -> str:
        """A hash of what is asked and expected. The file's layout is ignored, but key order reaches the prompt."""
        tools = [
            {key: getattr(tool, key) for key in ("name", "description", "parameters")} for tool in self.tools
        ]
        content = [self.id, self.category, self.variant, self.rules, self.multi_turn, tools, self.rounds]
        if self.scenario:
            content += [self.scenario, self.withheld_tools]
        return _short_hash(orjson.dumps(content))


class PlannedCase(NamedTuple):
    """A case that a run was meant to put to one arm. The plan keeps these, so that any with no turn can be named."""

    arm: str  # with the case's variant
    id: str
    category: str
    digest: str


def suite_hash(cases: Iterable[SuiteCase]) -> str:
    """Return a hash that is the same for the same cases in any order."""
    return combined_hash(case.digest for case in cases)


def combined_hash(digests: Iterable[str]) -> str:
    return _short_hash(" ".join(sorted(set(digests))).encode())


def variant_arm(arm: str, variant: str) -> str:
    return f"{arm}/{variant}" if variant else arm


def choose_cases(
    cases: Sequence[SuiteCase], categories: Sequence[str] = (), sample: int | None = None, seed: int = 0
) -> list[SuiteCase]:
    """Return the cases of these categories, or a sample that takes evenly from each, in their own order.

    With the same seed, a larger sample includes every case of a smaller one.
    """
    known = dict.fromkeys(case.category for case in cases)
    unknown = next((name for name in categories if name not in known), None)
    if unknown:
        choices = one_line(", ".join(known), 600)
        raise InputError(f"The suite has no category {one_line(unknown)}. Name one of: {choices}.")
    chosen = [case for case in cases if not categories or case.category in categories]
    if sample is None:
        return chosen
    drawn: Counter[str] = Counter()
    ranks = {}  # of each case within its category, once shuffled
    for case in sorted(chosen, key=lambda case: _short_hash(f"{seed} {case.id}".encode())):
        drawn[case.category] += 1
        ranks[case.id] = drawn[case.category]
    kept = set(sorted(ranks, key=ranks.__getitem__)[:sample])
    return [case for case in chosen if case.id in kept]


def interleave(cases: Iterable[SuiteCase]) -> list[SuiteCase]:
    """Take a case from each category in turn, so that a run that stops early has some of each."""
    taken: Counter[str] = Counter()

    def rank(case: SuiteCase) -> int:
        taken[case.category] += 1
        return taken[case.category]

    return sorted(cases, key=rank)


def read_case_tools(written: Any, catalogue: Sequence[Tool] = ()) -> list[Tool]:
    """Read a list of definitions in any API's shape, or of names from the catalogue. Raise CaseError if it is bad."""
    if type(written) is not list:
        raise CaseError("Its tools are not a list. Put them in one.")
    by_name = {tool.name: tool for tool in catalogue}
    tools = []
    for number, entry in enumerate(written, 1):
        if type(entry) is str and entry not in by_name:
            name = one_line(entry)
            raise CaseError(f'No tool {name} is defined. Put it in an entry {{"tools": [...]}} above.')
        found = [by_name[entry]] if type(entry) is str else read_tools([entry])
        if not found:
            raise CaseError(f"Its tool {number} is not a definition. Give it a `name` and `parameters`.")
        tools += found
    return tools


def read_case_messages(written: Any) -> list[Json]:
    messages = as_objects(written)
    if not written or messages != written or not all(as_text(each.get("role")) for each in messages):
        raise CaseError("Its question is not a list of messages. Give each a `role` and `content`.")
    return messages


def plan_cases(arms: Iterable[str], cases: Iterable[SuiteCase]) -> Json:
    """Return the part of a run's plan that puts every case to every arm."""
    entries = [[case.id, case.variant, case.category, case.digest] for case in cases]
    return {"arms": list(arms), "cases": entries}


def merge_plans(earlier: Json, later: Json) -> Json:
    """Return the arms and cases of both plans, since a later command may add to a run."""
    cases = dict.fromkeys(map(tuple, [*earlier["cases"], *later["cases"]]))
    return {"arms": list(dict.fromkeys([*earlier["arms"], *later["arms"]])), "cases": list(cases)}


def read_planned_cases(plan: Json | None) -> list[PlannedCase]:
    if not plan or "cases" not in plan:
        return []
    return [
        PlannedCase(variant_arm(arm, variant), case_id, category, digest)
        for arm in plan["arms"]
        for case_id, variant, category, digest in plan["cases"]
    ]


def _short_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
