"""The engine that sends from this process."""

from collections.abc import Sequence

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.replay.engines import Job, JobSource, run_concurrently
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.run_writer import RunWriter
from turntap.replay.sender import Sender
from turntap.replay.target import TargetServer


class LocalEngine:
    """Does jobs on this event loop. `aclose` closes its connections."""

    def __init__(self, plan: SendPlan, writer: RunWriter, wording: Wording) -> None:
        targets = {each: TargetServer(each, writer, plan.timeout, plan.identify) for each in plan.upstreams}
        self._plan, self._writer, self._sender = plan, writer, Sender(targets, wording, plan.load_templates())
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
