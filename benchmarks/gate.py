"""How often a gate with suggested budgets fails, by simulation: python -m benchmarks.gate

A trial draws two runs of one setting, and has `--suggest` make budgets from them. The first is the reference. It then
draws further runs of that setting, and of a worse one, and the gate decides each. Every case or episode has its own
chance of success, which is drawn anew for each trial.
"""

import argparse
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from turntap.analysis.gate.decision import decide
from turntap.analysis.gate.manifest import Manifest, round_up
from turntap.analysis.gate.noise import steps_held
from turntap.analysis.gate.suggestion import suggest_manifest
from turntap.analysis.gate.summary import GateSummary, SizeCounts, SummaryRow, SweepSummary

STARTER = (8, 6, 5, 5, 6, 3, 4)  # the sizes of the starter suite's categories
LARGE = (20,) * 11
SWEEP_SIZES = (5, 10, 15, 20, 30, 50, 75, 100, 150)
DROP = 0.3  # in the worse setting, this share of the cases or episodes always fails

Random = np.random.Generator
Setting = Callable[[bool], GateSummary]  # draws a run, of the worse setting if given True


def summary(**fields) -> GateSummary:
    return GateSummary(
        **{"turntap_reference": 2, "run": "r", "setting": "m", "suite": "s", "rows": {}} | fields
    )


def paired_row(shares: np.ndarray, prefix: str = "") -> SummaryRow:
    missed = {f"{prefix}{unit}": share for unit, share in enumerate(shares.tolist()) if share < 1}
    return SummaryRow(rate=shares.mean(), size=len(shares), missed=missed)


def worsen(random: Random, shares: np.ndarray, worse: bool) -> np.ndarray:
    return shares * (random.random(len(shares)) >= DROP * worse)


def unstable(share: float) -> Callable[[Random, int], np.ndarray]:
    """This share of the cases is a coin toss. Of the others, four in five always pass."""
    return lambda random, size: np.where(random.random(size) < share, 0.5, random.random(size) < 0.8)


def alike(chance: float) -> Callable[[Random, int], np.ndarray]:
    return lambda _, size: np.full(size, chance)


def suite(sizes, draw_chances, random: Random, *, repeats=1, together=False, noisy=None) -> Setting:
    """With `together`, a case's repeats all end alike. With `noisy`, every other category always passes."""
    chances = [draw_chances(random, n) if noisy in (None, at) else np.ones(n) for at, n in enumerate(sizes)]
    draws = 1 if together else repeats

    def run(worse: bool) -> GateSummary:
        shares = (worsen(random, random.binomial(draws, each) / draws, worse) for each in chances)
        return summary(
            rows={f"c{at}": paired_row(each, f"{at}-") for at, each in enumerate(shares)}, repeats=repeats
        )

    return run


def episodes(size: int, random: Random, *, dead=0.0, faulty=0.05, replay=False) -> Setting:
    """Episodes of 1 to 8 turns, with three independent kinds of fault. A `dead` episode is refused throughout."""
    fixed = random.integers(1, 9, size), random.beta(2 * faulty, 2 * (1 - faulty), (3, size))

    def row(shares: np.ndarray, inverted: bool = False) -> SummaryRow:
        if replay:
            made = paired_row(shares)
        else:
            histogram = Counter(np.rint(100 * shares).astype(int).tolist())
            made = SummaryRow(rate=shares.mean(), size=size, histogram=histogram)
        return made.model_copy(update={"rate": 1 - made.rate}) if inverted else made

    def run(worse: bool) -> GateSummary:
        turns, faults = fixed
        if not replay:
            turns, faults = random.integers(1, 9, size), random.beta(2 * faulty, 2 * (1 - faulty), (3, size))
        served, valid, calling = random.binomial(turns, 1 - faults) / turns
        served, valid = served * (random.random(size) >= dead), worsen(random, valid, worse)
        return summary(
            suite=None,
            kind="replay" if replay else "recording",
            source="s" if replay else None,
            rows={"fidelity": row(calling), "serving_failures": row(served, inverted=True)},
            measures={
                "healthy": row(served * valid),
                "call_validity": row(valid),
                "tool_use": row(np.ceil(calling)),
            },
        )

    return run


def study(tasks: int, repeats: int, random: Random) -> Setting:
    chances = random.beta(1.6, 0.4, (4, tasks))

    def run(worse: bool) -> GateSummary:
        shares = random.binomial(repeats, chances) / repeats
        shares[0] = worsen(random, shares[0], worse)
        names = ("task_success", "healthy", "call_validity", "tool_use")
        return summary(
            kind="study", repeats=repeats, measures=dict(zip(names, map(paired_row, shares), strict=True))
        )

    return run


