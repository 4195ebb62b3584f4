"""Diagnoses a set of turns: makes a diagnosis of each root cause, and puts them in order."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from turntap.analysis.diagnosis.cache_breaks import keep_frequent_breaks
from turntap.analysis.diagnosis.cause_groups import CauseGroup, group_by_cause
from turntap.analysis.diagnosis.failed_tasks import FailedPlays, find_failed_plays
from turntap.analysis.diagnosis.harness_fixes import depends_on_harness, harness_fixes
from turntap.analysis.diagnosis.recorded_requests import (
    follows_tool_result,
    is_call_missing,
    recorded_context,
)
from turntap.analysis.diagnosis.server_change_words import ChangedServer, word_falls
from turntap.analysis.diagnosis.server_changes import find_health_falls
from turntap.analysis.diagnosis.slowness import read_slowness
from turntap.analysis.diagnosis.symptoms import fold_symptoms
from turntap.analysis.statistics import call_validity
from turntap.analysis.stored_exchange import read_exchange
from turntap.analysis.warnings import run_warnings
from turntap.classify.catalogue import CATALOGUE, Blame, Cause, FindingCode, FindingEntry, Rank
from turntap.classify.classified_turn import TurnKind
from turntap.classify.describe import SHORT_ID
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import ANSWERED, RESENT
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import PROMPT_TOO_LONG, FixContext, fix_text, server_fixes
from turntap.stacks.workarounds import workarounds
from turntap.store.runs import Run, Selection, shared_subset
from turntap.store.scope import Subset
from turntap.store.store import Store
from turntap.text import counted, duration
from turntap.wire.types import Json

COLUMNS = ("latency", "prompt_tokens", "context_needed")  # the metrics that `diagnose` needs

_BLAME_ORDER = (Blame.STACK, Blame.HARNESS, Blame.UNKNOWN, Blame.MODEL)
_LESSER_RANKS = (Rank.HISTORY_ALTERED, Rank.COSMETIC, Rank.SLOW)  # these alone fail no turn
_MAX_PROSE_TURNS_READ = 20


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """One cause, the turns that it explains, and its fix."""

    fix_context: FixContext
    turns: int
    evidence: str  # that of the first example
    guess: bool
    examples: Sequence[str]  # turn ids
    runs: Sequence[str]
    notes: Sequence[str] = ()
    harness_steps: Sequence[FixStep] = ()  # settings of the harness that was recorded
    origin: str | None = None  # the turn whose broken call poisoned the history
    symptoms: Mapping[str, int] = field(default_factory=dict)  # what it leads to, and in how many turns
    is_repaired: bool = False  # --repair kept it from the harness
    is_repaired_later: bool = False  # --repair got later turns past it, so no other channel is needed
    arguments: str = ""  # those that keep a command to the selected turns

    @property
    def cause(self) -> str:
        return self.fix_context.cause

    @property
    def reason(self) -> str:
        return self.fix_context.reason or self.cause

    @property
    def blame(self) -> Blame:
        return self.fix_context.blame

    @property
    def headline(self) -> str:
        return self.fix_context.entry.headline

    @property
    def steps(self) -> list[FixStep]:
        """The fix of the fault itself, and then the channel that avoids it."""
        steps = [*self.harness_steps, *server_fixes(self.fix_context), *self.workarounds]
        command = f"`turntap diagnose {self.arguments}".rstrip()
        return [step._replace(words=step.words.replace("`turntap diagnose", command)) for step in steps]

    @property
    def workarounds(self) -> list[FixStep]:
        return [] if self.is_repaired or self.is_repaired_later else workarounds(self.fix_context)

    def record(self) -> Json:
        return {
            "cause": self.cause,
            "blame": self.blame,
            "turns": self.turns,
            "headline": self.headline,
            "evidence": self.evidence,
            "guess": self.guess,
            "fix": fix_text(self.steps),
            "examples": list(self.examples),
            "origin": self.origin,
            "notes": list(self.notes),
            "runs": list(self.runs),
            "upstream": self.fix_context.upstream,
            "model": self.fix_context.model,
            "stack": self.fix_context.stack.name,
            "stack_version": self.fix_context.stack.version,
            "dialect": self.fix_context.dialect,
            "reason": self.reason,
            "where": self.fix_context.where,
            "symptoms": dict(self.symptoms),
            "repaired": self.is_repaired,
        }


@dataclass(frozen=True)
class Diagnoses:
    """Every diagnosis of a set of turns."""

    diagnoses: Sequence[Diagnosis]  # first the one that explains most failed turns
    turns: int
    runs: int
    notes: Sequence[str] = ()  # worth knowing, and no turn's first cause
    missing: int = 0  # exchanges that were lost, have no verdict, or failed in the window for an earlier turn
    only_prose: bool = False  # an arm made no call, and nothing shows that it needed one
    plays: int = 0  # of a study, those that finished
    tasks: Sequence[FailedPlays] = ()  # the arms in which a task failed, which may have no diagnosis
    subset: Subset | None = None
    server_changes: Sequence[ChangedServer] = ()  # those with which `healthy` fell, the newest first

    def record(self) -> Json:
        """Return the JSON. For a healthy run it is `{"diagnoses": []}` and no more."""
        record: Json = {"diagnoses": [diagnosis.record() for diagnosis in self.diagnoses]}
        if self.server_changes:
            record["server_changes"] = [each.record() for each in self.server_changes]
        if self.tasks:
            record["tasks"] = [arm.record() for arm in self.tasks]
        if self.subset:
            record["selection"] = self.subset.record()
        if self.notes:
            record["notes"] = list(self.notes)
        return record if self.turns else record | {"empty": True}


def diagnose_runs(store: Store, selections: Sequence[Selection] = ()) -> Diagnoses:
    """Diagnose the selected runs. With no selection, that is every run but the side runs."""
    # A play is left unfinished when its server dies, and its turns show that.
    with store.table(selections, COLUMNS, keep_unfinished=True) as table:
        return diagnose_table(store, table, selections)


def diagnose_table(store: Store, table: TurnTable, selections: Sequence[Selection]) -> Diagnoses:
    """Diagnose the selected runs, given their table."""
    found, subset = diagnose(table, store.selected_runs(selections), store), shared_subset(selections)
    if subset is None:
        return found
    diagnoses = [replace(each, arguments=subset.arguments) for each in found.diagnoses]
    changes = [replace(each, subset=subset) for each in found.server_changes]
    notes = [subset.describe(), *found.notes]
    missing = found.missing + subset.earlier.attempts
    return replace(
        found, diagnoses=diagnoses, server_changes=changes, notes=notes, missing=missing, subset=subset
    )


def diagnose(table: TurnTable, runs: Sequence[Run] = (), store: Store | None = None) -> Diagnoses:
    """Diagnose a table of turns, and note any warnings about the `runs` that they come from.

    The store supplies the few requests that must be read. Without one, the verdicts alone decide.
    """
    groups = group_by_cause(table, store)
    never_called = [group for group in groups.only_prose if not store or _needed_a_call(group, store)]
    roots = [*fold_symptoms(table, groups.failed), *never_called, *keep_frequent_breaks(table, groups.slow)]
    diagnoses = sorted(
        (_make_diagnosis(group, store) for group in (*roots, *groups.repaired)), key=_importance
    )
    notes = [warning.message for run in runs for warning in run_warnings(run)]
    server_changes, doubts = word_falls(find_health_falls(table, store))
    notes += [*doubts, *_retry_notes(table), *_finding_notes(table)]
    if unfinished := sum(arm.plays for arm in table.unfinished):
        notes.append(
            f"{counted(unfinished, 'play')} did not finish, so whether the task succeeded is not known."
        )
    if unchecked := table.count(_has_unchecked_calls):
        notes.append(
            f"The arguments in {counted(unchecked, 'turn')} were not checked. `turntap show ID` says why."
        )
    if store and not diagnoses and any(store.is_redacted(run.name) for run in runs):
        notes.append(
            "This is a redacted export, which can hide faults such as a cut prompt. Diagnose the original."
        )
    return Diagnoses(
        diagnoses,
        turns=len(table),
        runs=len({kind.run for kind in table.kinds}),
        notes=notes,
        missing=sum(run.lost + run.unclassified + run.waiting for run in runs),
        only_prose=len(never_called) < len(groups.only_prose),
        plays=len(table.plays),
        tasks=find_failed_plays(table, never_called, runs),
        server_changes=server_changes,
    )


def _importance(diagnosis: Diagnosis) -> tuple[int, ...]:
    entry = CATALOGUE[diagnosis.cause]
    tier = 0
    if isinstance(entry, FindingEntry) and entry.rank in _LESSER_RANKS and not diagnosis.symptoms:
        tier = entry.rank
    elif diagnosis.is_repaired:
        tier = 1  # after all that failed a turn
    # In a tie, a refusal is more likely than a finding to be what stopped the harness.
    is_finding = isinstance(entry, FindingEntry)
    return tier, -diagnosis.turns, _BLAME_ORDER.index(diagnosis.blame), is_finding


def _needed_a_call(only_prose: CauseGroup, store: Store) -> bool:
    if any(follows_tool_result(store, turn) for turn in only_prose.examples):
        return False  # a call was made before the recording began
    rows = only_prose.rows
    spread = rows[:: -(-len(rows) // _MAX_PROSE_TURNS_READ)]
    return any(is_call_missing(store, turn) for turn in only_prose.table.read_rows(spread))


def _make_diagnosis(group: CauseGroup, store: Store | None) -> Diagnosis:
    table, rows = group.table, group.rows
    fault, cost_notes, harness_steps = read_slowness(group, store)
    first, _ = group.kinds[0]
    origin = _find_broken_call(table, rows) if fault.cause == Cause.BAD_HISTORY else None
    context = FixContext(
        cause=fault.cause,
        reason=fault.reason,
        where=fault.where,
        blame=fault.blame,
        stack=group.latest_stack(),
        model=first.model,
        upstream=first.upstream,
        channel=first.channel,
        api=first.api,
        tools_sent=first.tools_sent,
        turns=len(rows),
        repairable_turns=group.count_repairable() if group.is_about_calls else None,
        quoted_turns=group.count_repairable(if_quotes_accepted=True) if group.is_about_calls else 0,
        dialect=group.commonest_dialect(),
    )
    if fault.cause in PROMPT_TOO_LONG:
        [latest] = table.read_rows(rows[-1:])
        requested = recorded_context(store, latest) if store else None
        context = replace(context, tokens=_largest_request(group), requested_context=requested)
    if depends_on_harness(context):
        example = read_exchange(store, group.examples[0]) if store else None
        harness_steps = [*harness_steps, *harness_fixes(context, example)]
    return Diagnosis(
        fix_context=context,
        turns=len(rows) + group.later_turns,
        evidence=fault.evidence,
        guess=fault.guess,
        examples=[turn.id for turn in group.examples],
        runs=list(dict.fromkeys(turn.run for turn, _ in group.kinds)),
        notes=[*_group_notes(group, origin), *cost_notes],
        harness_steps=harness_steps,
        origin=origin,
        symptoms={str(code): turns for code, turns in group.symptoms.most_common()},
        is_repaired=group.is_repaired,
        is_repaired_later=group.is_repaired_later,
    )


def _largest_request(group: CauseGroup) -> int:
    """Return the context that the group's runs need on its model, whether or not that turn is in the group."""
    settings = {(turn.run, turn.upstream, turn.model) for turn, _ in group.kinds}
    is_alike = group.table.evaluate(lambda kind: (kind.run, kind.upstream, kind.model) in settings)
    return int(group.table["context_needed"][is_alike].max())


