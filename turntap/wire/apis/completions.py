"""OpenAI's plain completions: /v1/completions."""

from collections.abc import Sequence

from turntap.wire.apis.chat import merge_choices, turntap_error
from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.apis.spec import ApiSpec
from turntap.wire.apis.timings import read_timings
from turntap.wire.events import DONE_PAYLOAD
from turntap.wire.json_values import as_text
from turntap.wire.types import Api, Json, Message, Request


def _read_request(body: Json, request: Request) -> None:
    prompt = body.get("prompt")
    if type(prompt) is list and prompt and type(prompt[0]) is not int:
        prompt = prompt[0]  # of a batch, choice 0 answers the first
    if type(prompt) is list:
        prompt = " ".join(str(token) for token in prompt if type(token) is int)
    request.messages = [Message("user", as_text(prompt), path=("prompt",))]


def _merge_reply(events: Sequence[Json], builder: ReplyBuilder) -> None:
    merge_choices(events, builder)
    if builder.recognised:
        return
    for event in events:  # without /v1, llama.cpp answers in a shape of its own
        if "content" in event and "stop" in event:
            builder.recognised = True
            builder.text.append(as_text(event["content"]))
            if event["stop"] is True:
                builder.set_finish("length" if event.get("stop_type") == "limit" else "stop")
                builder.set_token_counts(event.get("tokens_evaluated"), event.get("tokens_predicted"))
                read_timings(event, builder)


SPEC = ApiSpec(
    api=Api.COMPLETIONS,
    path="/v1/completions",
    last_event_marks=(DONE_PAYLOAD,),
    read_request=_read_request,
    merge_reply=_merge_reply,
    error=turntap_error,
    writer=None,
    to_chat=None,
    bare_prompt=True,
    plain_completion=True,
    stores_responses=False,
    ollama_native=False,
    has_stream_options=True,
)
