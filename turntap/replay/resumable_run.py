"""Sending jobs through each arm of a plan, into one run."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager
from functools import partial

import orjson

from turntap.channels.wording import Wording
from turntap.errors import InputError
from turntap.replay.engines.base import Engine, Job
from turntap.replay.engines.local import local_engine
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.run_writer import RunWriter, SendTotals, open_run_writer
from turntap.replay.target import DeadTargetError
from turntap.store.recorder import new_run_name
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.types import Json


class ResumableRun(ABC):
    """What is done is read from the run, so it resumes anywhere, and on either engine."""

    def __init__(self, store: Store, delivery: SendPlan, record: Json, name: str | None) -> None:
        """`record` is kept as the run's plan. With no name, an unfinished run with an equal one is taken up."""
        self.result = SendTotals()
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
    def _jobs(self, arm: Arm) -> Iterator[Job]:
        """Those that the run does not yet hold."""

    def pending(self) -> Counter[str]:
        """The number of jobs still to do, by arm. Each repeat counts."""
        return Counter(job.arm for arm in self._delivery.arms for job in self._jobs(arm))

    async def run(
        self, wording: Wording | None = None, advance: Callable[[], None] = lambda: None
    ) -> SendTotals:
        plan, store = self._delivery, self._store
        with open_run_writer(store.path, plan.upstreams, store.warn, advance) as ledger:
            self.result = ledger.result
            async with self._engine(ledger, wording or Wording()) as engine:
                self.result.dead |= await engine.check(list(self.models))
                if any(upstream.name not in self.result.dead for upstream in plan.upstreams):
                    await self._send(engine, ledger)
        return self.result

    def _engine(self, ledger: RunWriter, wording: Wording) -> AbstractAsyncContextManager[Engine]:
        if self._delivery.ray is None:
            return local_engine(self._delivery, ledger, wording)
        from turntap.replay.engines.ray.driver import ray_engine

        return ray_engine(self._delivery.ray, self._delivery, ledger, wording, self._store.warn)

    async def _send(self, engine: Engine, ledger: RunWriter) -> None:
        plan, dead = self._delivery, self.result.dead
        ledger.recorder.start_run(self.name, plan.kind, self._record)
        for arm in plan.arms:
            if arm.upstream.name not in dead:
                try:
                    await engine.work(arm, partial(self._jobs, arm))
                except DeadTargetError as error:
                    dead[arm.upstream.name] = str(error)
        if not dead:
            ending = {"finished": True, "skipped": self.result.skipped.total()}
            ledger.recorder.start_run(self.name, plan.kind, self._record | ending)


Batch = ResumableRun  # SHIM
