"""What goes to a node, and what comes back."""

import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import zstandard

from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.replay.jobs import Job, Jobs
from turntap.replay.plan import Delivery
from turntap.stacks.upstream import Upstream
from turntap.text import one_line
from turntap.wire.exchange import Exchange
from turntap.wire.writers.template import ChatTemplate

# Each request of an episode repeats the one before, so the window must reach back over a whole request.
_PACKING = zstandard.ZstdCompressionParameters.from_level(1, window_log=26, enable_ldm=True)


class Node(NamedTuple):
    id: str
    host: str

    @property
    def name(self) -> str:
        """Several nodes may share a host."""
        return f"{one_line(self.host)}/{self.id[:8]}"


class Setup(NamedTuple):
    """What holds for the whole batch."""

    delivery: Delivery
    wording: Wording
    templates: dict[Upstream, ChatTemplate]


class Lookup(NamedTuple):
    id: str
    upstream: str
    model: str
    asked: float
    stack: StackInfo


@dataclass
class Attempt:
    """What became of one errand."""

    exchanges: list[Exchange] = field(default_factory=list)
    skipped: str | None = None
    dead: str | None = None  # why the stack was given up. The parcel's later errands were not tried.


class Report(NamedTuple):
    attempts: list[Attempt]
    lookups: list[Lookup]


def pack(value: object) -> bytes:
    return zstandard.ZstdCompressor(compression_params=_PACKING).compress(pickle.dumps(value))


def unpack(packed: bytes) -> Any:
    return pickle.loads(zstandard.decompress(packed))


def by_episode(jobs: Jobs) -> Iterator[list[Job]]:
    """Recorded episodes interleave. Counting first lets each go as soon as its last job is seen."""
    sizes = Counter((job.arm, job.episode) for job in jobs())
    gathering: dict[tuple[str, str], list[Job]] = {}
    for job in jobs():
        key = job.arm, job.episode
        gathering.setdefault(key, []).append(job)
        if len(gathering[key]) == sizes[key]:
            yield gathering.pop(key)
