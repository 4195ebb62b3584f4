"""The jobs of a replay."""

import tempfile
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, Self

import orjson

from turntap.errors import InputError
from turntap.replay.batch import Batch
from turntap.replay.jobs import Job
from turntap.replay.plan import Arm, Plan
from turntap.replay.resend import Resend
from turntap.replay.source import load_source
from turntap.store.credentials import REDACTED
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.apis import PATHS
from turntap.wire.exchange import Exchange


class _Listed(NamedTuple):
    id: str
    episode: str
    model: str
    stack: str


class Replay(Batch):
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

    def _jobs(self, arm: Arm) -> Iterator[Job]:
        self._listed.seek(0)
        for line in self._listed:
            turn = _Listed(*orjson.loads(line))
            arm_name = arm.name(turn.model)
            done = self._store.repeats_done(turn.id, self.name, arm_name) if self.resumed else set()
            for repeat in range(1, self.plan.repeat + 1):
                if repeat not in done:
                    yield Job(arm_name, turn.episode, partial(self._errand, arm, turn, repeat))

    def _errand(self, arm: Arm, turn: _Listed, repeat: int) -> Resend:
        source = load_source(self._store, turn.id)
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
        return Resend(
            exchange=exchange,
            request=source.request,
            resolved=source.resolved,
            model=turn.model,
            upstream=recorded.upstream,
            stack=turn.stack,
            api=self.plan.api,
        )
