"""Sending requests through the arms of a matrix. Replays, probes and suites all go through here."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from pathlib import Path

from turntap.channels.options import RewriteOptions
from turntap.channels.registry import get_channel
from turntap.channels.rewriting import rewrite_request
from turntap.channels.wording import Wording
from turntap.errors import InputError
from turntap.replay.plan import Arm, load_template_files
from turntap.replay.run_writer import open_run_writer
from turntap.replay.target import DeadTargetError, TargetServer
from turntap.stacks.template import template_from_server
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import Recorder
from turntap.wire.apis import path_prefix
from turntap.wire.exchange import Exchange
from turntap.wire.types import Request, Tool
from turntap.wire.writers.template import ChatTemplate


class Sender:
    def __init__(
        self,
        targets: dict[Upstream, TargetServer],
        wording: Wording,
        template_files: Mapping[Upstream, ChatTemplate],
    ) -> None:
        self.targets = targets
        self._wording = wording
        self._template_files = template_files
        self._templates: dict[tuple[Upstream, str], ChatTemplate] = {}

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:
            for target in self.targets.values():
                closing.push_async_callback(target.aclose)

    async def check(self, arms: Iterable[Arm], models: Sequence[str]) -> dict[str, str]:
        """Finds what would stop an arm now, not after hours spent on the arms before it. Returns the dead."""
        dead = {}
        for upstream, target in self.targets.items():
            try:
                await target.check_alive()
            except DeadTargetError as error:
                dead[upstream.name] = str(error)
        for arm in arms:
            if get_channel(arm.channel).needs_template and arm.upstream.name not in dead:
                for model in [arm.model] if arm.model else models:
                    await self.template(arm.upstream, model)
        return dead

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
        options = RewriteOptions(arm.model, arm.stream, self._wording, to_chat=to_chat, tools=list(tools))
        channel = get_channel(arm.channel)
        if channel.needs_template:
            options.template, options.stack = (
                await self.template(arm.upstream, model),
                await target.stack(model),
            )
        sent = rewrite_request(request, channel, options)
        exchange.arm = exchange.arm or arm.name(request.model)
        exchange.channel, exchange.sent_body = arm.channel, sent.body
        exchange.sent_path = sent.path and path_prefix(exchange.path, request.api) + sent.path
        exchange.notes |= sent.notes | ({"lost": sent.lost} if sent.lost else {})
        if model != request.model:
            exchange.notes["model"] = model
        await target.send(exchange, model)

    async def template(self, upstream: Upstream, model: str) -> ChatTemplate:
        if (upstream, model) not in self._templates:
            target = self.targets[upstream]
            found = self._template_files.get(upstream) or await template_from_server(target.ask, model)
            if found is None:
                await target.check_alive()
                raise InputError(
                    f"The raw channel needs the chat template of {model}, and {upstream.name} does not give it out. "
                    "Name the model's tokenizer_config.json or Jinja file with --template."
                )
            self._templates[upstream, model] = found
        return self._templates[upstream, model]


class RecordingSender(Sender):
    """For a caller that makes up its requests as it goes, and writes its own run."""

    recorder: Recorder


@asynccontextmanager
async def open_sender(
    database: Path,
    upstreams: Iterable[Upstream],
    warn: Callable[[str], None],
    *,
    deadline: float,
    identify: bool = True,
    wording: Wording | None = None,
) -> AsyncIterator[RecordingSender]:
    distinct = list(dict.fromkeys(upstreams))
    for upstream in distinct:
        upstream.credentials()  # a missing key is told before a database is made
    with open_run_writer(database, distinct, warn) as ledger:
        targets = {
            each: TargetServer(each, ledger, deadline=deadline, identify=identify) for each in distinct
        }
        sender = RecordingSender(targets, wording or Wording(), load_template_files(distinct))
        sender.recorder = ledger.recorder
        async with aclosing(sender):
            yield sender


sending = open_sender  # SHIM
