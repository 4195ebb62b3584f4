"""The work of a batch, as its engine sees it."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol, TypeVar

from turntap.channels.errors import ChannelError
from turntap.replay.plan import Arm
from turntap.replay.sender import Sender
from turntap.text import one_line
from turntap.wire.exchange import Exchange

T = TypeVar("T")


class Task(Protocol):
    """All that it takes to do one job. It reads no database, and can be pickled, so it runs on any machine."""

    async def run(self, sender: Sender, arm: Arm) -> None:
        """Raises ChannelError where it cannot go through this arm."""

    def after(self, kept: Sequence[Exchange]) -> "Task | None":
        """What is left, if it broke off and these of its exchanges were stored."""


class Job(NamedTuple):
    arm: str
    episode: str
    load: Callable[[], Task]  # raises ChannelError where the recording does not hold the whole request


JobSource = Callable[[], Iterator[Job]]
"""Lists them from the start at each call."""


class Engine(Protocol):
    async def check(self, models: Sequence[str]) -> dict[str, str]:
        """The upstreams that are dead, each with the reason. `models` are for arms that name none."""

    async def work(self, arm: Arm, jobs: JobSource) -> None:
        """Raises DeadTargetError."""


def skip_reason(error: ChannelError) -> str:
    return one_line(str(error))


async def run_concurrently(jobs: Iterable[T], do: Callable[[T], Awaitable[None]], concurrency: int) -> None:
    """Draws jobs only as workers fall free. After a failure none is started, and those under way finish."""
    waiting = iter(jobs)
    failures: list[Exception] = []

    async def work() -> None:
        try:
            for job in waiting:
                await do(job)
                if failures:
                    return
        except Exception as error:
            failures.append(error)

    async with asyncio.TaskGroup() as workers:
        for _ in range(concurrency):
            workers.create_task(work())
    if failures:
        raise failures[0]
