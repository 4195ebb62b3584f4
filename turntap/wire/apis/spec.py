"""`ApiSpec`: everything that turntap must know about an API."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.apis.reply_writer import ReplyWriter
from turntap.wire.apis.translation import Translation
from turntap.wire.types import Api, Json, Request


@dataclass(frozen=True, slots=True, kw_only=True)
class ApiSpec:
    """One API's route, readers, writers and traits. No field has a default, so mypy finds one that is left out."""

    api: Api
    path: str
    last_event_marks: tuple[bytes, ...]  # one of these occurs in a stream's closing event
    read_request: Callable[[Json, Request], None]  # fills in the messages; `read_settings` has done the rest
    merge_reply: Callable[[Sequence[Json], ReplyBuilder], None]  # given a stream's events, or one document
    error: Callable[[str], Json]  # an error of turntap's own, as this API's clients read one
    writer: type[ReplyWriter] | None  # None: no live channel can answer in this API
    to_chat: Callable[[Request], Translation] | None  # None: its requests are never translated

    # Traits. Outside wire/, test one of these and not the API's name.
    bare_prompt: bool  # it takes one text, and has neither messages nor a `tools` field
    plain_completion: bool  # the server applies no template and no parser, and may echo the prompt
    stores_responses: bool  # a request may continue an earlier reply by its id
    ollama_native: bool  # one of Ollama's own routes, which take `options` and `format`
    has_stream_options: bool  # a stream gives its usage only if `stream_options` asks for it
