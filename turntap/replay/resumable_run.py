"""Sends jobs through each arm of a plan into one run, leaving out those that the run already holds."""

import logging
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from functools import partial

import orjson

from turntap.channels.wording import Wording
from turntap.errors import InputError
from turntap.replay.engines import Engine, Job, JobSource, LocalEngine
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.sender import DeadTargetError, RunWriter, SendTotals, open_run_writer
from turntap.store.recorder import new_run_name
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.types import Json

_log = logging.getLogger(__name__)


class ResumableRun(ABC):
    """A replay, bench or sweep. What is done is read from the store, so it resumes anywhere, on either engine."""

    def __init__(self, store: Store, plan: SendPlan, record: Json, name: str | None) -> None:
        """Name the run, whose stored plan is `record`. With no name, resume an unfinished run with an equal one."""
        self.result = SendTotals()
        self._recorded_models: dict[str, None] = {}  # an ordered set, for arms that name no model
        self._store, self._send_plan = store, plan
        self._record: Json = orjson.loads(orjson.dumps(record))
        runs = {run.name: run for run in store.runs()}
        alike = (run for run in reversed(runs.values()) if run.plan == self._record and run.kind == plan.kind)
        resumable = (run.name for run in alike if not store.is_recording(run.name))
        self.name = name or next(resumable, None) or new_run_name(plan.kind)
        self.resumed = self.name in runs
        self._earlier_record = runs[self.name].plan if self.resumed else None
        if self.resumed and store.is_recording(self.name):
            shown = one_line(self.name)
            raise InputError(f"Another process is writing {shown}. Wait, or give --as another name.")

    @abstractmethod
    def _list_jobs(self, arm: Arm) -> Iterator[Job]:
        """Yield the jobs of this arm that the run does not yet hold."""

    def _list_batches(self) -> Iterator[tuple[Arm, JobSource]]:
        """Yield the jobs in the order in which to send them: one arm after another."""
        return ((arm, partial(self._list_jobs, arm)) for arm in self._send_plan.arms)

    def count_pending(self) -> Counter[str]:
        """Count the jobs still to do, by arm. Each repeat counts."""
        return Counter(job.arm for arm in self._send_plan.arms for job in self._list_jobs(arm))

    async def run(
        self, wording: Wording | None = None, advance: Callable[[], None] = lambda: None
    ) -> SendTotals:
        """Do the pending jobs, calling `advance` after each. A dead upstream stops only its own arms."""
        plan, store = self._send_plan, self._store
        with open_run_writer(store.path, plan.upstreams, store.warn, advance) as writer:
            self.result = writer.totals
            async with self._open_engine(writer, wording or Wording()) as engine:
                dead = await engine.find_dead_upstreams(list(self._recorded_models))
                for upstream, reason in dead.items():
                    self._give_up(upstream, reason)
                if any(upstream.name not in self.result.dead for upstream in plan.upstreams):
                    await self._send_arms(engine, writer)
        return self.result

    def _open_engine(self, writer: RunWriter, wording: Wording) -> AbstractAsyncContextManager[Engine]:
        plan = self._send_plan
        if plan.ray is None:
            return aclosing(LocalEngine(plan, writer, wording))
        from turntap.replay.engines.ray.driver import ray_engine  # Ray is an optional extra

        return ray_engine(plan.ray, plan, writer, wording, self._store.warn)

    async def _send_arms(self, engine: Engine, writer: RunWriter) -> None:
        plan = self._send_plan
        writer.recorder.start_run(self.name, plan.kind, self._record)
        for arm, jobs in self._list_batches():
            if arm.upstream.name not in self.result.dead:
                try:
                    await engine.run_jobs(arm, jobs)
                except DeadTargetError as error:
                    self._give_up(arm.upstream.name, str(error))
        if not self.result.dead:  # the longer record no longer equals a new command's, so it is not resumed
            ending = {"finished": True, "skipped": self.result.skipped.total()}
            writer.recorder.start_run(self.name, plan.kind, self._record | ending)

    def _give_up(self, upstream: str, reason: str) -> None:
        _log.info("Giving up on %s: %s", upstream, reason)
        self.result.dead[upstream] = reason
