"""Runs tasks, in this process (`LocalEngine`) or on a cluster (the `ray` package).

A *task* is one unit of sending, such as a recorded turn. A *job* names a task, and loads it only when it is due.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.sender import RunWriter, Sender, TargetServer
from turntap.wire.exchange import Exchange

T = TypeVar("T")


class Task(Protocol):
    """All that it takes to do one job. It reads no database, and can be pickled, so it runs on any machine."""

    async def run(self, sender: Sender, arm: Arm) -> None:
        """Send the task's requests. Raise ChannelError if they cannot go through this arm."""

    def remainder(self, stored: Sequence[Exchange]) -> "Task | None":
        """Return what is left to do, if the task broke off and these of its exchanges were stored."""


class Job(NamedTuple):
    """A task that is still to be done."""

    arm: str
    episode: str
    load: Callable[[], Task]  # raises ChannelError where the recording does not hold the whole request


JobSource = Callable[[], Iterator[Job]]  # lists the jobs from the start at each call


class Engine(Protocol):
    """Does jobs, and hands their exchanges to the run's writer."""

    async def find_dead_upstreams(self, models: Sequence[str]) -> dict[str, str]:
        """Return the reason for each dead upstream, by name. `models` are for arms that name none."""

    async def run_jobs(self, arm: Arm, jobs: JobSource) -> None:
        """Do all the jobs of one arm. Raise DeadTargetError if its server stops answering."""


def group_by_episode(jobs: JobSource) -> Iterator[list[Job]]:
    """Yield each episode's jobs as soon as its last is seen. Episodes interleave, so this counts them first."""
    sizes = Counter((job.arm, job.episode) for job in jobs())
    groups = defaultdict[tuple[str, str], list[Job]](list)
    for job in jobs():
        key = job.arm, job.episode
        groups[key].append(job)
        if len(groups[key]) == sizes[key]:
            yield groups.pop(key)


async def run_concurrently(jobs: Iterable[T], run: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Run jobs, drawing each only as a worker falls free. After a failure, only those under way finish."""
    waiting = iter(jobs)
    failures: list[Exception] = []

    async def work() -> None:
        try:
            for job in waiting:
                await run(job)
                if failures:
                    return
        except Exception as error:
            failures.append(error)

    async with asyncio.TaskGroup() as workers:
        for _ in range(concurrency):
            workers.create_task(work())
    if failures:
        raise failures[0]


class LocalEngine:
    """Does jobs on this event loop. `aclose` closes its connections."""

    def __init__(self, plan: SendPlan, writer: RunWriter, wording: Wording) -> None:
        targets = {each: TargetServer(each, writer, plan.timeout, plan.identify) for each in plan.upstreams}
        self._plan, self._writer = plan, writer
        self._sender = Sender(targets, wording, plan.load_templates(), plan.max_extra_requests)
        self.aclose = self._sender.aclose

    async def find_dead_upstreams(self, models: Sequence[str]) -> dict[str, str]:
        return await self._sender.find_dead_upstreams(self._plan.arms, models)

    async def run_jobs(self, arm: Arm, jobs: JobSource) -> None:
        async def run_job(job: Job) -> None:
            try:
                await job.load().run(self._sender, arm)
            except ChannelError as error:
                self._writer.finish_job(skip_reason=str(error))
            else:
                self._writer.finish_job()

        await run_concurrently(jobs(), run_job, self._plan.concurrency)
