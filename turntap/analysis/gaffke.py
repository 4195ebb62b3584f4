"""Gaffke's lower confidence bound for the mean of values that cannot be negative.

Add one value of zero to the sample, and give every value a random exponential weight, as a Bayesian bootstrap does.
The bound is a quantile of the weighted mean. The added zero stands for the worst that a small sample can miss.
On values that are all 0 or 1, this is the Clopper-Pearson bound.

Nothing is drawn at random here. The chance that the weighted mean lies below a number is an integral of the weights'
moment generating function, which is summed to about ten digits. So a worse sample never gets a higher bound, and the
cost depends only on the number of distinct values.
"""

from collections.abc import Mapping
from math import log, pi

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_DIGITS = 10
_MAX_STEPS = 60
_BLOCK = 1000  # distinct values at a time, to bound memory
_LOG_SHIFTS = np.arange(-36.0, 12.0, 0.5)

# Two hyperbolas that leave the saddle point upwards. One leans left and one right.
_STEP, _LEAN = 0.11, np.array([[-0.4], [0.4]])
_NODES = np.arange(0.5, 112) * _STEP
_PATHS = _LEAN * (np.cosh(_NODES) - 1) + 1j * np.sinh(_NODES)
_SLOPES = _LEAN * np.sinh(_NODES) + 1j * np.cosh(_NODES)


def lower_bound(counts: Mapping[float, int], level: float) -> float:
    """Return a number that exceeds the true mean with a chance of at most `level`, given each value's count."""
    positive = sorted(value for value in counts if value > 0)
    if not positive:
        return 0.0
    largest, total = positive[-1], sum(counts.values())
    if counts[largest] == total:
        return round(largest * float(level ** (1 / total)), _DIGITS)
    above_zero = [counts[value] for value in positive]
    values = np.array([0.0, *positive]) / largest
    weights = np.array([1.0 + total - sum(above_zero), *above_zero])
    return round(largest * _quantile(values, weights, level), _DIGITS)


def _quantile(values: Floats, counts: Floats, level: float) -> float:
    """Return the quantile of the weighted mean, by the secant method on the logarithm of the shift."""

    def try_shift(log_shift: float) -> tuple[float, float]:
        mean, chance = _chance_below(values, counts, float(np.exp(log_shift)))
        return mean, log(chance / level)

    # The chance is roughly a sixth of Chernoff's bound, which is cheap and rises with the shift.
    chernoff = np.concatenate(
        [
            _tilt(values, counts, np.exp(each)[:, None])[2]
            for each in np.array_split(_LOG_SHIFTS, min(len(_LOG_SHIFTS), 1 + len(values) // _BLOCK))
        ]
    )
    previous = float(np.interp(log(6 * level), np.maximum.accumulate(chernoff), _LOG_SHIFTS))
    mean, previous_miss = try_shift(previous)
    current = previous - float(np.copysign(0.05, previous_miss))
    for _ in range(_MAX_STEPS):
        previous_mean, (mean, miss) = mean, try_shift(current)
        if miss == previous_miss:
            break
        back = miss / (miss - previous_miss)  # how far towards the previous point the root lies
        if abs(miss * previous_miss) < 1e-10:
            return mean + back * (previous_mean - mean)
        step = min(1.0, max(-1.0, back * (previous - current)))
        previous, previous_miss, current = current, miss, current + step
    return mean


def _tilt(values: Floats, counts: Floats, shift: Floats) -> tuple[Floats, Floats, Floats]:
    """Return a mean below the sample's, each value's ratio at its saddle point, and the log of Chernoff's bound.

    Weighing each value by 1 / (value + shift) gives a mean whose saddle point is known, so only the shift is sought.
    """
    weights = counts / (values + shift)
    mean = (weights * values).sum(axis=-1, keepdims=True) / weights.sum(axis=-1, keepdims=True)
    ratios = (values + shift) / (mean + shift)
    return mean, ratios, -(counts * np.log(ratios)).sum(axis=-1)


def _chance_below(values: Floats, counts: Floats, shift: float) -> tuple[float, float]:
    """Return the mean that goes with this shift, and the chance that the weighted mean is below it."""
    [mean], ratios, log_chernoff = _tilt(values, counts, np.array([shift]))
    gaps = (values - mean) / ratios
    scale = float((counts * gaps**2).sum()) ** -0.5
    exponent = np.full(_PATHS.shape, log_chernoff, dtype=complex)
    for start in range(0, len(values), _BLOCK):
        gap, count = scale * gaps[start : start + _BLOCK], counts[start : start + _BLOCK]
        x, y = _PATHS.real[..., None] * gap, _PATHS.imag[..., None] * gap
        # log(1 - x - iy) in parts, since numpy's complex logarithm is slow and loses digits near 1.
        exponent -= np.log1p(x * (x - 2) + y * y) @ count / 2 - 1j * (np.arctan2(y, 1 - x) @ count)
    # Both paths have the same integral, but along one the terms may grow huge and cancel.
    side = int(np.exp(np.minimum(exponent.real, 100)).sum(axis=1).argmin())
    terms = np.exp(exponent[side]) * _SLOPES[side] / (1 / ((mean + shift) * scale) - _PATHS[side])
    return float(mean), float(terms.imag.sum()) * _STEP / pi
