"""Sorting turns into piles by their first cause."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from turntap.analysis.diagnosis.history import follows_result
from turntap.analysis.diagnosis.piles import Pile, Site
from turntap.analysis.diagnosis.result import Diagnoses
from turntap.analysis.warnings import run_warnings
from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import TurnFault, first_cause
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.store.runs import Run, Selection
from turntap.store.store import Store
from turntap.text import counted

COLUMNS = ("latency", "tokens_named")

_BLAME_ORDER = (Blame.STACK, Blame.HARNESS, Blame.UNKNOWN, Blame.MODEL)
_NEVER_CALLED = TurnFault(
    Outcome.NO_CALL,
    Blame.MODEL,
    "Tools were offered, nothing shows that they were lost on the way, and every reply is prose.",
)


class _Gatherer:
    def __init__(self, table: TurnTable) -> None:
        self.piles: dict[tuple[object, ...], Pile] = {}
        self.prose: dict[tuple[str, str], Pile | None] = {}  # by run and arm; None once a call is seen
        self._table = table
        self._sites: defaultdict[tuple[str, str], list[Site]] = defaultdict(list)
        for turn, rows in table.by_kind():
            self._add(turn, rows)

    def _add(self, turn: ClassifiedTurn, rows: Column) -> None:
        site, fault, arm = self._site_of(turn), first_cause(turn), (turn.run, turn.arm)
        site.add(turn, self._table["latency"][rows])
        if turn.attempted_call or (fault and fault.cause == FindingCode.OUTPUT_SWALLOWED):
            self.prose[arm] = None
        if fault:
            key = (id(site), fault.cause, fault.blame)
            self.piles.setdefault(key, Pile(self._table, site, fault)).kinds.append((turn, rows))
        elif turn.counted and (pile := self.prose.setdefault(arm, Pile(self._table, site, _NEVER_CALLED))):
            pile.kinds.append((turn, rows))

    def _site_of(self, turn: ClassifiedTurn) -> Site:
        """A turn whose stack is unknown joins the known one at its address."""
        sites, name = self._sites[turn.upstream, turn.model], turn.stack.name
        for site in sites:
            if site.stack.name == "unknown":
                site.stack = turn.stack
            if name in ("unknown", site.stack.name):
                return site
        sites.append(Site(turn.stack))
        return sites[-1]


def diagnose(
    table: TurnTable, runs: Sequence[Run] = (), is_closing: Callable[[ClassifiedTurn], bool] = lambda _: False
) -> Diagnoses:
    """`runs` are those that the turns come from: their losses are noted.

    `is_closing` tells an answer to a call that is not among the turns. It is asked about a few turns at most.
    """
    seen = _Gatherer(table)
    silent = [pile for pile in seen.prose.values() if pile and not any(map(is_closing, pile.examples))]
    found = [pile.diagnosis() for pile in (*seen.piles.values(), *silent)]
    found.sort(key=lambda each: (-each.turns, _BLAME_ORDER.index(each.blame)))
    notes = [caution.message for run in runs for caution in run_warnings(run)]
    return Diagnoses(found, len(table), len({turn.run for turn in table.kinds}), [*notes, *_retries(table)])


def diagnosis_of(store: Store, selections: Sequence[Selection] = ()) -> Diagnoses:
    """With no selection, of every run but the side runs."""
    with store.table(selections, COLUMNS) as table:
        return diagnose(table, store.runs_in(selections), partial(follows_result, store))


def _retries(table: TurnTable) -> Iterator[str]:
    retried = 0
    hidden: Counter[str] = Counter()
    for turn, count in table.kinds_among():
        failed = [outcome for outcome in turn.attempt_outcomes if outcome not in ANSWERED]
        if failed and turn.outcome in ANSWERED:
            retried += count
            for outcome in failed:
                hidden[outcome] += count
    if retried:
        listed = ", ".join(f"{count:,} {outcome}" for outcome, count in hidden.most_common())
        yield f"Retries hid failures in {counted(retried, 'turn')}: {listed}."