def _group_notes(group: CauseGroup, origin: str | None) -> Iterator[str]:
    if origin:
        poisons = "which poisons every later request that repeats it"
        yield f"Turn {origin[:SHORT_ID]} made a call with broken arguments, {poisons}."
    if group.is_repaired_later:
        yield "--repair cannot ask again once output has reached the harness. It bypassed the parser in later turns."
    code = FindingCode.CALL_IGNORED
    ignored = sum(len(rows) for turn, rows in group.kinds if any(f.code is code for f in turn.findings))
    if ignored and group.fault.cause != code:
        yield f"{counted(ignored, 'episode')} ended there, on a call that the harness never ran."
    if group.fault.cause == Cause.CLIENT_TIMEOUT and group.deployment.max_latency:
        yield f"The replies that did finish took up to {duration(group.deployment.max_latency)}."


def _has_unchecked_calls(turn: TurnKind) -> bool:
    return turn.counted and turn.attempted_call and call_validity(turn) is None


def _finding_notes(table: TurnTable) -> Iterator[str]:
    """Yield a sentence for each finding that is worth knowing, and made no turn fail."""
    evidence: dict[FindingCode, str] = {}
    turns: Counter[FindingCode] = Counter()
    for kind, count in table.count_kinds():
        for finding in table.example(kind).findings:
            if finding.code.entry.rank is Rank.NOTE:
                evidence.setdefault(finding.code, finding.evidence)
                turns[finding.code] += count
    for code, count in turns.items():
        yield f"{code.entry.headline}, in {counted(count, 'turn')}. {evidence[code]}"


