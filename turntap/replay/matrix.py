"""A replay's settings, as a file or as flags give them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from turntap.channels.names import Channel
from turntap.classify.turn import TurnFilter
from turntap.classify.verdict import Code, Outcome
from turntap.errors import InputError
from turntap.replay.plan import ApiChoice, Arm, Plan
from turntap.stacks.config import Config, Section
from turntap.store.runs import Selection
from turntap.text import printable

_ONE_OR_MORE = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
_STREAM = {"keep": None, "on": True, "off": False}


class Matrix(Section):
    """Each key is the flag of the same name."""

    to: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    channel: Annotated[tuple[Channel, ...], _ONE_OR_MORE] = ()
    model: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    stream: Annotated[tuple[Literal["keep", "on", "off"], ...], _ONE_OR_MORE] = ()
    outcome: Annotated[tuple[Outcome, ...], _ONE_OR_MORE] = ()
    finding: Annotated[tuple[Code, ...], _ONE_OR_MORE] = ()
    episode: Annotated[tuple[str, ...], _ONE_OR_MORE] = ()
    sample: int | None = Field(default=None, ge=1)
    seed: int = Field(default=0, ge=0, lt=2**63)
    repeat: int = Field(default=1, ge=1, le=10_000)
    concurrency: int = Field(default=1, ge=1, le=10_000)
    timeout: float = Field(default=600.0, gt=0, le=1e7)
    api: ApiChoice = "auto"
    template: Path | None = None
    api_key_env: str | None = None

    def arms(self, config: Config) -> tuple[Arm, ...]:
        if not self.to:
            raise InputError(
                "There is nowhere to send to. Give --to a URL or a stack's name, such as --to ollama."
            )
        arms = []
        for spec in self.to:
            named = config.upstream(spec)
            upstream = replace(
                named,
                template=self.template or named.template,
                api_key_env=self.api_key_env or named.api_key_env,
            )
            models: list[str | None] = [*_models_for(spec, self.to, self.model)] or [upstream.model]
            settings = product(models, self.channel or [Channel.NATIVE], self.stream or ["keep"])
            arms += [Arm(upstream, channel, model, _STREAM[stream]) for model, channel, stream in settings]
        return tuple(dict.fromkeys(arms))

    def plan(self, source: Selection, config: Config, *, identify: bool) -> Plan:
        return Plan(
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
        )


def _models_for(upstream: str, upstreams: Sequence[str], models: Sequence[str]) -> list[str]:
    """A model given as U=M is for that upstream. The others are for each upstream that has none of its own."""
    pairs = [model.rpartition("=")[::2] for model in models]
    for model, (_, name) in zip(models, pairs, strict=True):
        if not name or printable(name) != name:
            raise InputError(
                f"--model '{model}' is not a model's name. Give one in UTF-8, with no control codes."
            )
    if stray := next((owner for owner, _ in pairs if owner and owner not in upstreams), None):
        raise InputError(f"--model names the upstream {stray}, which is not one of: {', '.join(upstreams)}.")
    return [name for owner, name in pairs if owner == upstream] or [
        name for owner, name in pairs if not owner
    ]