def sweep(slope: float, random: Random, cases: int = 20, draws: int = 3) -> Setting:
    """The chance of a right call falls with the number of tools. The worse setting takes a third as many."""
    middle, ease = random.uniform(40, 150), random.normal(0, 0.5, (cases, 1))

    def run(worse: bool) -> GateSummary:
        odds = ease - slope * np.log(np.array(SWEEP_SIZES) * (3 if worse else 1) / middle)
        right, requests = random.binomial(draws, 1 / (1 + np.exp(-odds))).sum(axis=0), cases * draws
        sizes = [
            SizeCounts(size=size, requests=requests, served=requests, right=count)
            for size, count in zip(SWEEP_SIZES, right.tolist(), strict=True)
        ]
        limit = (0, *SWEEP_SIZES)[steps_held(right[None] / requests, 0.75)[0]]
        curve = SweepSummary(limit=limit, hold=0.75, judged_by="the right tool", sizes=sizes)
        return summary(kind="sweep", measures={"tool_limit": SummaryRow(rate=None, size=cases, sweep=curve)})

    return run


SETTINGS: dict[str, Callable[[Random], Setting]] = {
    "37 cases, each passes 98% of runs": partial(suite, STARTER, alike(0.98)),
    "37 cases, each passes 95%": partial(suite, STARTER, alike(0.95)),
    "37 cases, each passes 70%": partial(suite, STARTER, alike(0.7)),
    "37 cases, a tenth are coin tosses": partial(suite, STARTER, unstable(0.1)),
    "37 cases, noise in one category": partial(suite, STARTER, alike(0.8), noisy=0),
    "37 cases, 70%, 5 repeats": partial(suite, STARTER, alike(0.7), repeats=5),
    "37 cases, 95%, 5 identical repeats": partial(suite, STARTER, alike(0.95), repeats=5, together=True),
    "220 cases, each passes 99%": partial(suite, LARGE, alike(0.99)),
    "220 cases, each passes 70%": partial(suite, LARGE, alike(0.7)),
    "220 cases, noise in one category": partial(suite, LARGE, alike(0.9), noisy=0),
    "recording, 8 episodes, 1 in 10 dead": partial(episodes, 8, dead=0.1, faulty=0.01),
    "recording, 30 episodes": partial(episodes, 30),
    "recording, 100 episodes, 1 in 10 dead": partial(episodes, 100, dead=0.1),
    "replay, 30 episodes": partial(episodes, 30, replay=True),
    "study, 8 tasks, 4 repeats": partial(study, 8, 4),
    "study, 30 tasks, 4 repeats": partial(study, 30, 4),
    "sweep, steep curve": partial(sweep, 3),
    "sweep, shallow curve": partial(sweep, 1),
}


def noise_seen(first: GateSummary, second: GateSummary) -> Manifest:
    """For comparison: budgets of just the difference that the two runs show, or one case."""
    budgets = {}
    for name, a in (first.rows or first.measures).items():
        b = second.all_rows[name]
        changes = [b.missed.get(unit, 1) - a.missed.get(unit, 1) for unit in a.missed | b.missed]
        flipped = max(sum(max(0, each) for each in changes), sum(max(0, -each) for each in changes), 1)
        seen = a.scale * abs(a.value - b.value)
        budgets[name] = round_up(seen if a.sweep else max(seen, 100 * flipped / a.size))
    return Manifest(budgets=budgets)


def simulate(
    make: Callable[[Random], Setting], rates: list[float], trials: int, runs: int
) -> Iterator[np.ndarray]:
    """Yield each trial's share of failures: with `noise_seen`, at each rate, and of the worse setting at the first."""
    random = np.random.default_rng(0)
    for _ in range(trials):
        draw = make(random)
        first, second = draw(False), draw(False)
        manifests = [noise_seen(first, second), *(suggest_manifest(first, second, r).manifest for r in rates)]
        same = [draw(False) for _ in range(runs)]
        pairs = [*((manifest, same) for manifest in manifests), (manifests[1], [draw(True)])]
        yield np.array(
            [np.mean([decide(run, first, m).verdict != "pass" for run in runs]) for m, runs in pairs]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300, help="pairs of runs per setting")
    parser.add_argument("--runs", type=int, default=10, help="unchanged runs per pair")
    parser.add_argument("--rates", type=float, nargs="+", default=[5], help="of false alarms, in percent")
    parser.add_argument("--only", default="", help="a part of the settings' names")
    options = parser.parse_args()
    asked = " | ".join(f"asked for {rate:g}%" for rate in options.rates)
    print(f"| setting | budgets of the noise seen | {asked} | worse setting found |")
    print("|---|" + "--:|" * (len(options.rates) + 2))
    largest_error = 0.0
    for name, make in SETTINGS.items():
        if options.only in name:
            rates = [rate / 100 for rate in options.rates]
            trials = np.array(list(simulate(make, rates, options.trials, options.runs)))
            seen, *false_alarms, power = trials.mean(axis=0)
            largest_error = max(largest_error, trials[:, 1].std() / len(trials) ** 0.5)
            cells = " | ".join(f"{rate:.1%}" for rate in false_alarms)
            print(f"| {name} | {seen:.0%} | {cells} | {power:.0%} |", flush=True)
    print(f"\nThe standard error of the first rate asked for is at most {100 * largest_error:.1f} points.")


if __name__ == "__main__":
    main()
