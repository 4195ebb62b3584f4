"""Counting first causes in one pass. Memory grows with the settings and causes seen, not with the turns."""

import re
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from turntap.analysis import cautions
from turntap.analysis.diagnosis.first_cause import Fault, first_cause
from turntap.analysis.diagnosis.history import follows_result
from turntap.analysis.diagnosis.result import Diagnoses, Diagnosis
from turntap.classify.causes import Cause
from turntap.classify.stack import Stack
from turntap.classify.turn import Turn
from turntap.classify.verdict import ANSWERED, Blame, Code, Outcome
from turntap.classify.words import SHORT_ID
from turntap.stacks.fixes import Case
from turntap.store.runs import SIDE_KINDS, Run, Selection
from turntap.store.store import Store
from turntap.text import counted, duration

_EXAMPLES = 3
_OPEN_EPISODES = 10_000  # how many episodes' broken calls are remembered at once
_TOO_LONG = (Cause.CONTEXT_OVERFLOW, Code.PROMPT_TRUNCATED)
_TOKEN_COUNT = re.compile(r"(?<=at least )\d[\d,]{0,8}|\d[\d,]{0,8}(?= (?:\w+ )?tokens)")
_BLAME_ORDER = (Blame.STACK, Blame.HARNESS, Blame.UNKNOWN, Blame.MODEL)
_NEVER_CALLED = Fault(
    Outcome.NO_CALL,
    Blame.MODEL,
    "Tools were offered, nothing shows that they were lost on the way, and every reply is prose.",
)


@dataclass
class _Site:
    """One model on one server."""

    stack: Stack
    dialects: Counter[str] = field(default_factory=Counter)
    slowest: float = 0.0  # of the answered turns


@dataclass
class _Pile:
    """The turns that one fault explains at one site."""

    site: _Site
    fault: Fault
    origin: str | None = None
    stack: Stack | None = None  # the latest, which is the one to mend
    turns: int = 0
    examples: list[Turn] = field(default_factory=list)
    runs: dict[str, None] = field(default_factory=dict)
    dialects: Counter[str] = field(default_factory=Counter)
    tokens: int = 0
    unnoticed: int = 0

    def add(self, turn: Turn, fault: Fault) -> None:
        self.turns += 1
        self.runs[turn.run] = None
        if turn.stack.name != "unknown":
            self.stack = turn.stack
        if len(self.examples) < _EXAMPLES:
            self.examples.append(turn)
        if dialect := _own_dialect(turn):
            self.dialects[dialect] += 1
        if fault.cause in _TOO_LONG:
            counts = (int(found.replace(",", "")) for found in _TOKEN_COUNT.findall(fault.evidence))
            self.tokens = max(self.tokens, *counts, 0)
        if fault.cause != Code.CALL_IGNORED:
            self.unnoticed += any(finding.code is Code.CALL_IGNORED for finding in turn.findings)

    def diagnosis(self) -> Diagnosis:
        fault, first = self.fault, self.examples[0]
        dialects = self.dialects or self.site.dialects
        case = Case(
            cause=fault.cause,
            blame=fault.blame,
            stack=self.stack or self.site.stack,
            model=first.model,
            upstream=first.upstream,
            channel=first.channel,
            api=first.api,
            dialect=dialects.most_common(1)[0][0] if dialects else None,
            tokens=self.tokens,
        )
        return Diagnosis(
            case=case,
            turns=self.turns,
            evidence=fault.evidence,
            guess=fault.guess,
            examples=[turn.id for turn in self.examples],
            runs=list(self.runs),
            notes=list(self._notes()),
            origin=self.origin,
        )

    def _notes(self) -> Iterator[str]:
        if self.origin:
            yield (
                f"Turn {self.origin[:SHORT_ID]} made a call with broken arguments, which poisons every later "
                "request that repeats it."
            )
        if self.unnoticed:
            yield f"{counted(self.unnoticed, 'episode')} ended there, on a call that the harness never ran."
        if self.fault.cause == Cause.CLIENT_TIMEOUT and self.site.slowest:
            yield f"The replies that did finish took up to {duration(self.site.slowest)}."


