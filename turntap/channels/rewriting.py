"""Rewrites a client's request into the one that a channel sends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import orjson

from turntap.channels.allowed_calls import find_allowed_calls
from turntap.channels.draft import RequestDraft, RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.registry import Channel
from turntap.channels.stack_spelling import drop_thinking, spell_for_stack
from turntap.wire.apis import APIS, PATHS
from turntap.wire.apis.namespaces import qualify_shared_names
from turntap.wire.apis.translation import Translation, hoist_message_tools
from turntap.wire.exchange import Notes
from turntap.wire.json_values import as_object
from turntap.wire.tools import read_tools
from turntap.wire.types import Api, Json, Request


@dataclass
class RewrittenRequest:
    """What to send in place of the client's request."""

    path: str | None = None  # None: the client's own
    body: bytes | None = None  # None: the client's bytes. Otherwise JSON, never compressed
    lost: tuple[str, ...] = ()  # what the request said and this cannot
    notes: Notes = field(default_factory=Notes)


@dataclass
class RewrittenBody:
    """A rewritten request, before it is encoded."""

    api: Api
    body: Json  # a shallow copy: replace its values, and never edit them
    lost: list[str]
    notes: Notes

    def encode(self, original: Request) -> RewrittenRequest:
        """Return what to send in place of `original`."""
        if self.api is original.api and self.body == original.body:
            return RewrittenRequest()
        path = None if self.api is original.api else PATHS[self.api]
        return RewrittenRequest(path, orjson.dumps(self.body), tuple(dict.fromkeys(self.lost)), self.notes)


def rewrite_request(request: Request, channel: Channel, options: RewriteOptions) -> RewrittenRequest:
    """Rewrite a request for a channel. Raise ChannelError if that cannot be done."""
    if request.read_error:
        if not channel.changes_requests and options.model is None and options.stream is None:
            return RewrittenRequest()
        raise ChannelError(f"{request.read_error} It cannot be rewritten.")
    with refusing_deep_nesting():
        return rewrite_body(request, channel, options).encode(request)


@contextmanager
def refusing_deep_nesting() -> Iterator[None]:
    """Raise ChannelError for a request that is too deep to walk or to encode."""
    try:
        yield
    except (RecursionError, orjson.JSONEncodeError):
        raise ChannelError("The request is nested too deeply to be rewritten. Flatten its schemas.") from None


def rewrite_body(request: Request, channel: Channel, options: RewriteOptions) -> RewrittenBody:
    applies = channel_applies(request, channel, options)
    # Ollama's own route stays where it can: /v1 has no way to say `options.num_ctx`.
    needs_chat = applies and (channel.needs_template or not APIS[request.api].ollama_native)
    can_translate = APIS[request.api].to_chat is not None
    api = Api.CHAT if can_translate and (needs_chat or options.to_chat) else request.api
    if api is not request.api:
        request = qualify_shared_names(request)
    translated = _translate(request, api, options)
    body, notes = translated.body, Notes()
    if applies:
        if api is request.api:
            hoist_message_tools(request, body)
        tools = read_tools(body.get("tools") or body.get("functions")) or options.tools
        allowed = find_allowed_calls(request, tools, channel.forces_call, channel.uses_envelope)
        notes["wording"] = options.wording.hash
        draft = RequestDraft(request, options, tools, allowed, api, body, translated.lost, notes)
        channel.carry_tools(draft)
        api, body, notes = draft.api, draft.body, draft.notes
        notes["accept_quoted"] = options.accept_quoted
    if api is Api.CHAT and api is not request.api:
        spell_for_stack(Translation(body, translated.lost), request, options.stack)
    elif applies and options.stack and options.stack.can_think is False:
        drop_thinking(Translation(body, translated.lost))
    return RewrittenBody(api, body, translated.lost, notes)


def channel_applies(request: Request, channel: Channel, options: RewriteOptions) -> bool:
    """Say whether the channel has work to do. Unless it renders the template, that takes tools or calls."""
    if not channel.changes_requests or APIS[request.api].bare_prompt or not request.messages:
        return False
    if channel.needs_template or request.tools or options.tools:
        return True
    return any(message.calls or message.role == "tool" for message in request.messages)


def _translate(request: Request, api: Api, options: RewriteOptions) -> Translation:
    """Return the body in `api`, which is the request's own or chat, with the model and streaming asked for."""
    to_chat = APIS[request.api].to_chat
    if api is request.api or to_chat is None:
        translated = Translation(dict(request.body), [])
    elif request.previous_response_id:
        raise ChannelError(
            "previous_response_id names no response that turntap remembers. Send the whole conversation instead."
        )
    else:
        translated = to_chat(request)
    body = translated.body
    if options.model is not None:
        body["model"] = options.model
    if options.stream not in (None, request.stream):
        body["stream"] = options.stream
        if not options.stream:
            body.pop("stream_options", None)  # vLLM refuses it without a stream
        elif APIS[api].has_stream_options:
            body["stream_options"] = as_object(body.get("stream_options")) | {"include_usage": True}
    return translated
