"""How often the 95% intervals hold the true value, by simulation: python benchmarks/coverage.py

An episode has its own chance of success, drawn from a beta distribution, and 1 to 8 turns.
"""

import argparse
from collections.abc import Callable, Iterable

import numpy as np

from turntap.analysis import statistics
from turntap.analysis.statistics import Interval, change_interval, rate_interval

EPISODES = (3, 8, 30, 100)
CONCENTRATION = 2  # episodes differ widely: two turns of one episode correlate at 1/3
random = np.random.default_rng(0)


def chances(mean: float, episodes: int) -> np.ndarray:
    return random.beta(mean * CONCENTRATION, (1 - mean) * CONCENTRATION, episodes)


def rates(mean: float, episodes: int) -> np.ndarray:
    turns = random.integers(1, 9, episodes)
    return random.binomial(turns, chances(mean, episodes)) / turns


def changes(mean: float, episodes: int) -> np.ndarray:
    """A succeeds half of the time. B closes enough of each episode's shortfall to gain `mean`."""
    turns, chance = random.integers(1, 9, episodes), chances(0.5, episodes)
    better = chance + 2 * mean * (1 - chance)
    return (random.binomial(turns, better) - random.binomial(turns, chance)) / turns


def coverage(
    draw: Callable[[float, int], np.ndarray],
    interval: Callable[[Iterable[float]], Interval],
    truth: float,
    episodes: int,
    trials: int,
) -> float:
    found = (interval(draw(truth, episodes).tolist()) for _ in range(trials))
    return sum(low <= truth <= high for low, high, _ in found) / trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400, help="simulated runs per cell")
    parser.add_argument(
        "--draws", type=int, default=1000, help=f"per bootstrap; reports use {statistics.DRAWS}"
    )
    options = parser.parse_args()
    trials, statistics.DRAWS = options.trials, options.draws
    print("| true value | " + " | ".join(f"{episodes} episodes" for episodes in EPISODES) + " |")
    print("|---|" + "--:|" * len(EPISODES))
    cases = [(f"rate {truth}", rates, rate_interval, truth) for truth in (0.5, 0.8, 0.95)]
    cases += [(f"paired change {truth}", changes, change_interval, truth) for truth in (0, 0.2)]
    for name, *case in cases:
        cells = (f"{coverage(*case, episodes, trials):.0%}" for episodes in EPISODES)
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
