"""Each API's bytes as one neutral Request and Reply. An API is a module here and a row in `_APIS`."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import orjson

from turntap.http.headers import Headers
from turntap.wire.apis import chat, completions, messages, ollama, responses
from turntap.wire.apis.content import read_settings
from turntap.wire.apis.draft import Draft
from turntap.wire.encoding import decompress
from turntap.wire.events import Signal, read_events
from turntap.wire.json_values import (
    TooBigError,
    UnreadableError,
    fix_surrogates,
    make_writable,
    parse_json,
    too_deep_error,
)
from turntap.wire.types import Api, Json, Reply, Request

__all__ = [
    "LAST_EVENT",
    "PATHS",
    "detect_api",
    "error_body",
    "is_turn",
    "path_prefix",
    "read_reply",
    "read_request",
]

_MAX_ERROR_TEXT = 4000


class _Row(NamedTuple):
    path: str
    last_event: tuple[bytes, ...]
    read_prompt: Callable[[Json, Request], None]
    merge: Callable[[Sequence[Json], Draft], None]
    error: Callable[[str], Json]


_DONE = (b"[DONE]",)
_OLLAMA_DONE = (b'"done":true', b'"done": true')
_RESPONSE_DONE = tuple(name.encode() for name in responses.LAST_EVENTS)
_APIS = {  # chat comes before completions, whose path ends the same way
    Api.CHAT: _Row("/v1/chat/completions", _DONE, chat.read_prompt, chat.merge, chat.error),
    Api.COMPLETIONS: _Row("/v1/completions", _DONE, completions.read_prompt, completions.merge, chat.error),
    Api.RESPONSES: _Row("/v1/responses", _RESPONSE_DONE, responses.read_prompt, responses.merge, chat.error),
    Api.MESSAGES: _Row(
        "/v1/messages", (b"message_stop",), messages.read_prompt, messages.merge, messages.error
    ),
    Api.OLLAMA_CHAT: _Row("/api/chat", _OLLAMA_DONE, ollama.read_chat_prompt, ollama.merge, ollama.error),
    Api.OLLAMA_GENERATE: _Row(
        "/api/generate", _OLLAMA_DONE, ollama.read_generate_prompt, ollama.merge, ollama.error
    ),
}

PATHS: Mapping[Api, str] = {api: row.path for api, row in _APIS.items()}
LAST_EVENT: Mapping[Api, tuple[bytes, ...]] = {api: row.last_event for api, row in _APIS.items()}
"""One of these occurs in a stream's closing event."""

_ENDINGS = tuple((path.removeprefix("/v1"), api) for api, path in PATHS.items())
_MESSAGE_STORES = ("threads", "conversations")  # POST /threads/ID/messages asks nothing of a model


def detect_api(method: str, path: str) -> Api | None:
    """Decided by the path's end, so that a server's own prefix or a missing /v1 does not matter."""
    if method != "POST":
        return None
    path = path.partition("?")[0].rstrip("/")
    for ending, api in _ENDINGS:
        if path.endswith(ending):
            stored = api is Api.MESSAGES and f"//{path}".rsplit("/", 3)[1] in _MESSAGE_STORES
            return None if stored and not path.endswith(PATHS[api]) else api
    return None


def path_prefix(path: str, api: Api) -> str:
    """What a server or gateway wants before the API's own path. It holds for its other routes too."""
    return path.partition("?")[0].rstrip("/").removesuffix(PATHS[api].removeprefix("/v1")).removesuffix("/v1")


def is_turn(request: Request) -> bool:
    """False for Ollama's way to load or unload a model: a request with nothing to answer."""
    asks = bool(request.messages) or request.unread is not None
    return asks or request.api not in (Api.OLLAMA_CHAT, Api.OLLAMA_GENERATE)


def error_body(api: Api | None, message: str) -> bytes:
    """An error of turntap's own, as the API's clients read one."""
    return orjson.dumps(_APIS[api or Api.CHAT].error(fix_surrogates(message)))


def read_request(api: Api, body: bytes, headers: Headers | tuple[()] = ()) -> Request:
    """Never raises: `unread` says what was wrong."""
    try:
        document = make_writable(parse_json(decompress(body, headers)))
        if type(document) is not dict:
            raise UnreadableError("is not a JSON object")
        request = Request(api=api, body=document)
        read_settings(document, request)
        _APIS[api].read_prompt(document, request)
    except UnreadableError as error:
        return Request(api=api, unread=f"The request {error}.", too_big=isinstance(error, TooBigError))
    return request


def read_reply(api: Api, body: bytes, headers: Headers | tuple[()] = (), status: int = 200) -> Reply:
    """Never raises. The body itself says whether it is a stream, since content types lie."""
    draft = Draft(Reply())
    try:
        body = decompress(body, headers)
        document = _document_in(body)
        if not 200 <= status < 300:
            _read_refusal(body, document, draft)
        elif document is None:
            _read_stream(api, body, draft)
        else:
            _read_document(api, document, draft)
        return draft.close()
    except UnreadableError as error:
        return Reply(unread=f"The reply {error}.", too_big=isinstance(error, TooBigError))


def _document_in(body: bytes) -> Json | None:
    if body.startswith((b"data:", b"event:")):
        return None
    try:
        document = parse_json(body)
    except TooBigError:
        raise
    except UnreadableError:
        return None
    return document if type(document) is dict else None


def _read_refusal(body: bytes, document: Json | None, draft: Draft) -> None:
    start = body[:_MAX_ERROR_TEXT]
    if document is None:
        document = next((event for event in read_events(start) if isinstance(event, dict)), None)
    draft.fail(document or start.decode(errors="replace").strip())
    draft.reply.complete = True


def _read_document(api: Api, document: Json, draft: Draft) -> None:
    reply = draft.reply
    _APIS[api].merge((document,), draft)
    if draft.recognised or reply.error is not None:
        reply.complete = True
    elif document.get("done") is False:  # Ollama's stream, ended after one line
        reply.streamed = True
    else:
        raise UnreadableError(f"is JSON, but not what {PATHS[api]} returns")


def _read_stream(api: Api, body: bytes, draft: Draft) -> None:
    reply = draft.reply
    events = read_events(body)
    objects = [event for event in events if type(event) is dict]
    signals = [event for event in events if type(event) is Signal] if len(objects) < len(events) else []
    if Signal.TOO_DEEP in signals:
        raise too_deep_error()
    if not objects and Signal.DONE not in signals:
        raise UnreadableError("is neither a JSON object nor a stream of them" if body.strip() else "is empty")
    reply.streamed = True
    _APIS[api].merge(objects, draft)
    if Signal.DONE in signals and _APIS[api].last_event is _DONE:
        reply.complete = True
    if signals.count(Signal.GARBLED) > (events[-1] is Signal.GARBLED):  # the last may just be cut short
        reply.unread = "The reply holds an event that is not JSON."


prefix_of = path_prefix  # SHIM
__all__ += ["prefix_of"]  # SHIM