def _retry_notes(table: TurnTable) -> Iterator[str]:
    retried = 0
    hidden: Counter[str] = Counter()
    for kind, count in table.count_kinds():
        failed = [
            outcome for outcome in kind.attempt_outcomes if outcome not in ANSWERED and outcome != RESENT
        ]
        if failed and kind.outcome in ANSWERED and kind.harness_attempts > 1:
            retried += count
            for outcome in failed:
                hidden[outcome] += count
    if retried:
        listed = ", ".join(f"{count:,} {outcome}" for outcome, count in hidden.most_common())
        yield f"Retries hid failures in {counted(retried, 'turn')}: {listed}."


def _find_broken_call(table: TurnTable, refused: Column) -> str | None:
    """Return the id of the turn whose broken call got a history refused, if there is one.

    That is the latest such turn before the first refused row that follows one in its episode.
    """
    is_broken = table.evaluate(lambda kind: any(call.arguments is None for call in table.example(kind).calls))
    broken, episode = np.flatnonzero(is_broken), table["episode"]
    first_broken = np.full(episode.max() + 1, len(table))
    np.minimum.at(first_broken, episode[broken], broken)
    after_broken = refused[first_broken[episode[refused]] < refused]
    if not len(after_broken):
        return None
    row = after_broken[0]
    earlier = broken[(broken < row) & (episode[broken] == episode[row])]
    [turn] = table.read_rows(earlier[-1:])
    return turn.id
