"""How often `compare` finds a true drop, and how often a false one, by simulation: python benchmarks/power.py

An episode has 1 to 8 turns, or is one case. Its chance of success is beta-distributed, and the same for all its turns.
"""

import argparse
from typing import NamedTuple

import numpy as np

from turntap.analysis.compare.change import Significance, paired_change
from turntap.classify.turn_table import EpisodeGroups

EPISODES = (8, 20, 50, 100)
REPEATS = (1, 2, 5, 20)
random = np.random.default_rng(0)


class Scenario(NamedTuple):
    """A's true rate and B's. Each episode that does not die has its chance scaled by the same factor."""

    before: float
    after: float
    most_turns: int = 8
    recorded_once: bool = False  # A is a recording, so only B has repeats
    fails_whole: bool = False  # in a repeat, an episode's turns all pass or all fail
    dying: float = 0  # the share of episodes that never succeed in B
    concentration: float = 2  # of the episodes' chances: at 2 they differ widely


DROPS = {
    "episodes": Scenario(0.8, 0.7),
    "cases": Scenario(0.8, 0.7, most_turns=1),
    "episodes, A recorded once": Scenario(0.8, 0.7, recorded_once=True),
    "1 episode in 8 dies, the rest are unchanged": Scenario(0.8, 0.7, dying=1 / 8),
}
NO_CHANGE = {
    "episodes, at 80%": Scenario(0.8, 0.8),
    "episodes that fail whole, at 80%": Scenario(0.8, 0.8, fails_whole=True),
    "episodes, A recorded once, at 95%": Scenario(0.95, 0.95, recorded_once=True),
    "cases, A recorded once, at 95%": Scenario(0.95, 0.95, most_turns=1, recorded_once=True),
    "9 episodes in 10 gain what the tenth loses": Scenario(0.8, 0.8, dying=0.1, concentration=1000),
}


def simulate(scenario: Scenario, episodes: int, repeats: int) -> Significance:
    """Return the verdict on one simulated pair of runs."""
    episode = np.repeat(np.arange(episodes), random.integers(1, scenario.most_turns + 1, episodes))
    shape = np.array([scenario.before, 1 - scenario.before]) * scenario.concentration
    chances = random.beta(*shape, episodes)
    factors = (
        (random.random(episodes) >= scenario.dying) * scenario.after / scenario.before / (1 - scenario.dying)
    )

    def play(chances: np.ndarray, repeats: int) -> np.ndarray:
        if scenario.fails_whole:
            return (random.random((repeats, episodes)) < chances)[:, episode]
        return random.random((repeats, len(episode))) < chances[episode]

    a = play(chances, 1 if scenario.recorded_once else repeats)
    b = play(chances * factors, repeats)
    weights = 1 / EpisodeGroups(episode).sizes()[episode] / episodes
    return paired_change(
        a.mean(axis=0),
        b.mean(axis=0),
        episodes=episode,
        repeats=(np.full(len(episode), len(a)), np.full(len(episode), len(b))),
        rates_by_repeat=((a @ weights).tolist(), (b @ weights).tolist()),
    ).verdict


def share(found: set[Significance], scenario: Scenario, episodes: int, repeats: int, trials: int) -> float:
    return sum(simulate(scenario, episodes, repeats) in found for _ in range(trials)) / trials


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500, help="simulated runs for each number of repeats")
    trials = parser.parse_args().trials
    sizes = [f"with {episodes}" for episodes in EPISODES]
    for heading, scenarios in (("a true drop of 10 points", DROPS), ("no change in the mean", NO_CHANGE)):
        print_row(heading, *sizes)
        print("|---|" + "--:|" * len(EPISODES))
        found = {Significance.WORSE} if scenarios is DROPS else {Significance.WORSE, Significance.BETTER}
        for name, scenario in scenarios.items():
            cells = []
            for episodes in EPISODES:
                shares = [share(found, scenario, episodes, repeats, trials) for repeats in REPEATS]
                if scenarios is DROPS:
                    cells.append(", ".join(f"{each * 100:.0f}" for each in shares) + "%")
                else:
                    cells.append(f"{np.mean(shares):.1%} ({max(shares):.1%})")
            print_row(name, *cells)
        print()


if __name__ == "__main__":
    main()
