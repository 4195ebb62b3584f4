"""95% intervals for a mean over episodes."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum
from math import sqrt
from typing import NamedTuple

DRAWS = 10_000
SEED = 0
_Z = 1.959963984540054
_CELLS_AT_ONCE = 100_000
_RARE = 8  # a cell of a multinomial draw costs about as much as this many picks
_MANY = 50


class Method(StrEnum):
    BOOTSTRAP = "bootstrap"
    WILSON = "wilson"
    MOVER = "mover"  # two independent intervals, combined


class Interval(NamedTuple):
    low: float
    high: float
    method: Method


def rate_interval(rates: Iterable[float]) -> Interval:
    """Given each episode's rate."""
    counts = Counter(rates)
    if len(counts) > 1:
        return _bootstrap(counts)
    [(rate, episodes)] = counts.items()
    weight = _Z**2 / episodes
    reach = sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    low, high = ((rate + weight / 2 + side * reach) / (1 + weight) for side in (-1, 1))
    # At 0 and at 1, rounding would leave the rate just outside.
    return Interval(low if rate > 0 else 0.0, high if rate < 1 else 1.0, Method.WILSON)


def change_interval(changes: Iterable[float]) -> Interval:
    """Given each episode's change in a rate, from -1 to 1."""
    counts = Counter(round(change, 12) for change in changes)  # 0.3 - 0.2 is the same change as 0.1
    if len(counts) > 1:
        return _bootstrap(counts)
    # Wilson's bound on the share of episodes that are unlike all those seen, put at either extreme.
    [(change, episodes)] = counts.items()
    unlike = _Z**2 / (episodes + _Z**2)
    return Interval(change - unlike * (1 + change), change + unlike * (1 - change), Method.WILSON)


def _bootstrap(counts: Counter[float]) -> Interval:
    """A resample is a multinomial draw over the distinct values, so the episodes' order and number cost nothing.

    Where many values are rare, they share one cell of that draw, and each pick from it is a second draw.
    """
    import numpy as np

    rare = sorted(value for value, count in counts.items() if count < _RARE)
    pool = np.array([value for value in rare for _ in range(counts[value])] if len(rare) > _MANY else [])
    values = sorted(counts.keys() - set(pool.tolist()))
    episodes = counts.total()
    shares = np.array([counts[value] for value in values] + [len(pool)] * bool(len(pool))) / episodes
    random = np.random.default_rng(SEED)
    block = max(1, _CELLS_AT_ONCE // (len(values) + len(pool)))
    sums = []
    for done in range(0, DRAWS, block):
        drawn = random.multinomial(episodes, shares, size=min(block, DRAWS - done))
        sums.append((drawn[:, : len(values)] * values).sum(axis=1))
        if len(pool):
            ends = np.cumsum(drawn[:, -1])
            running = np.concatenate([[0], pool[random.integers(len(pool), size=ends[-1])].cumsum()])
            sums[-1] += np.diff(running[ends], prepend=0)
    low, high = np.quantile(np.concatenate(sums) / episodes, [0.025, 0.975])
    return Interval(float(low), float(high), Method.BOOTSTRAP)
