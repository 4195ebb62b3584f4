"""Finds where a server's version or template changed within a run, and `healthy` fell with it.

Each arm is read alone, so another model, channel or server is never on one side only. The episodes before a change
are compared with those after it, as `compare` does with unpaired runs.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np

from turntap.analysis.compare.change import MIN_EPISODES, RateChange, unpaired_change
from turntap.analysis.health import is_healthy
from turntap.analysis.interval_choice import IntervalChoice, using_interval
from turntap.analysis.senders import name_senders
from turntap.analysis.statistics import Rate, estimate_rate
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.first_cause import first_cause
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn_table import NO_PLAY, Column, EpisodeGroups, TurnTable
from turntap.store.store import Store

_MAX_EPISODES = 1000  # on each side: those nearest to the change
_MAX_RECURRENCES = 3  # of one change. More means that two servers share the address
_MIN_TURNS = 4  # a state with fewer, between two others, was a step on the way
# In log-likelihood. Where a fall does begin at the change, another start fits this much better in about 5% of runs.
_MAX_BETTER_FIT = 3.7
# Every change is tested, unasked. So the interval must not only exclude zero, but clear it by this much.
_MIN_FALL = 0.02
_LARGE_FALL = 0.5  # worth a note even where the episodes are too few to judge
_MIN_RECOVERY, _MIN_SURE_RECOVERY = 0.75, 0.3  # as shares of a fall: the estimate, and its interval's low end
_MAX_CAUSES = 3
_MIN_SHARE_OF_FALL = 0.1


class RisenCause(NamedTuple):
    """A first cause, and the share of turns that it explains on each side, as a mean over episodes."""

    reason: str
    before: float
    after: float


@dataclass(frozen=True, kw_only=True)
class HealthFall:
    """A change of server, and how `healthy` fell across it."""

    last_before: ClassifiedTurn  # the last turn known to be on the old server
    first_after: ClassifiedTurn
    next_change: ClassifiedTurn | None  # the first turn after a later change
    before: Rate
    after: Rate
    change: RateChange
    causes: Sequence[RisenCause]
    has_recovered: bool  # later, with no other change of server

    @property
    def is_proven(self) -> bool:
        return _is_proven(self.change)


class _SideEpisode(NamedTuple):
    """An episode's turns on one side of a change."""

    number: int
    rows: Column
    healthy: int


def find_health_falls(table: TurnTable, store: Store | None = None) -> list[HealthFall]:
    """Return the proven falls, and each arm's latest if it is large and has too few episodes. The newest is first."""
    arms: defaultdict[Hashable, list[int]] = defaultdict(list)
    for number, kind in enumerate(table.kinds):
        arms[kind.run, kind.arm, kind.upstream, kind.model].append(number)
    falls: list[HealthFall] = []
    for numbers in arms.values():
        states = _number_states(table, numbers)
        if states.max() > 0:
            falls += _ArmHistory(table, states, store).find_falls()
    return sorted(falls, key=lambda fall: -fall.first_after.started)


def _number_states(table: TurnTable, kinds: Sequence[int]) -> Column:
    """Number each of the kinds by its server's version and template. The rest, and those that do not tell, get -1."""
    readers: Sequence[Callable[[StackInfo], Hashable]] = (
        lambda stack: stack.version and (stack.name, stack.version),
        lambda stack: stack.template_hash,
    )
    stacks = [table.kinds[number].stack for number in kinds]
    varying = [read for read in readers if len(set(filter(None, map(read, stacks)))) > 1]
    states, numbers = np.full(len(table.kinds), -1), dict[Hashable, int]()
    for kind, stack in zip(kinds, stacks, strict=True):
        state = tuple(read(stack) for read in varying)
        if varying and all(state) and is_healthy(table.example(table.kinds[kind])) is not None:
            states[kind] = numbers.setdefault(state, len(numbers))
    return states


