"""Estimates how much a channel would change a whole run, from a sample of its failing and passing turns.

Each sampled turn is weighted by how many turns it stands for, and an episode's turns count as one observation.
The test is a Bayesian bootstrap over episodes, with one made-up episode that goes wholly the other way. That episode
stands for what a small sample can miss, such as a rare break among many passing turns. With one turn in each
episode and equal weights, it is the exact sign test. benchmarks/verify.py measures its false alarms.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from turntap.analysis.compare.change import RateChange, Significance
from turntap.analysis.statistics import IntervalMethod

FALSE_ALARM_RATE = 0.025  # over all the channels that one verification tries

_BISECTIONS = 12
_TOLERANCE = 1e-9


class RunSize(NamedTuple):
    """How many turns that offered tools failed and passed in the recording."""

    failing: int
    passing: int


class TurnPair(NamedTuple):
    """Whether one recorded turn was good when it was sent in each of two ways."""

    episode: str
    failed: bool  # in the recording
    before: bool
    after: bool


class RunGain:
    """The change in the share of a run's turns that are good.

    `is_harmless` says that good replies are known to pass unchanged, so the sample need not show that.
    """

    def __init__(self, pairs: Sequence[TurnPair], size: RunSize, *, is_harmless: bool = False) -> None:
        sampled = Counter(pair.failed for pair in pairs)
        recorded = {True: size.failing, False: size.passing}
        self._pairs, self._is_harmless = pairs, is_harmless
        self._weights = [recorded[pair.failed] / sampled[pair.failed] for pair in pairs]
        self._unsampled = sum(count for failed, count in recorded.items() if not sampled[failed])
        self._sizes = self._sum_by_episode([True] * len(pairs))
        self._changes = self._sum_by_episode([pair.after - pair.before for pair in pairs])
        self.change = round(float(self._changes.sum() / self._sizes.sum()), 12) + 0.0  # not -0.0

    def p_value(self) -> float:
        """Return the one-sided p-value for a gain."""
        return _chance_of_no_gain(np.append(self._changes, -self._contrary_episode(1)))

    def is_proven(self, channels: int) -> bool:
        """Return whether there is a gain, allowing for this being the best of so many channels (Bonferroni)."""
        return self.change > 0 and self.p_value() <= FALSE_ALARM_RATE / channels

    def rate_change(self, channels: int) -> RateChange:
        """Return the change with an interval that holds for all the channels at once."""
        low, high = (sign * self._lower_bound(sign, FALSE_ALARM_RATE / channels) + 0.0 for sign in (1, -1))
        before = float(self._sum_by_episode([pair.before for pair in self._pairs]).sum() / self._sizes.sum())
        unproven = Significance.WORSE if high < 0 else Significance.UNCLEAR
        return RateChange(
            a=round(before, 12),
            b=round(before + self.change, 12),
            change=self.change,
            ci_low=low,
            ci_high=high,
            method=IntervalMethod.BAYESIAN_BOOTSTRAP,
            verdict=Significance.BETTER if self.is_proven(channels) else unproven,
            episodes=len(self._sizes),
            turns=len(self._pairs),
            left_out=0,
            fixed=sum(pair.after > pair.before for pair in self._pairs),
            broken=sum(pair.after < pair.before for pair in self._pairs),
        )

    def _sum_by_episode(self, values: Sequence[int]) -> NDArray[np.float64]:
        sums = defaultdict[str, float](float)
        for pair, weight, value in zip(self._pairs, self._weights, values, strict=True):
            sums[pair.episode] += weight * value
        return np.array(list(sums.values()))

    def _contrary_episode(self, sign: int) -> float:
        """Return the size of the made-up episode: one that loses turns if `sign` is 1, or gains them if -1."""
        at_stake = [
            (each.before or not each.failed) if sign > 0 else (each.failed or not each.before)
            for each in self._pairs
        ]
        moved = np.abs(self._changes)
        moved = moved[moved > _TOLERANCE] if moved.max() > _TOLERANCE else self._sizes
        if not any(at_stake) or (sign > 0 and self._is_harmless):
            return max(self._unsampled, _typical_size(moved))
        stakes = self._sum_by_episode(at_stake)
        return max(
            self._unsampled,
            fmean(moved),
            float((stakes**2).sum() / stakes.sum()),  # the episode of a turn picked at random
            *compress(self._weights, at_stake),
        )

    def _lower_bound(self, sign: int, level: float) -> float:
        """Return the largest share that `sign` times the change is shown to exceed."""
        contrary = self._contrary_episode(sign)
        changes, sizes = np.append(sign * self._changes, -contrary), np.append(self._sizes, contrary)
        low, high = -1.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if _chance_of_no_gain(changes - middle * sizes) <= level else (low, middle)
            )
        return low


def _typical_size(changes: NDArray[np.float64]) -> float:
    """Return the size of loss against which gains of these sizes are exactly as convincing as equal ones."""
    low, high = float(changes.min()), float(changes.mean())
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if np.log2(1 + changes / middle).mean() > 1 else (low, middle)
    return high


def _chance_of_no_gain(changes: NDArray[np.float64]) -> float:
    """Return the exact chance that the sum is not positive, if each change has an exponential random weight.

    The gains and the losses are then two series of exponential waits, and this is the chance that the gains end first.
    """
    gains, losses = changes[changes > _TOLERANCE], -changes[changes < -_TOLERANCE]
    ended = np.zeros(len(gains) + 1)  # the chance that this many gains have ended, after `step` waits in all
    ended[0] = 1.0
    for step in range(len(gains) + len(losses) - 1):
        gain = np.arange(max(0, step - len(losses) + 1), min(step + 1, len(gains)))
        loss = losses[step - gain]
        moving = ended[gain] * loss / (gains[gain] + loss)
        ended[gain] -= moving
        ended[gain + 1] += moving
    return float(ended[-1])
