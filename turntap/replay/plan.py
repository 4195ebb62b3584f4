"""The plan of a run: its arms, how they send, and for a replay which turns."""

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
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.types import Json

ApiChoice = Literal["auto", "keep", "chat"]
RAY_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\da-f:]+\]):\d{1,5}", re.ASCII)


@dataclass(frozen=True)
class Arm:
    """One way to send a request: a server, a channel, a model and a streaming mode."""

    upstream: Upstream
    channel: str  # by name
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
    kind: str = "replay"  # of the run
    ray: str | None = None  # the cluster whose nodes send. None: this process does

    @property
    def upstreams(self) -> list[Upstream]:
        return list(dict.fromkeys(arm.upstream for arm in self.arms))

    def load_templates(self) -> dict[Upstream, ChatTemplate]:
        """Read the template files of the arms that need one."""
        return load_template_files(a.upstream for a in self.arms if get_channel(a.channel).needs_template)


@dataclass(frozen=True)
class ReplayPlan(SendPlan):
    """Which recorded turns to send again, and how."""

    source: Selection
    turn_filter: TurnFilter = field(default_factory=TurnFilter)
    turn_ids: tuple[str, ...] | None = None  # the ids of the turns to send. None: any
    sample: int | None = None
    seed: int = 0
    api: ApiChoice = "auto"

    def choose_turns(self, turns: Iterable[ClassifiedTurn]) -> Iterable[ClassifiedTurn]:
        accepted = filter(self.turn_filter.accepts, turns)
        chosen = (turn for turn in accepted if self.turn_ids is None or turn.id in self.turn_ids)
        return chosen if self.sample is None else sample_turns(chosen, self.sample, self.seed)

    def record(self) -> Json:
        """Return the JSON that is stored with the run. Plans with equal records send the same requests."""
        arms = [
            {"upstream": arm.upstream.name, "channel": arm.channel, "model": arm.model, "stream": arm.stream}
            for arm in self.arms
        ]
        return {
            "source": asdict(self.source),
            "arms": arms,
            "filter": asdict(self.turn_filter),
            "only": self.turn_ids,
            "sample": self.sample,
            "seed": self.seed,
            "repeat": self.repeat,
            "api": self.api,
        }


def load_template_files(upstreams: Iterable[Upstream]) -> dict[Upstream, ChatTemplate]:
    return {upstream: load_template(upstream.template) for upstream in upstreams if upstream.template}


def sample_turns(turns: Iterable[ClassifiedTurn], size: int, seed: int) -> list[ClassifiedTurn]:
    """Draw a sample, in order of time. With the same seed, a larger sample includes a smaller one."""
    drawn = heapq.nsmallest(size, turns, lambda turn: hashlib.sha256(f"{seed} {turn.id}".encode()).digest())
    return sorted(drawn, key=lambda turn: turn.started)