class _ArmHistory:
    """The turns of one arm whose server is known. `states` is from `_number_states`."""

    def __init__(self, table: TurnTable, states: Column, store: Store | None) -> None:
        self._table, self._states, self._store = table, states, store
        self._is_healthy = np.array([bool(is_healthy(table.example(kind))) for kind in table.kinds])

    def find_falls(self) -> Iterator[HealthFall]:
        rows = np.flatnonzero((self._states >= 0)[self._table["kind"]])
        states = self._states[self._table["kind"][rows]]
        starts = np.flatnonzero(np.diff(states, prepend=-1))
        recurrences = Counter(pairwise(states[starts].tolist()))
        sizes = np.diff(starts, append=len(rows))
        is_kept = sizes >= _MIN_TURNS
        is_kept[[0, -1]] = True
        kept = np.repeat(is_kept, sizes)
        rows, states = rows[kept], states[kept]
        starts = np.flatnonzero(np.diff(states, prepend=-1))
        recurrences |= Counter(pairwise(states[starts].tolist()))
        bounds = [*starts.tolist(), len(rows)]
        for start, middle, stop in zip(bounds, bounds[1:], bounds[2:], strict=False):
            if recurrences[states[start], states[middle]] <= _MAX_RECURRENCES:
                following = rows[stop] if stop < len(rows) else None
                if fall := self._judge(rows[start:middle], rows[middle:stop], following):
                    yield fall

    def _judge(self, old: Column, new: Column, following: int | None) -> HealthFall | None:
        before, after = (
            self._episodes(old, slice(-_MAX_EPISODES, None)),
            self._episodes(new, slice(_MAX_EPISODES)),
        )
        # An episode on both sides is left out: its later turns may be its harder ones.
        shared = set(np.intersect1d(self._episode_numbers(old), self._episode_numbers(new)).tolist())
        whole = [[each for each in side if each.number not in shared] for side in (before, after)]
        for sides, may_prove in ((whole, True), ((before, after), False)):
            matched = self._match(*sides)
            rates = [[each.healthy / len(each.rows) for each in side] for side in matched]
            if not all(rates):
                continue
            with using_interval(IntervalChoice.GAFFKE):  # a bootstrap is too narrow to decide by
                change = unpaired_change(*rates)
            if _is_proven(change):
                is_worth_telling = may_prove
            else:
                is_few = change.episodes < MIN_EPISODES
                is_worth_telling = is_few and following is None and change.change <= -_LARGE_FALL
            if is_worth_telling and _begins_between(*rates):
                has_recovered = _recovers(rates[0], [*rates[1], *self._latest_rates(new, matched)])
                return self._describe(matched, change, [old[-1], new[0]], following, has_recovered)
            if change.episodes >= MIN_EPISODES:
                break
        return None

    def _latest_rates(self, new: Column, compared: Sequence[Sequence[_SideEpisode]]) -> list[float]:
        """Return the rates of the new server's last episodes, if they came after those compared and are like them."""
        last = compared[1][-1].rows[0]
        later = [each for each in self._episodes(new, slice(-_MAX_EPISODES, None)) if each.rows[0] > last]
        return [each.healthy / len(each.rows) for each in self._match(later, compared[1])[0]]

    def _episode_numbers(self, rows: Column) -> Column:
        """Number the rows' episodes as `healthy` counts them: with their side calls, and a study's by play."""
        table = self._table
        numbers, plays = (
            (table["episode"] if table.families is None else table.families)[rows],
            table.play_numbers[rows],
        )
        return np.where(plays == NO_PLAY, numbers + len(table.plays), plays)

    def _episodes(self, rows: Column, wanted: slice) -> list[_SideEpisode]:
        """Return some of the rows' episodes, in order of first turn."""
        numbers = self._episode_numbers(rows)
        is_wanted = np.isin(numbers, numbers[np.sort(EpisodeGroups(numbers).firsts)[wanted]])
        by_episode: defaultdict[int, list[int]] = defaultdict(list)
        for number, row in zip(numbers[is_wanted].tolist(), rows[is_wanted].tolist(), strict=True):
            by_episode[number].append(row)
        return [
            _SideEpisode(number, np.array(own), int(self._is_healthy[self._table["kind"][own]].sum()))
            for number, own in by_episode.items()
        ]

    def _match(
        self, before: Sequence[_SideEpisode], after: Sequence[_SideEpisode]
    ) -> list[list[_SideEpisode]]:
        """Keep the same mix of traffic on both sides, so that a new agent's failures are not laid on the server."""
        traffic = [self._describe_traffic(side) for side in (before[::-1], after)]
        if len({*traffic[0], *traffic[1]}) == 1:
            return [list(before), list(after)]
        kept = []
        for side, labels in zip((before[::-1], after), traffic, strict=True):
            room, chosen = Counter(traffic[0]) & Counter(traffic[1]), []
            for episode, label in zip(side, labels, strict=True):
                if room[label]:
                    room[label] -= 1
                    chosen.append(episode)
            kept.append(chosen)
        return [kept[0][::-1], kept[1]]

    def _describe_traffic(self, episodes: Sequence[_SideEpisode]) -> list[Hashable]:
        """Return each episode's agent, its API, and whether it offered tools."""
        seqs = [int(self._table["seq"][each.rows[0]]) for each in episodes]
        agents = name_senders(self._store, seqs) if self._store else [None] * len(seqs)
        kinds = (self._kinds(each) for each in episodes)
        return [
            (agent, own[0].api, any(kind.offered for kind in own))
            for agent, own in zip(agents, kinds, strict=True)
        ]

    def _kinds(self, episode: _SideEpisode) -> list[TurnKind]:
        return [self._table.kinds[number] for number in self._table["kind"][episode.rows].tolist()]

    def _describe(
        self,
        sides: Sequence[Sequence[_SideEpisode]],
        change: RateChange,
        edge: Sequence[int],
        following: int | None,
        has_recovered: bool,
    ) -> HealthFall:
        last_before, first_after, *later = self._table.read_rows(
            [*edge, *([] if following is None else [following])]
        )
        before, after = (estimate_rate((each.healthy, len(each.rows), 0) for each in side) for side in sides)
        assert before and after, "Each side has an episode."
        old, new = map(self._cause_shares, sides)
        risen = sorted(new, key=lambda reason: (old[reason] - new[reason], reason))[:_MAX_CAUSES]
        least = -change.change * _MIN_SHARE_OF_FALL
        return HealthFall(
            last_before=last_before,
            first_after=first_after,
            next_change=next(iter(later), None),
            before=before,
            after=after,
            change=change,
            has_recovered=has_recovered,
            causes=[
                RisenCause(reason, round(old[reason], 10), round(new[reason], 10))
                for reason in risen
                if new[reason] - old[reason] >= least
            ],
        )

    def _cause_shares(self, episodes: Sequence[_SideEpisode]) -> defaultdict[str, float]:
        kinds = np.concatenate([self._table["kind"][each.rows] for each in episodes])
        sizes = [len(each.rows) for each in episodes]
        weights = np.bincount(kinds, np.repeat(1 / np.array(sizes), sizes) / len(episodes))
        shares: defaultdict[str, float] = defaultdict(float)
        for number in np.flatnonzero(weights).tolist():
            if fault := first_cause(self._table.example(self._table.kinds[number])):
                shares[str(fault.code)] += float(weights[number])
        return shares


