"""Rewrites a request for its arm, and sends it to that arm's server. Every task sends through here."""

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
from turntap.replay.target import DeadTargetError, TargetServer, check_alive
from turntap.stacks.template import fetch_template
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import Recorder
from turntap.wire.apis import path_prefix
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.exchange import Exchange
from turntap.wire.types import Request, Tool


class Sender:
    """Holds a target for each upstream, and the chat templates that its arms need."""

    def __init__(
        self, targets: dict[Upstream, TargetServer], wording: Wording, files: Mapping[Upstream, ChatTemplate]
    ) -> None:
        self.targets, self._wording, self._template_files = targets, wording, files
        self._templates: dict[tuple[Upstream, str], ChatTemplate] = {}

    async def aclose(self) -> None:
        async with AsyncExitStack() as closing:
            for target in self.targets.values():
                closing.push_async_callback(target.aclose)

    async def find_dead_upstreams(self, arms: Iterable[Arm], models: Sequence[str]) -> dict[str, str]:
        """Return the dead, with reasons. Also fetch templates, so that a missing one fails now, not hours later."""
        dead = {}
        for upstream, target in self.targets.items():
            try:
                await check_alive(target.upstream)
            except DeadTargetError as error:
                dead[upstream.name] = str(error)
        for arm in arms:
            if get_channel(arm.channel).needs_template and arm.upstream.name not in dead:
                for model in [arm.model] if arm.model else models:
                    await self._find_template(arm, model)
        return dead

    async def send(
        self, arm: Arm, exchange: Exchange, parsed: Request, to_chat: bool = False, tools: Iterable[Tool] = ()
    ) -> None:
        """Send `exchange`, whose body is `parsed`, and fill in the reply. A ChannelError means none was sent."""
        target, channel = self.targets[arm.upstream], get_channel(arm.channel)
        model = arm.model or parsed.model
        options = RewriteOptions(arm.model, arm.stream, self._wording, to_chat=to_chat, tools=list(tools))
        if channel.needs_template:
            options.template = await self._find_template(arm, model)
            options.stack = await target.stack(model)
        sent = rewrite_request(parsed, channel, options)
        exchange.arm = exchange.arm or arm.name(parsed.model)
        exchange.channel, exchange.sent_body = channel.name, sent.body
        exchange.sent_path = sent.path and path_prefix(exchange.path, parsed.api) + sent.path
        exchange.notes |= sent.notes
        if sent.lost:
            exchange.notes["lost"] = sent.lost
        if model != parsed.model:
            exchange.notes["model"] = model
        await target.send(exchange, model)

    async def _find_template(self, arm: Arm, model: str) -> ChatTemplate:
        upstream, target = arm.upstream, self.targets[arm.upstream]
        if (upstream, model) not in self._templates:
            from_file = self._template_files.get(upstream)
            template = from_file or await fetch_template(target.metadata_client(), model)
            if template is None:
                await check_alive(target.upstream)
                raise InputError(
                    f"The {arm.channel} channel needs the chat template of {model}, and {upstream.name} does not "
                    "give it out. Name the model's tokenizer_config.json or Jinja file with --template."
                )
            self._templates[upstream, model] = template
        return self._templates[upstream, model]


class RecordingSender(Sender):
    """A sender for a caller that makes up its requests as it goes, and so starts its own run."""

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
    """Open a sender that records into `database`, with no engine."""
    distinct = list(dict.fromkeys(upstreams))
    for upstream in distinct:
        upstream.api_key_headers()  # raises for a missing key, before a database is made
    with open_run_writer(database, distinct, warn, advance=lambda: None) as writer:
        targets = {each: TargetServer(each, writer, deadline, identify) for each in distinct}
        sender = RecordingSender(targets, wording or Wording(), load_template_files(distinct))
        sender.recorder = writer.recorder
        async with aclosing(sender):
            yield sender
