"""Ollama's own chat and generate."""

from collections.abc import Sequence

from turntap.wire.apis.content import bare_images, read_chat_messages, system_messages
from turntap.wire.apis.draft import Draft, is_error
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Finish, Json, Message, Request


def read_chat_prompt(body: Json, request: Request) -> None:
    request.stream = body.get("stream") is not False
    request.messages = read_chat_messages(body.get("messages"))


def read_generate_prompt(body: Json, request: Request) -> None:
    request.stream = body.get("stream") is not False
    prompt, images = as_text(body.get("prompt")), bare_images(body.get("images"))
    if prompt or images:
        request.messages = [
            *system_messages(body.get("system")),
            Message("user", prompt, images=images or ()),
        ]


def error(message: str) -> Json:
    return {"error": message}


def merge(events: Sequence[Json], draft: Draft) -> None:
    for event in events:
        message = as_object(event.get("message"))
        if event.get("error") or not (message or "response" in event or "done" in event):
            if is_error(event):
                draft.fail(event)
            continue
        draft.text.append(as_text(message.get("content") or event.get("response")))
        if thinking := message.get("thinking") or event.get("thinking"):
            draft.reasoning.append(as_text(thinking))
        if calls := message.get("tool_calls") or event.get("tool_calls"):
            for entry in as_objects(calls):  # each comes whole
                function = as_object(entry.get("function")) or entry
                draft.begin_call(function.get("name"), entry.get("id"), function.get("arguments"))
        if event.get("done") is True:
            _read_ending(event, draft)
        draft.recognised = event.get("done") is not False
    if events:
        draft.identify(events[0])


def _read_ending(event: Json, draft: Draft) -> None:
    reply = draft.reply
    draft.finish(event.get("done_reason") or "stop")
    if draft.calls and reply.finish is Finish.STOP:
        reply.finish = Finish.CALLS  # this API has no word of its own for it
    draft.count(event.get("prompt_eval_count"), event.get("eval_count"))
    if "load_duration" in event:
        reply.marks["load_duration"] = event["load_duration"] is not None  # SGLang's imitation leaves it null
