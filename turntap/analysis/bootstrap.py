"""The intervals of `--interval bootstrap`: a percentile bootstrap, or Wilson's where all episodes are equal."""

from collections import Counter
from math import sqrt

import numpy as np

DRAWS = 10_000  # resamples in a bootstrap
SEED = 0
_Z_95 = 1.959963984540054
_MAX_CELLS_IN_MEMORY = 100_000
_MIN_COMMON_COUNT = 8  # a cell of a multinomial draw costs about as much as this many picks
_MAX_UNPOOLED_RARE_VALUES = 50


def percentile_interval(counts: Counter[float]) -> tuple[float, float]:
    """Return the percentile interval of the mean, given how many episodes have each value.

    A resample is a multinomial draw over the distinct values, so the episodes' order and number cost nothing.
    Where many values are rare, they are pooled in the last cell of that draw, and each pick from it is a second draw.
    """
    rare = sorted(value for value, count in counts.items() if count < _MIN_COMMON_COUNT)
    pooled = rare if len(rare) > _MAX_UNPOOLED_RARE_VALUES else []
    pool = np.array([value for value in pooled for _ in range(counts[value])])
    values = sorted(counts.keys() - set(pooled))
    cells = [counts[value] for value in values]
    if pooled:
        cells.append(len(pool))
    episodes = counts.total()
    random = np.random.default_rng(SEED)
    batch_size = max(1, _MAX_CELLS_IN_MEMORY // (len(values) + len(pool)))
    sums = []
    for done in range(0, DRAWS, batch_size):
        drawn = random.multinomial(episodes, np.array(cells) / episodes, size=min(batch_size, DRAWS - done))
        sums.append((drawn[:, : len(values)] * values).sum(axis=1))
        if pooled:
            ends = np.cumsum(drawn[:, -1])
            running_sum = np.concatenate([[0], pool[random.integers(len(pool), size=ends[-1])].cumsum()])
            sums[-1] += np.diff(running_sum[ends], prepend=0)
    low, high = np.quantile(np.concatenate(sums) / episodes, [0.025, 0.975])
    return float(low), float(high)


def wilson_interval(rate: float, episodes: int) -> tuple[float, float]:
    """Return the interval of a rate that every episode has."""
    weight = _Z_95**2 / episodes
    margin = sqrt(weight * rate * (1 - rate) + weight**2 / 4)
    # At 0 and at 1, rounding would leave the rate just outside.
    low = (rate + weight / 2 - margin) / (1 + weight) if rate > 0 else 0.0
    high = (rate + weight / 2 + margin) / (1 + weight) if rate < 1 else 1.0
    return low, high


def wilson_change_interval(change: float, episodes: int) -> tuple[float, float]:
    """Return the interval of a change that every episode has."""
    # Wilson's bound on the share of episodes that are unlike all those seen, put at either extreme.
    unseen = _Z_95**2 / (episodes + _Z_95**2)
    return change - unseen * (1 + change), change + unseen * (1 - change)
