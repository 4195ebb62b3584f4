"""OpenAI's plain completions."""

from collections.abc import Sequence

from turntap.wire.apis import chat
from turntap.wire.apis.draft import Draft
from turntap.wire.json_values import as_text
from turntap.wire.types import Json, Message, Request


def read_prompt(body: Json, request: Request) -> None:
    prompt = body.get("prompt")
    if type(prompt) is list and prompt and type(prompt[0]) is not int:
        prompt = prompt[0]  # of a batch, choice 0 answers the first
    if type(prompt) is list:
        prompt = " ".join(str(token) for token in prompt if type(token) is int)
    request.messages = [Message("user", as_text(prompt))]


def merge(events: Sequence[Json], draft: Draft) -> None:
    chat.merge(events, draft)
    if draft.recognised:
        return
    for event in events:  # without /v1, llama.cpp answers in a shape of its own
        if "content" in event and "stop" in event:
            draft.recognised = True
            draft.text.append(as_text(event["content"]))
            if event["stop"] is True:
                draft.finish("length" if event.get("stop_type") == "limit" else "stop")
                draft.count(event.get("tokens_evaluated"), event.get("tokens_predicted"))
