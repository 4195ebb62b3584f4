"""A replay's settings, as a file or as flags give them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator

from turntap.channels.registry import ChannelName, NativeChannel
from turntap.classify.classified_turn import TurnFilter
from turntap.classify.verdict import FindingCode, Outcome
from turntap.errors import InputError
from turntap.replay.plan import RAY_ADDRESS, ApiChoice, Arm, ReplayPlan
from turntap.stacks.config import Config, Section
from turntap.stacks.upstream import USUAL_PORTS
from turntap.store.runs import Selection
from turntap.text import printable

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_STREAM = {"keep": None, "on": True, "off": False}
_MOST_ON_A_NODE = 100  # each is a process, and Ray divides a resource exactly only so far


class Matrix(Section):
    """Each key is the flag of the same name."""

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
    def _names_a_cluster(cls, address: str | None, known: ValidationInfo) -> str | None:
        if address is not None and not RAY_ADDRESS.fullmatch(address):
            raise ValueError("give a running cluster's head node as HOST:PORT, or `auto`")
        if address and known.data.get("concurrency", 1) > _MOST_ON_A_NODE:
            raise ValueError(f"with it, --concurrency is for each node, and at most {_MOST_ON_A_NODE}")
        return address

    def arms(self, config: Config) -> tuple[Arm, ...]:
        if not self.to:
            raise InputError(
                "There is nowhere to send to. Give --to a URL or a stack's name, such as --to ollama."
            )
        arms = []
        pairs = [_owner_and_name(model, self.to, config) for model in self.model]
        for spec in self.to:
            named = config.upstream(spec)
            upstream = replace(
                named,
                template=self.template or named.template,
                api_key_env=self.api_key_env or named.api_key_env,
            )
            models: list[str | None] = [*_models_for(spec, pairs)] or [upstream.model]
            settings = product(models, self.channel or [NativeChannel.name], self.stream or ["keep"])
            arms += [Arm(upstream, channel, model, _STREAM[stream]) for model, channel, stream in settings]
        return tuple(dict.fromkeys(arms))

    def plan(self, source: Selection, config: Config, *, identify: bool) -> ReplayPlan:
        return ReplayPlan(
            source=source,
            arms=self.arms(config),
            wanted=TurnFilter(self.outcome, self.finding, self.episode),
            sample=self.sample,
            seed=self.seed,
            repeat=self.repeat,
            api=self.api,
            concurrency=self.concurrency,
            timeout=self.timeout,
            identify=identify,
            ray=self.ray,
        )


def _owner_and_name(model: str, upstreams: Sequence[str], config: Config) -> tuple[str, str]:
    """It is U=M only where U is an upstream: a model's name, like a URL, may hold `=` itself."""
    owner = max((each for each in upstreams if model.startswith(f"{each}=")), key=len, default="")
    name = model.removeprefix(f"{owner}=") if owner else model
    left, equals, _ = model.partition("=")
    if equals and not owner and (left in config.upstreams or left in USUAL_PORTS or "://" in left):
        names = ", ".join(config.upstream(each).name for each in upstreams)
        raise InputError(
            f"--model names the upstream {config.upstream(left).name}, which is not one of: {names}. "
            "Spell it as --to does."
        )
    if not name or printable(name) != name:
        raise InputError(f"--model '{name}' is not a model's name. Give one in UTF-8, with no control codes.")
    return owner, name


def _models_for(upstream: str, pairs: Sequence[tuple[str, str]]) -> list[str]:
    """A model with no owner is for each upstream that has none of its own."""
    own = [name for owner, name in pairs if owner == upstream]
    return own or [name for owner, name in pairs if not owner]
