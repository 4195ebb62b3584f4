"""The messages between the driver and a node, and how they are packed."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import zstandard

from turntap.channels.wording import Wording
from turntap.replay.engines import Job, JobSource, Task
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.target import FinishedLookup
from turntap.stacks.upstream import Upstream
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.exchange import Exchange

# Each request of an episode repeats the one before, so the window must reach back over a whole request.
_COMPRESSION = zstandard.ZstdCompressionParameters.from_level(1, window_log=26, enable_ldm=True)


class NodeSetup(NamedTuple):
    """What holds for the whole run. It goes with every order."""

    plan: SendPlan
    wording: Wording
    templates: dict[Upstream, ChatTemplate]


class CheckOrder(NamedTuple):
    """Asks a node which of its upstreams are dead."""

    models: Sequence[str]


class SendOrder(NamedTuple):
    """Asks a node to do the tasks of one episode, in order."""

    arm: Arm
    tasks: Sequence[Task]


@dataclass
class TaskResult:
    """What became of one task."""

    exchanges: list[Exchange] = field(default_factory=list)
    skip_reason: str | None = None
    dead_reason: str | None = None  # why the stack was given up. The order's later tasks were not tried.


class NodeReport(NamedTuple):
    """A node's answer to a `SendOrder`."""

    results: list[TaskResult]
    lookups: list[FinishedLookup]


def pack(value: object) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_COMPRESSION).compress(pickle.dumps(value))


def unpack(packed: bytes) -> Any:
    return pickle.loads(zstandard.decompress(packed))


def group_by_episode(jobs: JobSource) -> Iterator[list[Job]]:
    """Yield each episode's jobs as soon as its last is seen. Episodes interleave, so this counts them first."""
    sizes = Counter((job.arm, job.episode) for job in jobs())
    groups = defaultdict[tuple[str, str], list[Job]](list)
    for job in jobs():
        key = job.arm, job.episode
        groups[key].append(job)
        if len(groups[key]) == sizes[key]:
            yield groups.pop(key)
