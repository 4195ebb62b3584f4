"""Sending requests through the arms of a matrix. Replays, probes and suites all go through here."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from turntap.channels import Channel, ChatTemplate, Options, Wording, rewrite
from turntap.errors import InputError
from turntap.replay.plan import Arm
from turntap.replay.target import Target
from turntap.stacks.template import load_template, template_from_server
from turntap.stacks.upstream import Upstream
from turntap.store.follower import recording
from turntap.store.recorder import Recorder
from turntap.wire.apis import prefix_of
from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Request, Tool

Job = TypeVar("Job")


class Sender:
    def __init__(self, recorder: Recorder, targets: dict[Upstream, Target], wording: Wording) -> None:
        self.recorder = recorder
        self.targets = targets
        self._wording = wording
        self._templates: dict[tuple[Upstream, str], ChatTemplate] = {}

    async def send(
        self,
        arm: Arm,
        exchange: Exchange,
        request: Request,
        *,
        to_chat: bool = False,
        tools: Iterable[Tool] = (),
    ) -> None:
        """`exchange` holds the client's side, which `request` reads. Raises ChannelError before sending."""
        target, model = self.targets[arm.upstream], arm.model or request.model
        options = Options(arm.model, arm.stream, self._wording, to_chat=to_chat, tools=list(tools))
        if arm.channel is Channel.RAW:
            options.template, options.stack = (
                await self.template(arm.upstream, model),
                await target.stack(model),
            )
        sent = rewrite(request, arm.channel, options)
        exchange.arm = exchange.arm or arm.name(request.model)
        exchange.channel, exchange.sent_body = arm.channel, sent.body
        exchange.sent_path = sent.path and prefix_of(exchange.path, request.api) + sent.path
        exchange.notes |= sent.notes | ({"lost": sent.lost} if sent.lost else {})
        if model != request.model:
            exchange.notes["model"] = model
        await target.send(exchange, model)

    async def template(self, upstream: Upstream, model: str) -> ChatTemplate:
        if (upstream, model) not in self._templates:
            target = self.targets[upstream]
            found = load_template(upstream.template) if upstream.template else None
            found = found or await template_from_server(target.ask, model)
            if found is None:
                await target.check_alive()
                raise InputError(
                    f"The raw channel needs the chat template of {model}, and {upstream.name} does not give it out. "
                    "Name the model's tokenizer_config.json or Jinja file with --template."
                )
            self._templates[upstream, model] = found
        return self._templates[upstream, model]


@asynccontextmanager
async def sending(
    database: Path,
    upstreams: Iterable[Upstream],
    warn: Callable[[str], None],
    *,
    deadline: float,
    identify: bool = True,
    wording: Wording | None = None,
) -> AsyncIterator[Sender]:
    distinct = list(dict.fromkeys(upstreams))
    for upstream in distinct:
        upstream.credentials()  # a missing key is told before anything is written
    with recording(database, warn, print_turns=False) as recorder:
        async with AsyncExitStack() as closing:
            targets = {
                each: Target(each, recorder, deadline=deadline, identify=identify) for each in distinct
            }
            for target in targets.values():
                closing.push_async_callback(target.aclose)
            yield Sender(recorder, targets, wording or Wording())


async def work_through(jobs: Iterable[Job], do: Callable[[Job], Awaitable[None]], concurrency: int) -> None:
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
