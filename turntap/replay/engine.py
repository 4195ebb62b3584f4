"""Sending jobs through each arm of a plan, and the jobs of a replay."""

import tempfile
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Generic, NamedTuple, Self, TypeVar

import orjson

from turntap.channels import Channel, ChannelError, Wording
from turntap.errors import InputError
from turntap.replay.plan import Arm, Delivery, Plan
from turntap.replay.sender import Sender, sending, work_through
from turntap.replay.source import Source, load_source
from turntap.replay.target import DeadTargetError
from turntap.store.credentials import REDACTED
from turntap.store.recorder import new_run_name
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.apis import PATHS
from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Api, Json
from turntap.wire.tools import read_tools

JobT = TypeVar("JobT")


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


class Batch(ABC, Generic[JobT]):
    """Jobs, sent through each arm into one run. What is done is read from that run, so it resumes anywhere."""

    def __init__(self, store: Store, delivery: Delivery, record: Json, name: str | None) -> None:
        """`record` is kept as the run's plan. With no name, an unfinished run with an equal one is taken up."""
        self.result = Result()
        self.models: dict[str, None] = {}  # those of the jobs, for arms that name none
        self._store, self._delivery = store, delivery
        self._record: Json = orjson.loads(orjson.dumps(record))
        known = {run.name: run for run in store.runs()}
        unfinished = (
            run.name
            for run in reversed(known.values())
            if (run.plan, run.kind) == (self._record, delivery.kind)
        )
        idle = (each for each in unfinished if not store.is_recording(each))
        self.name = name or next(idle, None) or new_run_name(delivery.kind)
        self.resumed = self.name in known
        self._earlier_plan = known[self.name].plan if self.resumed else None
        if self.resumed and store.is_recording(self.name):
            raise InputError(
                f"Another process is writing {one_line(self.name)}. Wait, or give --as another name."
            )

    @abstractmethod
    def _jobs(self, arm: Arm) -> Iterator[JobT]:
        """Those that the run does not yet hold."""

    @abstractmethod
    async def _do(self, sender: Sender, arm: Arm, job: JobT) -> None:
        """Raises ChannelError for a job that cannot go through this arm."""

    async def run(self, wording: Wording | None = None, advance: Callable[[], None] = lambda: None) -> Result:
        plan, store = self._delivery, self._store
        upstreams = [arm.upstream for arm in plan.arms]
        async with sending(
            store.path, upstreams, store.warn, deadline=plan.timeout, identify=plan.identify, wording=wording
        ) as sender:
            await self._drop_dead(sender)
            if len(self.result.dead) == len(sender.targets):
                return self.result
            sender.recorder.start_run(self.name, plan.kind, self._record)
            for arm in plan.arms:
                if arm.upstream.name not in self.result.dead:
                    try:
                        await work_through(
                            self._jobs(arm), partial(self._attempt, sender, arm, advance), plan.concurrency
                        )
                    except DeadTargetError as error:
                        self.result.dead[arm.upstream.name] = str(error)
            if not self.result.dead:
                ending = {"finished": True, "skipped": self.result.skipped.total()}
                sender.recorder.start_run(self.name, plan.kind, self._record | ending)
        return self.result

    async def _drop_dead(self, sender: Sender) -> None:
        """Finds what would stop an arm now, not after hours spent on the arms before it."""
        for upstream, target in sender.targets.items():
            try:
                await target.check_alive()
            except DeadTargetError as error:
                self.result.dead[upstream.name] = str(error)
        for arm in self._delivery.arms:
            if arm.channel is Channel.RAW and arm.upstream.name not in self.result.dead:
                for model in [arm.model] if arm.model else self.models:
                    await sender.template(arm.upstream, model)

    async def _attempt(self, sender: Sender, arm: Arm, advance: Callable[[], None], job: JobT) -> None:
        try:
            await self._do(sender, arm, job)
        except ChannelError as error:
            self.result.skipped[one_line(str(error))] += 1
        advance()

    def _count(self, sent: Exchange) -> None:
        self.result.sent += 1
        self.result.lost.update(sent.notes.get("lost", ()))


class Replay(Batch[Job]):
    def __init__(self, store: Store, plan: Plan, name: str | None) -> None:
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

    def pending(self) -> Counter[str]:
        """The number of requests still to send, by arm."""
        return Counter(arm.name(job.model) for arm in self.plan.arms for job in self._jobs(arm))

    def _jobs(self, arm: Arm) -> Iterator[Job]:
        self._listed.seek(0)
        for line in self._listed:
            turn, episode, model, stack = orjson.loads(line)
            done = self._store.repeats_done(turn, self.name, arm.name(model)) if self.resumed else set()
            for repeat in range(1, self.plan.repeat + 1):
                if repeat not in done:
                    yield Job(turn, episode, model, stack, repeat)

    async def _do(self, sender: Sender, arm: Arm, job: Job) -> None:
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
        if arm.model is None and job.model != request.model:  # the source was itself sent under another name
            arm = replace(arm, model=job.model)
        to_chat = await self._needs_chat(sender, arm, job, source)
        tools = read_tools(orjson.loads(recorded.declared_tools)) if recorded.declared_tools else ()
        await sender.send(arm, exchange, request, to_chat=to_chat, tools=tools)
        self._count(exchange)

    async def _needs_chat(self, sender: Sender, arm: Arm, job: Job, source: Source) -> bool:
        """Chat completions is the one API that every stack has."""
        if source.resolved or self.plan.api != "auto":
            return source.resolved or self.plan.api == "chat"
        if source.request.api is Api.CHAT or source.exchange.upstream == arm.upstream.name:
            return False
        stack = await sender.targets[arm.upstream].stack(arm.model or job.model)
        return stack.name == "unknown" or stack.name != job.stack