class _Gatherer:
    def __init__(self) -> None:
        self.turns = self.retried = 0
        self.runs: set[str] = set()
        self.hidden: Counter[str] = Counter()
        self.piles: dict[tuple[object, ...], _Pile] = {}
        self.prose: dict[tuple[str, str], _Pile | None] = {}  # by run and arm; None once a call is seen
        self._sites: defaultdict[tuple[str, str], list[_Site]] = defaultdict(list)
        self._broken_calls: OrderedDict[str, str] = OrderedDict()  # the latest turn with one, by episode

    def add(self, turn: Turn) -> None:
        self.turns += 1
        self.runs.add(turn.run)
        site, fault = self._site_of(turn), first_cause(turn)
        if fault:
            self._pile_for(site, turn, fault).add(turn, fault)
        self._note_prose(site, turn, fault)
        if dialect := _own_dialect(turn):
            site.dialects[dialect] += 1
        if turn.outcome in ANSWERED:
            site.slowest = max(site.slowest, turn.latency)
            if failed := [outcome for outcome in turn.attempt_outcomes if outcome not in ANSWERED]:
                self.retried += 1
                self.hidden.update(failed)
        if any(call.arguments is None for call in turn.calls):
            self._broken_calls[turn.episode] = turn.id
            if len(self._broken_calls) > _OPEN_EPISODES:
                self._broken_calls.popitem(last=False)

    def _site_of(self, turn: Turn) -> _Site:
        """A turn whose stack is unknown joins the known one at its address."""
        sites, name = self._sites[turn.upstream, turn.model], turn.stack.name
        for site in sites:
            if site.stack.name == "unknown":
                site.stack = turn.stack
            if name in ("unknown", site.stack.name):
                return site
        sites.append(_Site(turn.stack))
        return sites[-1]

    def _pile_for(self, site: _Site, turn: Turn, fault: Fault) -> _Pile:
        origin = self._broken_calls.get(turn.episode) if fault.cause == Cause.BAD_HISTORY else None
        key = (id(site), fault.cause, fault.blame)
        pile = self.piles.get(key) or self.piles.setdefault(key, _Pile(site, fault))
        pile.origin = pile.origin or origin
        return pile

    def _note_prose(self, site: _Site, turn: Turn, fault: Fault | None) -> None:
        arm = (turn.run, turn.arm)
        if turn.attempted_call or (fault and fault.cause == Code.OUTPUT_SWALLOWED):
            self.prose[arm] = None
        elif turn.counted and not fault and (pile := self.prose.setdefault(arm, _Pile(site, _NEVER_CALLED))):
            pile.add(turn, _NEVER_CALLED)


def _own_dialect(turn: Turn) -> str | None:
    """Where a prompt says how to write calls, their form tells nothing of the model's own."""
    is_own = turn.channel == "raw" or (turn.channel == "native" and turn.tools_sent)
    return turn.dialect if is_own and turn.calls else None


def diagnose(
    turns: Iterable[Turn], runs: Sequence[Run] = (), is_closing: Callable[[Turn], bool] = lambda _: False
) -> Diagnoses:
    """`runs` are those that the turns come from: their losses are noted.

    `is_closing` tells an answer to a call that is not among the turns. It is asked about a few turns at most.
    """
    seen = _Gatherer()
    for turn in turns:
        seen.add(turn)
    silent = [pile for pile in seen.prose.values() if pile and not any(map(is_closing, pile.examples))]
    piles = sorted(
        [*seen.piles.values(), *silent], key=lambda pile: (-pile.turns, _BLAME_ORDER.index(pile.fault.blame))
    )
    notes = [caution.message for run in runs for caution in cautions.about_run(run)]
    if seen.retried:
        hidden = ", ".join(f"{count:,} {outcome}" for outcome, count in seen.hidden.most_common())
        notes.append(f"Retries hid failures in {counted(seen.retried, 'turn')}: {hidden}.")
    return Diagnoses([pile.diagnosis() for pile in piles], seen.turns, len(seen.runs), notes)


def diagnosis_of(store: Store, selections: Sequence[Selection] = ()) -> Diagnoses:
    """With no selection, of every run but the side runs."""
    named = {selection.run for selection in selections}
    runs = [run for run in store.runs() if (run.name in named if named else run.kind not in SIDE_KINDS)]
    return diagnose(store.turns(selections), runs, partial(follows_result, store))
