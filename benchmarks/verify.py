"""Measures how often `diagnose --verify` says "Verified", on simulated runs whose true gain is known.

Only the replies are simulated: the sample sizes, the two rounds and the decision are the product's. It is seeded.

Usage: python -m benchmarks.verify [--runs 2000]
"""

import argparse
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from turntap.analysis.diagnosis.channel_choice import GradedReply, SampledTurn, Trial
from turntap.analysis.diagnosis.expected_reply import Grade
from turntap.analysis.diagnosis.run_gain import RunSize
from turntap.analysis.diagnosis.sample_size import extra_request_allowance, size_samples
from turntap.classify.live_repairs import LiveRepair
from turntap.workflows.verify_plan import DEFAULT_BUDGET

CHANNELS = ("repair", "hint", "text", "constrained")
_UNCHANGED = {True: GradedReply(Grade.GOOD, has_call=True), False: GradedReply("no_call")}
_REWRITTEN = {
    good: reply._replace(live_repairs=[LiveRepair.TOOLS_IN_PROMPT]) for good, reply in _UNCHANGED.items()
}
_HANDED_OVER = _UNCHANGED[True]._replace(live_repairs=[LiveRepair.CALL_FROM_TEXT])


class SimulatedRun(NamedTuple):
    """Each turn's episode, and ways to draw which turns are good: as recorded or unchanged, and on a channel."""

    episodes: list[int]
    control: Callable[[], list[bool]]
    channel: Callable[[], list[bool]]
    calls_in_text: bool = False  # every fault is one, so `repair` fixes it with no change to the request


Scenario = Callable[[Random], SimulatedRun]


def number_turns(lengths: list[int]) -> list[int]:
    return [episode for episode, length in enumerate(lengths) for _ in range(length)]


def noise(lengths: list[int], rate: float, *, by_episode: bool = False, spread: float = 0.0) -> Scenario:
    """Every way of sending is alike. `spread` makes some turns harder, and `by_episode` has episodes fail whole."""

    def make(random: Random) -> SimulatedRun:
        episodes = number_turns(lengths)
        units = episodes if by_episode else list(range(len(episodes)))
        rates = [rate + random.uniform(-spread, spread) for _ in range(units[-1] + 1)]

        def draw() -> list[bool]:
            good = [random.random() < each for each in rates]
            return [good[unit] for unit in units]

        return SimulatedRun(episodes, draw, draw)

    return make


def steady(lengths: list[int], failing: int, fixes: float, breaks: float | None = None) -> Scenario:
    """The first `failing` episodes always fail. A channel fixes or breaks an episode whole, with these chances.

    By default it breaks as many turns as it fixes, on average.
    """
    failing_turns = sum(lengths[:failing])
    chance = fixes * failing_turns / sum(lengths[failing:]) if breaks is None else breaks

    def make(random: Random) -> SimulatedRun:
        episodes = number_turns(lengths)

        def channel() -> list[bool]:
            good = [random.random() < (fixes if at < failing else 1 - chance) for at in range(len(lengths))]
            return [good[episode] for episode in episodes]

        return SimulatedRun(episodes, lambda: [episode >= failing for episode in episodes], channel)

    return make


def left_in_text(scenario: Scenario) -> Scenario:
    return lambda random: scenario(random)._replace(calls_in_text=True)


