"""The hooks behind --channel, --repair, --max-turns and --max-repeats."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from turntap.channels.caps import EpisodeCaps
from turntap.channels.draft import NO_TEMPLATE, RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.registry import Channel, NativeChannel, RepairChannel, get_channel
from turntap.channels.rewriting import rewrite_request
from turntap.channels.wording import Wording
from turntap.classify.catalogue import Cause
from turntap.errors import InputError, UnfinishedError
from turntap.http.access import HttpRefusal
from turntap.proxy.channel_rewrite import TurnRewriter
from turntap.proxy.editing_filter import EditingFilter
from turntap.proxy.hooks import Hook, HookResult, LiveTurn
from turntap.proxy.previous_responses import PreviousResponses
from turntap.proxy.repair_hook import RepairHook
from turntap.proxy.reply_adapters import ReplyAdapter
from turntap.proxy.server_watch import ServerWatch
from turntap.stacks.registry import identify
from turntap.stacks.template import fetch_template, load_template
from turntap.stacks.upstream import Upstream
from turntap.wire.apis import APIS

_REFUSAL_STATUS = 400  # which clients do not retry


@dataclass
class RewriteConfig:
    """What the user asked for with --channel, --template and the caps."""

    channel: str | None
    wording: Wording
    template: Path | None
    caps: EpisodeCaps
    accept_quoted: bool = False

    async def build_hooks(
        self, upstream: Upstream, server: ServerWatch, warn: Callable[[str], None]
    ) -> list[Hook]:
        """Return the hooks in the order that they run. This may ask the upstream for its chat template."""
        channel = get_channel(self.channel)
        options = RewriteOptions(wording=self.wording, accept_quoted=self.accept_quoted)
        if channel.needs_template:
            options = await self._add_template(options, upstream)
        elif self.template:
            raise InputError("--template is for the raw channel. Add --channel raw, or leave it out.")
        is_repairing = isinstance(channel, RepairChannel)
        responses, rewriter = PreviousResponses(trust_server=is_repairing), TurnRewriter(channel.name, warn)
        hooks: list[Hook] = [self._label_channel, responses.restore]
        if self.caps != EpisodeCaps():
            hooks.append(self._enforce_caps)
        if is_repairing:
            hooks.append(RepairHook(options, rewriter, server, warn))
        elif channel.changes_requests:
            hooks.append(_ChannelHook(channel, options, rewriter, server))
        return [*hooks, responses.remember]

    def _label_channel(self, turn: LiveTurn) -> None:
        turn.exchange.channel = self.channel  # first, so that a refused turn has it too
        if self.channel not in (None, NativeChannel.name):
            turn.exchange.notes["accept_quoted"] = self.accept_quoted

    async def _enforce_caps(self, turn: LiveTurn) -> HttpRefusal | None:
        reached = await turn.run(lambda: self.caps.find_reached_cap(turn.request))
        return HttpRefusal(_REFUSAL_STATUS, *reached) if reached else None

    async def _add_template(self, options: RewriteOptions, upstream: Upstream) -> RewriteOptions:
        from turntap.stacks.metadata_client import MetadataClient  # aiohttp would slow every other start

        path = self.template or upstream.template
        template = load_template(path) if path else None
        ask, model = MetadataClient(upstream, upstream.api_key_headers()), upstream.model or ""
        stack = await identify(ask, model)
        template = template or await fetch_template(ask, model)
        if ask.unresponsive:
            reason = f"the {self.channel} channel must know what it is"
            raise UnfinishedError(f"{upstream.url} does not answer, and {reason}. Start it first.")
        if template is None:
            raise ChannelError(NO_TEMPLATE)
        return replace(options, template=template, stack=stack)


@dataclass
class _ChannelHook:
    """Rewrites a request for the channel, and has its reply translated. What needs no rewriting passes as it is."""

    channel: Channel
    options: RewriteOptions
    rewriter: TurnRewriter
    server: ServerWatch

    async def __call__(self, turn: LiveTurn) -> HookResult:
        if APIS[turn.api].writer is None:
            return None
        request = await turn.read_request()
        stack = self.options.stack or self.server.stack(request.model)
        if stack is None and request.tools:  # it decides the wording, and where the instructions go
            stack = await self.server.current_stack(request.model, turn.headers)
        # The stack cannot continue a response that it never made, so a restored history goes as a chat.
        options = replace(self.options, stack=stack, to_chat=turn.needs_history)
        try:
            sent = await turn.run(partial(rewrite_request, request, self.channel, options))
        except ChannelError as error:
            return HttpRefusal(_REFUSAL_STATUS, Cause.CHANNEL_FAILED, str(error))
        if sent.body is None:
            return None
        self.rewriter.rewrite(turn, sent)
        return _TranslatingFilter(turn, self.rewriter.translate_reply(turn, self.channel, options))


class _TranslatingFilter(EditingFilter):
    """Turns the stack's reply into the one that the client asked for."""

    def __init__(self, turn: LiveTurn, adapter: ReplyAdapter) -> None:
        super().__init__(turn)
        self._adapter = adapter

    async def relay(self) -> None:
        await self.pump(self._adapter)
        self.deliver(self._adapter)
