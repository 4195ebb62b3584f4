"""The jobs of a replay."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import orjson

from turntap.errors import InputError
from turntap.replay.engines.base import Job
from turntap.replay.plan import ApiChoice, Arm, ReplayPlan
from turntap.replay.recorded_request import load_recorded_request
from turntap.replay.resumable_run import ResumableRun
from turntap.replay.sender import Sender
from turntap.store.credentials import REDACTED
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.tools import read_tools
from turntap.wire.types import Api, Request


@dataclass(kw_only=True)
class ReplayTask:
    exchange: Exchange  # the client's side, which sending fills in
    request: Request
    resolved: bool  # the request holds more than the exchange's body does
    model: str  # these three say who answered it when it was recorded
    upstream: str
    stack: str
    api: ApiChoice

    async def run(self, sender: Sender, arm: Arm) -> None:
        if arm.model is None and self.model != self.request.model:  # it was itself sent under another name
            arm = replace(arm, model=self.model)
        declared = self.exchange.declared_tools
        tools = read_tools(orjson.loads(declared)) if declared else ()
        to_chat = await self._needs_chat(sender, arm)
        await sender.send(arm, self.exchange, self.request, to_chat=to_chat, tools=tools)

    def after(self, kept: Sequence[Exchange]) -> "ReplayTask | None":
        return None if kept else self

    def __getstate__(self) -> dict[str, Any]:
        """It travels as bytes where those say it all: they are far quicker to pack than their reading."""
        return vars(self) if self.resolved else vars(self) | {"request": self.request.api}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if not self.resolved:
            self.request = read_request(state["request"], self.exchange.request_body)

    async def _needs_chat(self, sender: Sender, arm: Arm) -> bool:
        """Chat completions is the one API that every stack has."""
        if self.resolved or self.api != "auto":
            return self.resolved or self.api == "chat"
        if self.request.api is Api.CHAT or self.upstream == arm.upstream.name:
            return False
        stack = await sender.targets[arm.upstream].stack(arm.model or self.model)
        return stack.name == "unknown" or stack.name != self.stack


class _Listed(NamedTuple):
    id: str
    episode: str
    model: str
    stack: str


class ReplayRun(ResumableRun):
    def __init__(self, store: Store, plan: ReplayPlan, name: str | None) -> None:
        if name == plan.source.run:
            raise InputError("A replay cannot go into the run that it replays. Give --as another name.")
        super().__init__(store, plan, plan.record(), name)
        self.plan = plan

    def __enter__(self) -> Self:
        """Lists the turns in a file, so that neither memory nor a read lock is held for the whole run."""
        self._listed = tempfile.TemporaryFile()
        self.turns = 0
        for turn in self.plan.choose(self._store.turns([self.plan.source])):
            self._listed.write(orjson.dumps([turn.id, turn.episode, turn.model, turn.stack.name]) + b"\n")
            self.turns += 1
            self.models[turn.model] = None
        if not self.turns:
            self._listed.close()
            raise InputError(
                f"No turn of {one_line(str(self.plan.source))} is chosen. `turntap turns` lists them."
            )
        return self

    def __exit__(self, *_: object) -> None:
        self._listed.close()

    def _jobs(self, arm: Arm) -> Iterator[Job]:
        self._listed.seek(0)
        for line in self._listed:
            turn = _Listed(*orjson.loads(line))
            arm_name = arm.name(turn.model)
            done = self._store.repeats_done(turn.id, self.name, arm_name) if self.resumed else set()
            for repeat in range(1, self.plan.repeat + 1):
                if repeat not in done:
                    yield Job(arm_name, turn.episode, partial(self._errand, arm, turn, repeat))

    def _errand(self, arm: Arm, turn: _Listed, repeat: int) -> ReplayTask:
        source = load_recorded_request(self._store, turn.id)
        recorded = source.exchange
        keeps_path = recorded.upstream == arm.upstream.name and REDACTED not in recorded.path
        exchange = Exchange(
            run=self.name,
            arm=arm.name(turn.model),
            episode_label=turn.episode,
            source_turn=turn.id,
            repeat=repeat,
            path=recorded.path if keeps_path else PATHS[source.request.api],
            request_body=source.body,
            declared_tools=recorded.declared_tools,
        )
        return ReplayTask(
            exchange=exchange,
            request=source.request,
            resolved=source.resolved,
            model=turn.model,
            upstream=recorded.upstream,
            stack=turn.stack,
            api=self.plan.api,
        )


Replay = ReplayRun  # SHIM
