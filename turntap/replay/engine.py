"""Sending a recording again, through each arm of a plan."""

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import orjson

from turntap.channels import Channel, ChannelError, Wording
from turntap.errors import InputError
from turntap.replay.plan import Arm, Plan
from turntap.replay.sender import Sender, sending, work_through
from turntap.replay.source import Source, load_source
from turntap.replay.target import DeadTargetError
from turntap.store.credentials import REDACTED
from turntap.store.recorder import new_run_name
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.apis import PATHS
from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Api
from turntap.wire.tools import read_tools


class Job(NamedTuple):
    turn: str
    episode: str
    model: str
    stack: str
    repeat: int


@dataclass
class Result:
    sent: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    lost: Counter[str] = field(default_factory=Counter)  # requests, by what their translation left out
    dead: dict[str, str] = field(default_factory=dict)  # upstreams that were given up, with the reason


class Replay:
    """What is done is read from the run itself, so a replay resumes wherever it was stopped."""

    def __init__(self, store: Store, plan: Plan, name: str | None) -> None:
        self.plan = plan
        self.result = Result()
        self._store = store
        known = {run.name: run for run in store.runs()}
        record = orjson.loads(orjson.dumps(plan.record()))
        unfinished = (
            run.name for run in reversed(known.values()) if run.plan == record and run.kind == plan.kind
        )
        idle = (each for each in unfinished if not store.is_recording(each))
        self.name = name or next(idle, None) or new_run_name(plan.kind)
        self.resumed = self.name in known
        if self.name == plan.source.run:
            raise InputError("A replay cannot go into the run that it replays. Give --as another name.")
        if self.resumed and store.is_recording(self.name):
            raise InputError(
                f"Another process is writing {one_line(self.name)}. Wait, or give --as another name."
            )

    def __enter__(self) -> Self:
        """Lists the turns in a file, so that neither memory nor a read lock is held for the whole run."""
        self._listed = tempfile.TemporaryFile()
        self.turns = 0
        self.models: dict[str, None] = {}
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

    def pending(self) -> Counter[str]:
        """The number of requests still to send, by arm."""
        return Counter(arm.name(job.model) for arm in self.plan.arms for job in self._jobs(arm))

    async def run(self, wording: Wording | None = None, advance: Callable[[], None] = lambda: None) -> Result:
        plan, store = self.plan, self._store
        upstreams = [arm.upstream for arm in plan.arms]
        async with sending(
            store.path, upstreams, store.warn, deadline=plan.timeout, identify=plan.identify, wording=wording
        ) as sender:
            await self._drop_dead(sender)
            if len(self.result.dead) == len(sender.targets):
                return self.result
            sender.recorder.start_run(self.name, plan.kind, plan.record())
            for arm in plan.arms:
                if arm.upstream.name not in self.result.dead:
                    try:
                        await work_through(
                            self._jobs(arm), partial(self._send, sender, arm, advance), plan.concurrency
                        )
                    except DeadTargetError as error:
                        self.result.dead[arm.upstream.name] = str(error)
            if not self.result.dead:
                sender.recorder.start_run(self.name, plan.kind, plan.record() | {"finished": True})
        return self.result

    async def _drop_dead(self, sender: Sender) -> None:
        """Finds what would stop an arm now, not after hours spent on the arms before it."""
        for upstream, target in sender.targets.items():
            try:
                await target.check_alive()
            except DeadTargetError as error:
                self.result.dead[upstream.name] = str(error)
        for arm in self.plan.arms:
            if arm.channel is Channel.RAW and arm.upstream.name not in self.result.dead:
                for model in [arm.model] if arm.model else self.models:
                    await sender.template(arm.upstream, model)

    def _jobs(self, arm: Arm) -> Iterator[Job]:
        self._listed.seek(0)
        for line in self._listed:
            turn, episode, model, stack = orjson.loads(line)
            done = self._store.repeats_done(turn, self.name, arm.name(model)) if self.resumed else set()
            for repeat in range(1, self.plan.repeat + 1):
                if repeat not in done:
                    yield Job(turn, episode, model, stack, repeat)

    async def _send(self, sender: Sender, arm: Arm, advance: Callable[[], None], job: Job) -> None:
        try:
            source = load_source(self._store, job.turn)
            recorded, request = source.exchange, source.request
            same_server = recorded.upstream == arm.upstream.name
            exchange = Exchange(
                run=self.name,
                arm=arm.name(job.model),
                episode_label=job.episode,
                source_turn=job.turn,
                repeat=job.repeat,
                path=recorded.path if same_server and REDACTED not in recorded.path else PATHS[request.api],
                request_body=source.body,
                declared_tools=recorded.declared_tools,
            )
            if (
                arm.model is None and job.model != request.model
            ):  # the source was itself sent under another name
                arm = replace(arm, model=job.model)
            to_chat = await self._needs_chat(sender, arm, job, source)
            tools = read_tools(orjson.loads(recorded.declared_tools)) if recorded.declared_tools else ()
            await sender.send(arm, exchange, request, to_chat=to_chat, tools=tools)
        except ChannelError as error:
            self.result.skipped[one_line(str(error))] += 1
        else:
            self.result.sent += 1
            self.result.lost.update(exchange.notes.get("lost", ()))
        advance()

    async def _needs_chat(self, sender: Sender, arm: Arm, job: Job, source: Source) -> bool:
        """Chat completions is the one API that every stack has."""
        if source.resolved or self.plan.api != "auto":
            return source.resolved or self.plan.api == "chat"
        if source.request.api is Api.CHAT or source.exchange.upstream == arm.upstream.name:
            return False
        stack = await sender.targets[arm.upstream].stack(arm.model or job.model)
        return stack.name == "unknown" or stack.name != job.stack