def _is_proven(change: RateChange) -> bool:
    return change.ci_high <= -_MIN_FALL


def _begins_between(before: Sequence[float], after: Sequence[float]) -> bool:
    """Return whether a fall that begins between the two lists of rates fits about as well as one at any other place."""
    fit, steps = _fit_steps([*before, *after])
    return bool(fit[steps < 0].max(initial=-np.inf) - fit[len(before) - 1] <= _MAX_BETTER_FIT)


def _recovers(before: Sequence[float], after: Sequence[float]) -> bool:
    """Return whether the rates after a fall surely rise again, and most of the way back."""
    fit, steps = _fit_steps(after)
    if not (steps > 0).any():
        return False
    start = int(np.where(steps > 0, fit, -np.inf).argmax()) + 1
    with using_interval(IntervalChoice.GAFFKE):
        dip = unpaired_change(after[start:], after[:start])
    fall = fmean(before) - dip.b
    return -dip.change >= _MIN_RECOVERY * fall and -dip.ci_high >= _MIN_SURE_RECOVERY * fall


def _fit_steps(values: Sequence[float]) -> tuple[Column, Column]:
    """For each place between two rates, return how well one step there fits them all, and that step."""
    rates = np.array(values)
    sizes, sums = np.arange(1, len(rates)), np.cumsum(rates)[:-1]
    later_sizes, later_sums = len(rates) - sizes, rates.sum() - sums
    fit = _log_likelihood(sums, sizes) + _log_likelihood(later_sums, later_sizes)
    return fit, later_sums / later_sizes - sums / sizes


def _log_likelihood(sums: Column, sizes: Column) -> Column:
    """Take each episode for one trial, which can only overstate how much their rates vary."""
    mean = np.clip(sums / sizes, 1e-12, 1 - 1e-12)
    fit: Column = sums * np.log(mean) + (sizes - sums) * np.log1p(-mean)
    return fit