_UNEVEN = [1, 1, 1, 1, 2, 2, 3, 3, 5, 8, 13, 40]
NO_GAIN = {
    "12 turns, each good 30% of the time": noise([1] * 12, 0.3),
    "22 turns, 50%": noise([1] * 22, 0.5),
    "60 turns, 50%": noise([1] * 60, 0.5),
    "300 turns, 90%": noise([1] * 300, 0.9),
    "300 turns, from 10% to 90%": noise([1] * 300, 0.5, spread=0.4),
    "12 episodes of 10 turns that fail whole, 50%": noise([10] * 12, 0.5, by_episode=True),
    "36 episodes of 1 to 40 turns that fail whole, 50%": noise(_UNEVEN * 3, 0.5, by_episode=True),
    "fixes all 10 failing of 500 turns, and breaks as many": steady([1] * 500, 10, 1),
    "fixes all 40 failing of 200 turns, and breaks as many": steady([1] * 200, 40, 1),
    "fixes 20 of 40 failing of 80 turns, and breaks as many": steady([1] * 80, 40, 0.5),
    "fixes all 12 failing of 40 episodes of 8 turns, and breaks as many": steady([8] * 40, 12, 1),
    "fixes 12 short episodes, and at times breaks a long one": steady([1] * 12 + [30, 30], 12, 1),
}
GAIN = {
    "fixes all of 10 refused turns": steady([1] * 10, 10, 1, 0),
    "fixes all of 12 refused episodes of 1 to 40 turns": steady(_UNEVEN, 12, 1, 0),
    "fixes half of 100 refused turns": steady([1] * 100, 100, 0.5, 0),
    "fixes 80% of 50 failing of 100 turns, and breaks 5%": steady([1] * 100, 50, 0.8, 0.05),
    "fixes all 20 failing of 100 turns": steady([1] * 100, 20, 1, 0),
    "fixes all 10 failing of 20 episodes of 8 turns": steady([8] * 20, 10, 1, 0),
    "fixes all 10 failing of 100 turns": steady([1] * 100, 10, 1, 0),
    "`repair` hands over the same 10 calls of 100 turns": left_in_text(steady([1] * 100, 10, 0, 0)),
    "`repair` hands over a random 30% of 100 turns": left_in_text(noise([1] * 100, 0.7)),
}


def is_verified(
    run: SimulatedRun, channels: tuple[str, ...], budget: int, random: Random, helping: int
) -> bool:
    """Verify a run as `run_verification` does. Only the last `helping` channels differ from the control."""
    recorded = run.control()
    failing, passing = ([at for at, good in enumerate(recorded) if good == kind] for kind in (False, True))
    if not failing:
        return False
    random.shuffle(failing)
    random.shuffle(passing)
    size = RunSize(len(failing), len(passing))
    requests = budget - extra_request_allowance(budget, channels)
    first, whole = (
        failing[: n.failing] + passing[: n.passing] for n in size_samples(size, requests, len(channels) + 1)
    )
    control = run.control()
    drawn = {name: run.channel() if name in channels[-helping:] else run.control() for name in channels}
    replies = {name: [_REWRITTEN[each] for each in good] for name, good in drawn.items()}
    if run.calls_in_text:
        replies[channels[0]] = [_UNCHANGED[True] if good else _HANDED_OVER for good in run.control()]

    def judge(leader: str | None) -> Trial:
        sample = whole if leader else first
        turns = {str(at): SampledTurn(str(run.episodes[at]), not recorded[at]) for at in sample}
        by_channel = {
            name: {str(at): graded[at] for at in (whole if name == leader else first)}
            for name, graded in replies.items()
        }
        return Trial(size, turns, {str(at): _UNCHANGED[control[at]] for at in sample}, by_channel)

    trial = judge(None)
    return (judge(trial.leader) if trial.leader and whole != first else trial).winner is not None


def verified_share(
    scenario: Scenario, runs: int, channels: tuple[str, ...] = CHANNELS, budget: int = DEFAULT_BUDGET
) -> float:
    """With no gain, every channel gets its chance to look good. A real gain is given to one channel alone."""
    random, helping = Random(0), 1 if scenario in GAIN.values() else len(channels)
    return sum(is_verified(scenario(random), channels, budget, random, helping) for _ in range(runs)) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="simulated runs for each cell")
    runs = parser.parse_args().runs
    settings = [(CHANNELS, DEFAULT_BUDGET), (CHANNELS[:1], DEFAULT_BUDGET), (CHANNELS, 600)]
    for title, scenarios in (("no true gain", NO_GAIN), ("a true gain", GAIN)):
        print(f"\n| {title} | default | one `--channel` | `--budget 600` |\n|---|--:|--:|--:|")
        for name, scenario in scenarios.items():
            shares = (verified_share(scenario, runs, *setting) for setting in settings)
            print(f"| {name} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
