"""Predicting how much a row may lose by chance, from two runs of one setting.

Each unit differs between the runs by some amount, mostly by none. A third run's differences are drawn from those by a
Bayesian bootstrap, each as likely a gain as a loss. Two runs can agree by luck, so a difference that was not seen is
added to them. benchmarks/gate.py checks the false-alarm rate that comes of this.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turntap.analysis.gate.summary import SummaryRow, SweepSummary

Losses = NDArray[np.float64]
"""Equally likely losses of a row, in points or tools, the largest first."""

_UNSEEN_WEIGHT = 1.0  # in units
_JEFFREYS_WEIGHT = 0.5
_SEED = 0
_MAX_AMOUNTS = 12  # more distinct differences than this are rounded up, since each costs time
_MAX_CELLS_IN_MEMORY = 500_000


class Noise(NamedTuple):
    """How the units of a row differed between two runs."""

    units: int
    differences: tuple[tuple[float, float], ...]  # each amount above zero, with how many units have it
    unseen: float = 1.0  # the amount of the difference that is added
    unseen_weight: float = _UNSEEN_WEIGHT


def paired_noise(first: SummaryRow, second: SummaryRow, repeats: int) -> Noise:
    """Return the noise of a row whose units are the same in both runs."""
    a, b = (row.missed | dict.fromkeys(row.left_out, _typical_share(row)) for row in (first, second))
    absent = set(first.left_out) & set(second.left_out)
    amounts = Counter(abs(a.get(unit, 1) - b.get(unit, 1)) for unit in (a | b).keys() - absent)
    return Noise(min(first.size, second.size), _tidy(amounts), 1 / sqrt(repeats))


def unpaired_noise(first: SummaryRow, second: SummaryRow) -> Noise:
    """Return the noise of a row whose units cannot be matched: that between any two units of either run."""
    shares = _count_shares(first) + _count_shares(second)
    units, total = min(first.size, second.size), first.size + second.size
    amounts: dict[float, float] = {}
    for one, ones in shares.items():
        for other, others in shares.items():
            amount = abs(one - other)
            amounts[amount] = amounts.get(amount, 0) + units * ones * others / (total * (total - 1))
    return Noise(units, _tidy(amounts))


def _typical_share(row: SummaryRow) -> float:
    """Return the mean share that went well. A unit with that share moves the rate as little as one left out."""
    return 1 - sum(1 - share for share in row.missed.values()) / row.size


def _count_shares(row: SummaryRow) -> Counter[float]:
    if row.histogram:
        return Counter({percentage / 100: count for percentage, count in row.histogram.items()})
    if row.missed:
        shares = Counter(round(share, 2) for share in row.missed.values())
        return shares + Counter({1.0: row.size - len(row.missed)})
    # Only the rate is known, so take the units that vary the most.
    ones = round(row.size * (row.rate or 0))
    return Counter({1.0: ones, 0.0: row.size - ones})


def _tidy(amounts: Mapping[float, float]) -> tuple[tuple[float, float], ...]:
    """Sort the amounts, drop zero, and merge those that are close."""
    distinct = {round(amount, 9) for amount in amounts} - {0}
    step = max(distinct) / _MAX_AMOUNTS if len(distinct) > _MAX_AMOUNTS else None
    merged: dict[float, float] = {}
    for amount, count in amounts.items():
        if round(amount, 9) and count:
            key = round(step * np.ceil(amount / step - 1e-9) if step else amount, 9)
            merged[key] = merged.get(key, 0) + count
    return tuple(sorted(merged.items()))


@lru_cache(maxsize=256)
def predict_losses(noise: Noise, units: int, draws: int) -> Losses:
    """Return what a row of this many units may lose, if they differ as the noise's units did."""
    amounts = np.array([*(amount for amount, _ in noise.differences), noise.unseen])
    counts = [count for _, count in noise.differences]
    # Some units may also agree where none was seen to.
    weights = [*counts, noise.unseen_weight, max(0, noise.units - sum(counts)) + _JEFFREYS_WEIGHT]
    random, batch, sums = np.random.default_rng(_SEED), _MAX_CELLS_IN_MEMORY // len(weights), []
    for done in range(0, draws, batch):
        chances = random.dirichlet(weights, min(batch, draws - done))
        differing = random.multinomial(units, chances)[:, :-1]
        sums.append(((2 * random.binomial(differing, 0.5) - differing) * amounts).sum(axis=1))
    return _largest_first(100 * np.concatenate(sums) / units)


def predict_category_losses(own: Noise, suite: Noise, draws: int) -> Losses:
    """Return what a category may lose: as its own cases differed, or as the whole suite's did, if that is more."""
    own = own._replace(unseen_weight=_UNSEEN_WEIGHT * sqrt(own.units / suite.units))
    return np.maximum(predict_losses(own, own.units, draws), predict_losses(suite, own.units, draws))


def predict_limit_losses(first: SweepSummary, second: SweepSummary, draws: int) -> Losses:
    """Return how many tools a third sweep's limit may fall below the higher of these two."""
    random = np.random.default_rng(_SEED)
    one, other = ([(n.requests, n.served, n.right) for n in each.sizes] for each in (first, second))
    requests, served, right = (np.array(one) + np.array(other)).T
    shape = (draws, len(requests))

    def draw_successes(trials: NDArray[np.int64], seen: NDArray[np.int64], of: NDArray[np.int64]) -> Losses:
        chances = random.beta(seen + _JEFFREYS_WEIGHT, of - seen + _JEFFREYS_WEIGHT, shape)
        return random.binomial(trials, chances) / np.maximum(trials, 1)

    asked = np.maximum(requests // 2, 1)
    served_rates = draw_successes(asked, served, requests)
    right_rates = draw_successes(np.rint(served_rates * asked).astype(np.int64), right, served)
    held = np.minimum(steps_held(served_rates, first.hold), steps_held(right_rates, first.hold))
    limits = np.array([0, *(each.size for each in first.sizes)], float)[held]
    return _largest_first(max(first.limit, second.limit) - limits)


def steps_held(rates: NDArray[np.float64], hold: float) -> NDArray[np.intp]:
    """Count the sizes that hold in each row of rates, by the rule of `sweep_curves.find_limit`."""
    sums = np.pad(np.cumsum(rates - hold, axis=1), ((0, 0), (1, 0))).round(9)
    held: NDArray[np.intp] = rates.shape[1] - sums[:, ::-1].argmax(axis=1)
    return held


def either_loss(checks: Sequence[Losses]) -> Losses:
    """Return the losses of a row that fails on any of these checks. Their chances are added, which is cautious."""
    return checks[0] if len(checks) == 1 else _largest_first(np.concatenate(checks))[: len(checks[0])]


def share_false_alarms(rows: Iterable[tuple[Losses, float]], rate: float) -> list[float]:
    """Return the tightest budgets whose chances of being exceeded add up to at most `rate`.

    Each row comes with its weight. A small row cannot use its part exactly, so what it leaves goes to the others.
    """
    weighted = list(rows)
    ascending = [-losses for losses, _ in weighted]

    def budgets(level: float) -> list[float]:
        return [float(losses[int(min(level * weight, rate) * len(losses))]) for losses, weight in weighted]

    def chance(level: float) -> float:
        pairs = zip(ascending, budgets(level), strict=True)
        return sum(int(losses.searchsorted(-budget)) / len(losses) for losses, budget in pairs)

    low, high = 0.0, rate / min(weight for _, weight in weighted)
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (middle, high) if chance(middle) <= rate else (low, middle)
    return budgets(low)


def _largest_first(losses: Losses) -> Losses:
    return np.sort(losses.round(6))[::-1]
