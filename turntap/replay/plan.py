"""The plan of a run (its arms, how they send, which turns), and the matrix of settings that it is made from."""

import hashlib
import heapq
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from turntap.channels.registry import get_channel
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import ClassifiedTurn, TurnFilter
from turntap.classify.verdict import Outcome
from turntap.replay.arm import Arm as Arm
from turntap.replay.matrix import ONE_OR_MORE, ArmSettings
from turntap.stacks.config import Config
from turntap.stacks.template import load_template
from turntap.stacks.upstream import Upstream
from turntap.store.runs import Selection
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.types import Json

ApiChoice = Literal["auto", "keep", "chat"]
RAY_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\da-f:]+\]):\d{1,5}", re.ASCII)
_MAX_NODE_CONCURRENCY = 100  # each is a process, and Ray divides a resource exactly only so far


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
    max_extra_requests: int | None = None  # that `repair` may add in all, on one machine. None: no limit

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
    episodes: tuple[str, ...] = ()  # as in a `Scope`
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
        wanted = self.turn_filter
        filters = {"outcomes": wanted.outcomes, "findings": wanted.findings, "episodes": self.episodes}
        choice = {"filter": filters, "only": self.turn_ids, "sample": self.sample}
        settings = {"seed": self.seed, "repeat": self.repeat, "api": self.api}
        return {
            "source": {"run": self.source.run, "arms": self.source.arms},
            "arms": arms,
            **choice,
            **settings,
        }


def load_template_files(upstreams: Iterable[Upstream]) -> dict[Upstream, ChatTemplate]:
    return {upstream: load_template(upstream.template) for upstream in upstreams if upstream.template}


def sample_turns(turns: Iterable[ClassifiedTurn], size: int, seed: int) -> list[ClassifiedTurn]:
    """Draw a sample, in order of time. With the same seed, a larger sample includes a smaller one."""
    drawn = heapq.nsmallest(size, turns, lambda turn: hashlib.sha256(f"{seed} {turn.id}".encode()).digest())
    return sorted(drawn, key=lambda turn: turn.started)


class Matrix(ArmSettings):
    """The settings of a command that makes its own requests. Each is the flag of the same name."""

    outcome: Annotated[tuple[Outcome, ...], ONE_OR_MORE] = ()
    finding: Annotated[tuple[FindingCode, ...], ONE_OR_MORE] = ()
    episode: Annotated[tuple[str, ...], ONE_OR_MORE] = ()
    sample: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**63)
    api: ApiChoice = "auto"
    ray: str | None = None

    @field_validator("ray")
    @classmethod
    def _check_ray(cls, address: str | None, info: ValidationInfo) -> str | None:
        if address is not None and not RAY_ADDRESS.fullmatch(address):
            raise ValueError("give a running cluster's head node as HOST:PORT, or `auto`")
        if address and info.data.get("concurrency", 1) > _MAX_NODE_CONCURRENCY:
            raise ValueError(f"with it, --concurrency is for each node, and at most {_MAX_NODE_CONCURRENCY}")
        return address

    def send_plan(self, arms: tuple[Arm, ...], kind: str, identify: bool) -> SendPlan:
        pace = {"repeat": self.repeat, "concurrency": self.concurrency}
        return SendPlan(arms=arms, timeout=self.timeout, identify=identify, kind=kind, ray=self.ray, **pace)

    def plan(self, source: Selection, config: Config, *, identify: bool) -> ReplayPlan:
        """Return the plan for replaying `source` with these settings."""
        sending = vars(self.send_plan(self.arms(config), "replay", identify))
        chosen = TurnFilter(self.outcome, self.finding)
        return ReplayPlan(
            source, chosen, self.episode, sample=self.sample, seed=self.seed, api=self.api, **sending
        )


class ReplaySettings(Matrix):
    """The keys of a replay's file: its flags, and the run to replay."""

    run: str | None = None
