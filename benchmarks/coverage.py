"""How often the 95% intervals hold the true value, by simulation: python benchmarks/coverage.py

An episode has 1 to 8 turns, or 40 if it is long, and its own chance of success. A dead episode fails in every turn.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np

from turntap.analysis import bootstrap
from turntap.analysis.compare.change import unpaired_change
from turntap.analysis.interval_choice import IntervalChoice, using_interval
from turntap.analysis.statistics import change_interval, rate_interval

EPISODES = (4, 8, 30, 100)
CONCENTRATION = 2  # episodes differ widely: two turns of one episode correlate at 1/3
HEALTHY = 0.98
random = np.random.default_rng(0)

Chances = Callable[[int], np.ndarray]  # draws so many episodes' chances of success
Sample = Callable[[], tuple[float, float]]  # computes one simulated run's interval, by the method in use


def varied(mean: float) -> Chances:
    return lambda episodes: random.beta(mean * CONCENTRATION, (1 - mean) * CONCENTRATION, episodes)


def whole(mean: float) -> Chances:
    return lambda episodes: (random.random(episodes) < mean).astype(float)


def healthy_or_dead(dead: float) -> Chances:
    return lambda episodes: HEALTHY * (random.random(episodes) >= dead)


def play(chances: np.ndarray, turns: np.ndarray | int | None = None) -> np.ndarray:
    turns = random.integers(1, 9, len(chances)) if turns is None else turns
    return random.binomial(turns, chances) / turns


def rate(chances: Chances, episodes: int, turns: int | None = None) -> Sample:
    rates = play(chances(episodes), turns).tolist()
    return lambda: rate_interval(rates)[:2]


def paired(before: Chances, after: Callable[[np.ndarray], np.ndarray], repeats: int, episodes: int) -> Sample:
    turns, chances = repeats * random.integers(1, 9, episodes), before(episodes)
    changes = (play(after(chances), turns) - play(chances, turns)).tolist()
    return lambda: change_interval(changes)[:2]


def unpaired(before: Chances, after: Chances, episodes: int) -> Sample:
    a, b = play(before(episodes)).tolist(), play(after(episodes)).tolist()

    def interval() -> tuple[float, float]:
        change = unpaired_change(a, b)
        return change.ci_low, change.ci_high

    return interval


def kill_a_tenth(chances: np.ndarray) -> np.ndarray:
    return chances * (random.random(len(chances)) >= 0.1)


CASES: dict[str, tuple[float, Callable[[int], Sample]]] = {
    **{f"rate {mean}": (mean, partial(rate, varied(mean))) for mean in (0.5, 0.8, 0.95)},
    "rate 0.7, episodes pass or fail whole": (0.7, partial(rate, whole(0.7))),
    "healthy, 1 episode in 10 dead": (HEALTHY * 0.9, partial(rate, healthy_or_dead(0.1))),
    "the same, long episodes": (HEALTHY * 0.9, partial(rate, healthy_or_dead(0.1), turns=40)),
    "healthy, 1 in 30 dead": (HEALTHY * 29 / 30, partial(rate, healthy_or_dead(1 / 30))),
    "paired change 0": (0, partial(paired, varied(0.5), lambda chances: chances, 1)),
    "paired change 0.2": (0.2, partial(paired, varied(0.5), lambda chances: 0.4 + 0.6 * chances, 1)),
    "paired, 1 in 10 dies, 5 repeats": (-HEALTHY / 10, partial(paired, healthy_or_dead(0), kill_a_tenth, 5)),
    "unpaired change 0": (0, partial(unpaired, varied(0.8), varied(0.8))),
    "unpaired change 0.3": (0.3, partial(unpaired, varied(0.5), varied(0.8))),
    "unpaired, 1 in 10 dies": (-HEALTHY / 10, partial(unpaired, healthy_or_dead(0), healthy_or_dead(0.1))),
}


def measure(samples: list[Sample], truth: float, method: IntervalChoice) -> tuple[float, float]:
    """Return the share of the intervals that hold the truth, and their mean width."""
    with using_interval(method):
        low, high = np.array([sample() for sample in samples]).T
    return float(np.mean((low <= truth) & (truth <= high))), float(np.mean(high - low))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000, help="simulated runs per cell")
    parser.add_argument(
        "--draws", type=int, default=1000, help=f"per bootstrap; reports use {bootstrap.DRAWS}"
    )
    options = parser.parse_args()
    bootstrap.DRAWS = options.draws
    sizes = " | ".join(f"{episodes} episodes" for episodes in EPISODES)
    print(f"| true value | {sizes} | width at {EPISODES[-1]}, in points |")
    print("|---|" + "--:|" * (len(EPISODES) + 1))
    for name, (truth, draw) in CASES.items():
        cells = []
        for episodes in EPISODES:
            samples = [draw(episodes) for _ in range(options.trials)]
            held, width = measure(samples, truth, IntervalChoice.GAFFKE)
            bootstrap_held, bootstrap_width = measure(samples, truth, IntervalChoice.BOOTSTRAP)
            cells.append(f"{held:.1%} ({bootstrap_held:.0%})")
        print(
            f"| {name} | {' | '.join(cells)} | {width * 100:.1f} ({bootstrap_width * 100:.1f}) |", flush=True
        )


if __name__ == "__main__":
    main()
