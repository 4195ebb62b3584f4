"""The hooks behind --channel, --max-turns and --max-repeats."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from turntap.channels.caps import EpisodeCaps
from turntap.channels.draft import NO_TEMPLATE, RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.registry import Channel, get_channel
from turntap.channels.response_cache import PreviousResponseCache
from turntap.channels.response_translator import ResponseTranslator, StreamingReplyParser
from turntap.channels.rewriting import rewrite_request
from turntap.channels.wording import Wording
from turntap.classify.catalogue import Cause
from turntap.errors import InputError, UnfinishedError
from turntap.http.access import HttpRefusal
from turntap.http.headers import Headers, has_no_body, header, without_headers
from turntap.http.server import reason_phrase
from turntap.proxy.hooks import BODY_HEADERS, Hook, LiveTurn, ReplyFilter
from turntap.stacks.registry import identify
from turntap.stacks.template import fetch_template, load_template
from turntap.stacks.upstream import Upstream
from turntap.text import one_line
from turntap.wire.apis import APIS, detect_api, path_prefix
from turntap.wire.exchange import Ending
from turntap.wire.types import Reply

_REFUSAL_STATUS = 400  # which clients do not retry
_MAX_WARNINGS = 32


@dataclass
class RewriteConfig:
    """What the user asked for with --channel, --template and the caps."""

    channel: str | None
    wording: Wording
    template: Path | None
    caps: EpisodeCaps
    accept_quoted: bool = False

    async def build_hooks(self, upstream: Upstream, warn: Callable[[str], None]) -> list[Hook]:
        """Return the hooks in the order that they run. This may ask the upstream for its chat template."""
        channel = get_channel(self.channel)
        options = RewriteOptions(wording=self.wording, accept_quoted=self.accept_quoted)
        if channel.needs_template:
            options = await self._add_template(options, upstream)
        elif self.template:
            raise InputError("--template is for the raw channel. Add --channel raw, or leave it out.")
        cache = PreviousResponseCache()
        hooks: list[Hook] = [self._label_channel, partial(_restore_history, cache), self._enforce_caps]
        if channel.changes_requests:
            hooks.append(_ChannelHook(channel, options, warn))
        return [*hooks, partial(_remember_reply, cache)]

    def _label_channel(self, turn: LiveTurn) -> None:
        turn.exchange.channel = self.channel  # first, so that a refused turn has it too

    def _enforce_caps(self, turn: LiveTurn) -> HttpRefusal | None:
        reached = self.caps.find_reached_cap(turn.request)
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
    warn: Callable[[str], None]
    warnings_given: set[str] = field(default_factory=set)

    def __call__(self, turn: LiveTurn) -> HttpRefusal | ReplyFilter | None:
        request, exchange = turn.request, turn.exchange
        if APIS[turn.api].writer is None:
            return None
        # The stack cannot continue a response that it never made, so a restored history goes as a chat.
        options = replace(self.options, to_chat=turn.history_restored)
        try:
            sent = rewrite_request(request, self.channel, options)
        except ChannelError as error:
            return HttpRefusal(_REFUSAL_STATUS, Cause.CHANNEL_FAILED, str(error))
        if sent.body is None:
            return None
        key = header(turn.headers, "x-api-key")
        if sent.path and key and header(turn.headers, "authorization") is None:
            turn.headers.append(("Authorization", f"Bearer {key}"))  # where the other API looks for it
        turn.rewrite(sent.body, path_prefix(exchange.path, turn.api) + sent.path if sent.path else None)
        sent_api = detect_api("POST", exchange.upstream_path) or turn.api
        translator = ResponseTranslator(request, self.channel, sent_api, sent.body, exchange.id)
        exchange.notes |= sent.notes
        if APIS[turn.api].stores_responses:
            exchange.notes["response_id"] = translator.writer.id
        lost = [*sent.lost, *(name for name in ("logprobs", "top_logprobs") if request.body.get(name))]
        if lost:
            exchange.notes["lost"] = lost
            message = f"The {self.channel.name} channel cannot carry: {one_line(', '.join(lost))}."
            if message not in self.warnings_given and len(self.warnings_given) < _MAX_WARNINGS:
                self.warnings_given.add(message)
                self.warn(message)
        turn.reply = Reply()  # blank until the translation is whole
        return _TranslatingFilter(turn, translator, same_api=sent_api is turn.api)


@dataclass
class _TranslatingFilter(ReplyFilter):
    """Turns the stack's reply into the one that the client asked for."""

    turn: LiveTurn
    translator: ResponseTranslator
    same_api: bool
    active: bool = False

    def start(self, status: int, reason: str, headers: Headers) -> None:
        self.active = status < 300 or not self.same_api  # otherwise the error has the client's shape already
        if not self.active:
            super().start(status, reason, headers)
            return
        self._headers = without_headers(headers, *BODY_HEADERS)
        opening = self.translator.begin(status, headers)
        if self.translator.streaming:
            content_type = ("Content-Type", self.translator.writer.stream_type)
            super().start(status, reason, [*self._headers, content_type])
            super().write(opening)

    def write(self, data: bytes) -> None:
        if not self.active:
            super().write(data)
        elif translated := self.translator.feed(data):
            super().write(translated)

    def finish(self, data: bytes, *, whole: bool) -> None:
        if not self.active:
            super().finish(data, whole=whole)
            return
        translator = self.translator
        data = translator.feed(data) + translator.end(whole=whole)
        if translator.reply:
            self.turn.reply = replace(translator.reply, id=translator.writer.id)
        if not (translator.streaming or translator.should_abort):  # the head has waited for the whole body
            framing = [("Content-Type", "application/json"), ("Content-Length", str(len(data)))]
            super().start(translator.status, reason_phrase(translator.status), self._headers + framing)
            data = b"" if has_no_body("POST", translator.status) else data
        super().finish(data, whole=not translator.should_abort)


def _restore_history(cache: PreviousResponseCache, turn: LiveTurn) -> None:
    """Give the request the conversation that its `previous_response_id` names, if we know it."""
    restored = cache.resolve_request(turn.request)
    turn.history_restored = restored is not turn.request
    turn.request = restored


def _remember_reply(cache: PreviousResponseCache, turn: LiveTurn) -> ReplyFilter | None:
    """Cache the reply of a turn that a later request may continue, if we know its whole conversation."""
    if APIS[turn.api].stores_responses and not turn.request.previous_response_id:
        return _CachingFilter(cache, turn)
    return None


@dataclass
class _CachingFilter(ReplyFilter):
    """Passes a reply on unchanged, and caches it if it is complete."""

    cache: PreviousResponseCache
    turn: LiveTurn
    parser: StreamingReplyParser | None = None  # only for a reply that no other filter composes

    def start(self, status: int, reason: str, headers: Headers) -> None:
        if self.turn.reply is None:
            self.parser = StreamingReplyParser(self.turn.api, status, headers, early=False)
        super().start(status, reason, headers)

    def write(self, data: bytes) -> None:
        if self.parser:
            self.parser.feed(data)
        super().write(data)

    def finish(self, data: bytes, *, whole: bool) -> None:
        self._cache_reply(data)
        super().finish(data, whole=whole)

    def cancel(self) -> None:
        if self.turn.exchange.ending is not Ending.DEADLINE:  # a client may leave at the last event
            self._cache_reply(b"")

    def _cache_reply(self, last_piece: bytes) -> None:
        reply = self.turn.reply
        if self.parser:
            self.parser.feed(last_piece)
            reply = self.parser.finish()
        if reply and reply.complete and not reply.error:
            self.cache.remember_response(reply.id, self.turn.request, reply)
