"""What goes to a node, and what comes back."""

import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import zstandard

from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.replay.engines.base import Job, JobSource
from turntap.replay.plan import SendPlan
from turntap.stacks.upstream import Upstream
from turntap.text import one_line
from turntap.wire.exchange import Exchange
from turntap.wire.writers.template import ChatTemplate

# Each request of an episode repeats the one before, so the window must reach back over a whole request.
_PACKING = zstandard.ZstdCompressionParameters.from_level(1, window_log=26, enable_ldm=True)


class RayNode(NamedTuple):
    id: str
    host: str

    @property
    def name(self) -> str:
        """Several nodes may share a host."""
        return f"{one_line(self.host)}/{self.id[:8]}"


class NodeSetup(NamedTuple):
    """What holds for the whole batch."""

    delivery: SendPlan
    wording: Wording
    templates: dict[Upstream, ChatTemplate]


class NodeLookup(NamedTuple):
    id: str
    upstream: str
    model: str
    asked: float
    stack: StackInfo


@dataclass
class TaskResult:
    """What became of one errand."""

    exchanges: list[Exchange] = field(default_factory=list)
    skipped: str | None = None
    dead: str | None = None  # why the stack was given up. The parcel's later errands were not tried.


class NodeReport(NamedTuple):
    attempts: list[TaskResult]
    lookups: list[NodeLookup]


def pack(value: object) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_PACKING).compress(pickle.dumps(value))


def unpack(packed: bytes) -> Any:
    return pickle.loads(zstandard.decompress(packed))


def group_by_episode(jobs: JobSource) -> Iterator[list[Job]]:
    """Recorded episodes interleave. Counting first lets each go as soon as its last job is seen."""
    sizes = Counter((job.arm, job.episode) for job in jobs())
    gathering: dict[tuple[str, str], list[Job]] = {}
    for job in jobs():
        key = job.arm, job.episode
        gathering.setdefault(key, []).append(job)
        if len(gathering[key]) == sizes[key]:
            yield gathering.pop(key)
