"""The engine that sends from this process."""

from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.replay.engines.base import Engine, Job, JobSource, run_concurrently, skip_reason
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.run_writer import RunWriter
from turntap.replay.sender import Sender
from turntap.replay.target import TargetServer


@asynccontextmanager
async def local_engine(delivery: SendPlan, ledger: RunWriter, wording: Wording) -> AsyncIterator[Engine]:
    targets = {
        upstream: TargetServer(upstream, ledger, deadline=delivery.timeout, identify=delivery.identify)
        for upstream in delivery.upstreams
    }
    async with aclosing(Sender(targets, wording, delivery.templates())) as sender:
        yield _LocalEngine(delivery, ledger, sender)


class _LocalEngine:
    def __init__(self, delivery: SendPlan, ledger: RunWriter, sender: Sender) -> None:
        self._delivery, self._ledger, self._sender = delivery, ledger, sender

    async def check(self, models: Sequence[str]) -> dict[str, str]:
        return await self._sender.check(self._delivery.arms, models)

    async def work(self, arm: Arm, jobs: JobSource) -> None:
        async def do(job: Job) -> None:
            try:
                await job.load().run(self._sender, arm)
            except ChannelError as error:
                self._ledger.settle(skip_reason(error))
            else:
                self._ledger.settle(None)

        await run_concurrently(jobs(), do, self._delivery.concurrency)
