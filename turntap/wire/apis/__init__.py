"""The APIs that turntap knows, and the functions that read a request or a reply in any of them.

An API is one module here, ending in its `ApiSpec`. To add one, write that module, add a member to `Api`, and
list the spec in `_SPECS`. The APIs' modules share:

- `spec`, which says what each must define;
- `request_fields`, for the parts of a request that they have in common;
- `reply_builder`, which merges a stream's events into one `Reply`;
- `translation`, which turns a request into a chat completion.
"""

import re
from collections.abc import Mapping, Sequence

import orjson

from turntap.http.headers import Headers
from turntap.wire import json_values
from turntap.wire.apis import chat, completions, messages, ollama, responses
from turntap.wire.apis.chat_runs import join_runs
from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.apis.request_fields import read_settings
from turntap.wire.apis.spec import ApiSpec
from turntap.wire.encoding import decompress
from turntap.wire.events import DONE_PAYLOAD, Signal, read_events
from turntap.wire.json_values import TooBigError, UnreadableError, fix_surrogates, parse_json, parse_writable
from turntap.wire.memo import NO_MEMO, Memo
from turntap.wire.types import Api, Json, Message, Reply, Request

# Chat comes before completions, whose path ends the same way.
_SPECS = (chat.SPEC, completions.SPEC, responses.SPEC, messages.SPEC, ollama.CHAT_SPEC, ollama.GENERATE_SPEC)
APIS: Mapping[Api, ApiSpec] = {spec.api: spec for spec in _SPECS}
PATHS: Mapping[Api, str] = {spec.api: spec.path for spec in _SPECS}

_PATH_ENDINGS = tuple((spec.path.removeprefix("/v1"), spec.api) for spec in _SPECS)
_MESSAGE_STORES = ("threads", "conversations")  # POST /threads/ID/messages asks nothing of a model
_MODEL_FIELD = re.compile(rb'"model"\s*:\s*"([^"]{0,256})')
_MAX_ERROR_TEXT = 4000
_FREED_AT_ONCE = 2048


def detect_api(method: str, path: str) -> Api | None:
    """Tell the API by the path's end, so that a server's own prefix or a missing /v1 does not matter."""
    if method != "POST":
        return None
    path = path.partition("?")[0].rstrip("/")
    for ending, api in _PATH_ENDINGS:
        if path.endswith(ending):
            in_store = api is Api.MESSAGES and f"//{path}".rsplit("/", 3)[1] in _MESSAGE_STORES
            return None if in_store and not path.endswith(PATHS[api]) else api
    return None


def path_prefix(path: str, api: Api) -> str:
    """Return what a server or gateway wants before the API's own path. It holds for its other routes too."""
    return path.partition("?")[0].rstrip("/").removesuffix(PATHS[api].removeprefix("/v1")).removesuffix("/v1")


def error_body(api: Api | None, message: str) -> bytes:
    """Write an error of turntap's own, as the API's clients read one."""
    return orjson.dumps(APIS[api or Api.CHAT].error(fix_surrogates(message)))


def peek_model(api: Api, body: bytes) -> str:
    """Return a request's model. It is parsed only if a search leaves doubt, since every stream waits meanwhile."""
    leading = _MODEL_FIELD.match(body, 1)
    names = {leading[1]} if leading else set(_MODEL_FIELD.findall(body))
    name = names.pop() if names else b""
    return read_request(api, body).model if names or b"\\" in name else name.decode(errors="replace")


def read_request(api: Api, body: bytes, headers: Headers | tuple[()] = ()) -> Request:
    """Parse a request's body. Never raises: `read_error` says what was wrong."""
    try:
        document, _ = parse_writable(decompress(body, headers))
        if type(document) is not dict:
            raise UnreadableError("is not a JSON object")
        return read_request_body(api, document)
    except UnreadableError as error:
        return Request(api=api, read_error=f"The request {error}.", too_big=isinstance(error, TooBigError))


def read_request_body(
    api: Api, body: Json, first_messages: Sequence[Message] = (), memo: Memo = NO_MEMO
) -> Request:
    """Read a body that is parsed already. Raise UnreadableError if a call's arguments are past our limits.

    `first_messages` are those of the history's first entries, if these were read before and change no tools.
    """
    request = Request(api=api, body=body, messages=first_messages, memo=memo)
    read_settings(body, request)
    APIS[api].read_request(body, request)
    return request


def read_reply(api: Api, body: bytes, headers: Headers | tuple[()] = (), status: int = 200) -> Reply:
    """Parse a reply's body. Never raises. The body itself says whether it is a stream: content types lie."""
    builder = ReplyBuilder(Reply())
    try:
        body = decompress(body, headers)
        json_values.check_density(body)
        document = _parse_document(body)
        if not 200 <= status < 300:
            _read_error(body, document, builder)
        elif document is None:
            _read_stream(APIS[api], body, builder)
        else:
            _read_document(APIS[api], document, builder)
        return builder.build()
    except UnreadableError as error:
        return Reply(read_error=f"The reply {error}.", too_big=isinstance(error, TooBigError))


def _parse_document(body: bytes) -> Json | None:
    """Return the body as one JSON object, or None if it is anything else, such as a stream."""
    if body.startswith((b"data:", b"event:")):
        return None
    try:
        document = parse_json(body)
    except TooBigError:
        raise
    except UnreadableError:
        return None
    return document if type(document) is dict else None


def _read_error(body: bytes, document: Json | None, builder: ReplyBuilder) -> None:
    start = body[:_MAX_ERROR_TEXT]
    if document is None:
        document = next((event for event in read_events(start) if isinstance(event, dict)), None)
    builder.set_error(document or start.decode(errors="replace").strip())
    builder.reply.complete = True


def _read_document(spec: ApiSpec, document: Json, builder: ReplyBuilder) -> None:
    spec.merge_reply((document,), builder)
    if builder.recognised or builder.reply.error is not None:
        builder.reply.complete = True
    elif document.get("done") is False:  # Ollama's stream, ended after one line
        builder.reply.streamed = True
    else:
        raise UnreadableError(f"is JSON, but not what {spec.path} returns")


def _read_stream(spec: ApiSpec, body: bytes, builder: ReplyBuilder) -> None:
    reply = builder.reply
    events = read_events(join_runs(body) if spec.api is Api.CHAT else body)
    objects = [event for event in events if type(event) is dict]
    signals = [event for event in events if type(event) is Signal] if len(objects) < len(events) else []
    if Signal.TOO_DEEP in signals:
        raise TooBigError(json_values.TOO_DEEP)
    if not objects and Signal.DONE not in signals:
        raise UnreadableError("is neither a JSON object nor a stream of them" if body.strip() else "is empty")
    reply.streamed = True
    spec.merge_reply(objects, builder)
    if Signal.DONE in signals and DONE_PAYLOAD in spec.last_event_marks:
        reply.complete = True
    if Signal.GARBLED in signals and Signal.GARBLED in events[:-1]:  # the last may just be cut short
        reply.read_error = "The reply holds an event that is not JSON."
    objects.clear()
    while events:  # no other thread runs while a list is freed
        del events[-_FREED_AT_ONCE:]
