"""The engine that sends from this process."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.replay.jobs import Engine, Job, Jobs, reason_to_skip, work_through
from turntap.replay.ledger import Ledger
from turntap.replay.plan import Arm, Delivery
from turntap.replay.sender import Sender
from turntap.replay.target import Target


@asynccontextmanager
async def local_engine(delivery: Delivery, ledger: Ledger, wording: Wording) -> AsyncIterator[Engine]:
    targets = {
        upstream: Target(upstream, ledger, deadline=delivery.timeout, identify=delivery.identify)
        for upstream in delivery.upstreams
    }
    async with aclosing(Sender(targets, wording, delivery.templates())) as sender:
        yield _LocalEngine(delivery, ledger, sender)


class _LocalEngine:
    def __init__(self, delivery: Delivery, ledger: Ledger, sender: Sender) -> None:
        self._delivery, self._ledger, self._sender = delivery, ledger, sender

    async def check(self, models: Sequence[str]) -> dict[str, str]:
        return await self._sender.check(self._delivery.arms, models)

    async def work(self, arm: Arm, jobs: Jobs) -> None:
        async def do(job: Job) -> None:
            try:
                await job.load().run(self._sender, arm)
            except ChannelError as error:
                self._ledger.settle(reason_to_skip(error))
            else:
                self._ledger.settle(None)

        await work_through(jobs(), do, self._delivery.concurrency)
