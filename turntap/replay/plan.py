"""What a replay sends, and where."""

import hashlib
import heapq
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Literal

from turntap.channels.registry import get_channel
from turntap.classify.classified_turn import ClassifiedTurn, TurnFilter
from turntap.stacks.template import load_template
from turntap.stacks.upstream import Upstream
from turntap.store.runs import Selection, arm_name
from turntap.wire.types import Json
from turntap.wire.writers.template import ChatTemplate

ApiChoice = Literal["auto", "keep", "chat"]
RAY_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\da-f:]+\]):\d{1,5}", re.ASCII)


@dataclass(frozen=True)
class Arm:
    upstream: Upstream
    channel: str
    model: str | None = None  # None: each turn's own
    stream: bool | None = None  # None: as recorded

    def name(self, recorded_model: str) -> str:
        mode = {None: "", True: "/stream", False: "/whole"}[self.stream]
        return arm_name(self.upstream.name, self.model or recorded_model, self.channel) + mode


@dataclass(frozen=True, kw_only=True)
class SendPlan:
    """How requests go out, whatever they are."""

    arms: tuple[Arm, ...]
    repeat: int = 1
    concurrency: int = 1
    timeout: float = 600.0
    identify: bool = True
    kind: str = "replay"
    ray: str | None = None  # the cluster whose nodes send. None: this process does

    @property
    def upstreams(self) -> list[Upstream]:
        return list(dict.fromkeys(arm.upstream for arm in self.arms))

    def templates(self) -> dict[Upstream, ChatTemplate]:
        return load_template_files(
            arm.upstream for arm in self.arms if get_channel(arm.channel).needs_template
        )


@dataclass(frozen=True, kw_only=True)
class ReplayPlan(SendPlan):
    source: Selection
    wanted: TurnFilter = field(default_factory=TurnFilter)
    only: tuple[str, ...] | None = None  # the ids of the very turns
    sample: int | None = None
    seed: int = 0
    api: ApiChoice = "auto"

    def choose(self, turns: Iterable[ClassifiedTurn]) -> Iterable[ClassifiedTurn]:
        chosen = (
            turn
            for turn in turns
            if self.wanted.accepts(turn) and (self.only is None or turn.id in self.only)
        )
        return chosen if self.sample is None else sample_turns(chosen, self.sample, self.seed)

    def record(self) -> Json:
        """What is kept with the run. Plans with equal records send the same requests."""
        return {
            "source": asdict(self.source),
            "arms": [
                {
                    "upstream": arm.upstream.name,
                    "channel": arm.channel,
                    "model": arm.model,
                    "stream": arm.stream,
                }
                for arm in self.arms
            ],
            "filter": asdict(self.wanted),
            "only": self.only,
            "sample": self.sample,
            "seed": self.seed,
            "repeat": self.repeat,
            "api": self.api,
        }


def load_template_files(upstreams: Iterable[Upstream]) -> dict[Upstream, ChatTemplate]:
    return {upstream: load_template(upstream.template) for upstream in upstreams if upstream.template}


def sample_turns(turns: Iterable[ClassifiedTurn], size: int, seed: int) -> list[ClassifiedTurn]:
    """In their own order. A larger sample with the same seed holds the smaller one."""
    drawn = heapq.nsmallest(
        size, turns, key=lambda turn: hashlib.sha256(f"{seed} {turn.id}".encode()).digest()
    )
    return sorted(drawn, key=lambda turn: turn.started)


Plan = ReplayPlan  # SHIM
sample_of = sample_turns  # SHIM
