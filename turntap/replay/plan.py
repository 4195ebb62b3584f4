"""The plan of a run (its arms, how they send, which turns), and the matrix of settings that it is made from."""

import hashlib
import heapq
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from turntap.channels.registry import ChannelName, NativeChannel, get_channel
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import ClassifiedTurn, TurnFilter
from turntap.classify.verdict import Outcome
from turntap.errors import InputError
from turntap.stacks.config import Config, TomlSection
from turntap.stacks.registry import STACKS
from turntap.stacks.template import load_template
from turntap.stacks.upstream import Upstream
from turntap.store.runs import Selection, arm_name
from turntap.text import printable
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.types import Json

ApiChoice = Literal["auto", "keep", "chat"]
RAY_ADDRESS = re.compile(r"auto|([\w.-]+|\[[\da-f:]+\]):\d{1,5}", re.ASCII)
_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_STREAM = {"keep": None, "on": True, "off": False}
_MAX_NODE_CONCURRENCY = 100  # each is a process, and Ray divides a resource exactly only so far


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
        choice = {"filter": asdict(self.turn_filter), "only": self.turn_ids, "sample": self.sample}
        settings = {"seed": self.seed, "repeat": self.repeat, "api": self.api}
        return {"source": asdict(self.source), "arms": arms, **choice, **settings}


def load_template_files(upstreams: Iterable[Upstream]) -> dict[Upstream, ChatTemplate]:
    return {upstream: load_template(upstream.template) for upstream in upstreams if upstream.template}


def sample_turns(turns: Iterable[ClassifiedTurn], size: int, seed: int) -> list[ClassifiedTurn]:
    """Draw a sample, in order of time. With the same seed, a larger sample includes a smaller one."""
    drawn = heapq.nsmallest(size, turns, lambda turn: hashlib.sha256(f"{seed} {turn.id}".encode()).digest())
    return sorted(drawn, key=lambda turn: turn.started)


class Matrix(TomlSection):
    """The keys of a matrix file. Each is the flag of the same name."""

    to: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    channel: Annotated[tuple[ChannelName, ...], _ONE_OR_MORE] = ()
    model: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    stream: Annotated[tuple[Literal["keep", "on", "off"], ...], _ONE_OR_MORE] = ()
    outcome: Annotated[tuple[Outcome, ...], _ONE_OR_MORE] = ()
    finding: Annotated[tuple[FindingCode, ...], _ONE_OR_MORE] = ()
    episode: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    sample: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**63)
    repeat: int = Field(default=1, ge=1, le=10_000)
    concurrency: int = Field(default=1, ge=1, le=10_000)
    timeout: float = Field(default=600.0, gt=0, le=1e7)
    api: ApiChoice = "auto"
    template: Path | None = None
    api_key_env: str | None = None
    ray: str | None = None

    @field_validator("ray")
    @classmethod
    def _check_ray(cls, address: str | None, info: ValidationInfo) -> str | None:
        if address is not None and not RAY_ADDRESS.fullmatch(address):
            raise ValueError("give a running cluster's head node as HOST:PORT, or `auto`")
        if address and info.data.get("concurrency", 1) > _MAX_NODE_CONCURRENCY:
            raise ValueError(f"with it, --concurrency is for each node, and at most {_MAX_NODE_CONCURRENCY}")
        return address

    def arms(self, config: Config) -> tuple[Arm, ...]:
        """Return an arm for every combination of upstream, model, channel and streaming mode."""
        if not self.to:
            raise InputError("No server is named. Give --to a URL or a stack's name, such as --to ollama.")
        arms = []
        models_by_upstream = self._group_models(config)
        for spec in self.to:
            upstream = config.upstream(spec)
            template, key = self.template or upstream.template, self.api_key_env or upstream.api_key_env
            upstream = replace(upstream, template=template, api_key_env=key)
            models = models_by_upstream[spec] or models_by_upstream[""] or [upstream.model]
            settings = product(models, self.channel or [NativeChannel.name], self.stream or ["keep"])
            arms += [Arm(upstream, channel, model, _STREAM[stream]) for model, channel, stream in settings]
        return tuple(dict.fromkeys(arms))

    def send_plan(self, arms: tuple[Arm, ...], kind: str, identify: bool) -> SendPlan:
        pace = {"repeat": self.repeat, "concurrency": self.concurrency}
        return SendPlan(arms=arms, timeout=self.timeout, identify=identify, kind=kind, ray=self.ray, **pace)

    def plan(self, source: Selection, config: Config, *, identify: bool) -> ReplayPlan:
        """Return the plan for replaying `source` with these settings."""
        sending = vars(self.send_plan(self.arms(config), "replay", identify))
        chosen = TurnFilter(self.outcome, self.finding, self.episode)
        return ReplayPlan(source, chosen, sample=self.sample, seed=self.seed, api=self.api, **sending)

    def _group_models(self, config: Config) -> defaultdict[str, list[str | None]]:
        """Group each --model U=M under its U. A plain M goes under "", for upstreams with none of their own."""
        groups = defaultdict[str, list[str | None]](list)
        for model in self.model:
            # It is U=M only where U is an upstream: a model's name, like a URL, may hold `=` itself.
            owner = max((spec for spec in self.to if model.startswith(f"{spec}=")), key=len, default="")
            name = model.removeprefix(f"{owner}=") if owner else model
            left, equals, _ = model.partition("=")
            if equals and not owner and (left in config.upstreams or left in STACKS or "://" in left):
                names = ", ".join(config.upstream(spec).name for spec in self.to)
                raise InputError(
                    f"--model names the upstream {config.upstream(left).name}, which is not one of: {names}. "
                    "Spell it as --to does."
                )
            if not name or printable(name) != name:
                advice = "Give one in UTF-8, with no control codes."
                raise InputError(f"--model '{name}' is not a model's name. {advice}")
            groups[owner].append(name)
        return groups
