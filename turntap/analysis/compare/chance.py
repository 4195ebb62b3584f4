"""How easily chance alone gives a paired change: two-sided p-values for "both sides are the same setup"."""

from math import erfc, sqrt

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

_TOLERANCE = 1e-9
_STEPS = 120  # sizes are rounded to this many steps. The test stays exact, as the rounding ignores signs.
_MAX_EXACT = 1000  # changed episodes; beyond, the normal approximation takes over


def sign_flip_p_value(changes: Floats) -> float:
    """Return the chance of a total change this large, if each episode's change could as well have the other sign."""
    changes = changes[np.abs(changes) > _TOLERANCE]
    if not len(changes):
        return 1.0
    if len(changes) > _MAX_EXACT:
        return _normal_p_value(float(changes.sum()), float((changes**2).sum()))
    steps = np.round(np.abs(changes) / np.abs(changes).max() * _STEPS, 6)
    sizes = np.maximum(1, np.rint(steps)).astype(np.int64)
    sizes //= np.gcd.reduce(sizes)
    contrary = int(sizes[changes * changes.sum() <= 0].sum())
    chances = np.zeros(contrary + 1)  # of each total of contrary changes, up to the one seen
    chances[0] = 1.0
    for size in sizes.tolist():
        chances[size:] += chances[:-size]
        chances /= 2
    return min(1.0, 2 * float(chances.sum()))


def uneven_repeats_p_value(
    rates: tuple[Floats, Floats], repeats: tuple[Floats, Floats], weights: Floats
) -> float:
    """Return the chance of a total change this large, if each question's repeats were dealt to the sides at random.

    Signs mislead where one side has fewer repeats: a single try usually misses a rare failure that twenty tries show.
    This is the Cochran-Mantel-Haenszel test, which allows for that.
    """
    (a, b), (a_repeats, b_repeats) = rates, repeats
    total = a_repeats + b_repeats
    pooled = (a * a_repeats + b * b_repeats) / total
    dealt = pooled * (1 - pooled) * total / (total - 1) * (1 / a_repeats + 1 / b_repeats)
    variances = np.where(a_repeats != b_repeats, dealt, (b - a) ** 2)
    return _normal_p_value(float((weights * (b - a)).sum()), float((weights**2 * variances).sum()))


def _normal_p_value(total: float, variance: float) -> float:
    return erfc(abs(total) / sqrt(2 * variance)) if variance > 0 else 1.0
