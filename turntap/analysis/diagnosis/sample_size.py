"""Divides the requests of a verification between failing and passing turns, and between its two rounds."""

from collections.abc import Iterable
from math import ceil

from turntap.analysis.diagnosis.run_gain import RunSize
from turntap.channels.registry import RepairChannel
from turntap.channels.repair.attempts import MAX_EXTRA_REQUESTS

_ENOUGH_TURNS = 10  # of one kind: so many fixes prove a gain, whatever the number of channels
_REQUESTS_PER_EXTRA = 12


def extra_request_allowance(budget: int, channels: Iterable[str]) -> int:
    """Return how many of the requests to keep for the further attempts that `repair` makes."""
    return max(MAX_EXTRA_REQUESTS, budget // _REQUESTS_PER_EXTRA) if RepairChannel.name in channels else 0


def size_samples(
    run: RunSize, requests: int, arms: int, failing: int | None = None
) -> tuple[RunSize, RunSize]:
    """Return the sample for every arm, and the sample, which includes it, for the control and the best channel.

    It takes many turns to reach the short episodes, and to show that passing turns stay good. So where the requests
    do not cover the run, half are spent on one channel.
    `failing` sets the number of failing turns, with at most as many passing ones.
    """
    turns = max(requests, 0) // arms
    if failing is not None:
        asked = RunSize(min(run.failing, failing), min(run.passing, run.failing, failing))
        return (sample := _split(asked, turns)), sample
    first = _split(run, turns // 2)
    is_too_small = any(drawn < min(2, recorded) for drawn, recorded in zip(first, run, strict=True))
    if turns >= sum(run) or arms == 2 or is_too_small:
        return (sample := _split(run, turns)), sample
    return first, _split(run, sum(first) + (requests - sum(first) * arms) // 2)


def budget_for_proof(run: RunSize, sent: int, gain: float, channel: str) -> int:
    """Return a budget with which one channel's gain, if it holds, would likely be proven. `sent` counts turns."""
    requests = 2 * min(sum(run), max(2 * sent, ceil(2 * _ENOUGH_TURNS / gain))) + 1
    return requests + extra_request_allowance(2 * requests, [channel])


def _split(run: RunSize, turns: int) -> RunSize:
    """Divide a sample as the run is divided, but leave neither kind of turn too few to show anything."""
    turns = min(turns, sum(run))
    fewest = min(turns // 2, _ENOUGH_TURNS)
    failing = min(max(round(turns * run.failing / sum(run)), fewest), turns - max(fewest, 1))
    failing = min(run.failing, max(failing, turns - run.passing))
    return RunSize(failing, turns - failing)
