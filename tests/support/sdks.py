"""The real SDKs. Each function sends one request body, and gives what a harness would make of the reply."""

import json
import warnings
from dataclasses import dataclass, field

import anthropic
import ollama
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.support.replies import WEATHER, user

REFUSALS = (openai.APIStatusError, anthropic.APIStatusError, ollama.ResponseError)
RESULT = "Sunny"


@dataclass
class Said:
    text: str
    calls: list = field(default_factory=list)  # of (name, arguments)
    call_ids: list = field(default_factory=list)
    reasoning: str = ""
    tokens: tuple | None = None
    finish: str | None = None
    id: str | None = None
    echo: list = field(default_factory=list)  # the reply, as a harness puts it in the history
    results: list = field(default_factory=list)  # what follows it there


def calls_of(turn):
    return [(call["name"], call["arguments"]) for call in turn["calls"]]


def _unheard(text):
    """`on_text` gets each piece of a stream's text as it comes."""


def _connect(client, url, options):
    return client(base_url=url, api_key="unused", **{"max_retries": 0} | options)


def chat(url, body, on_text=_unheard, **options):
    with _connect(openai.OpenAI, f"{url}/v1", options) as client:
        reply = client.chat.completions.create(**body)
        if body.get("stream"):
            merged = ChatCompletionStreamState()
            for piece in reply:
                merged.handle_chunk(piece)
                on_text(piece.choices[0].delta.content if piece.choices else None)
            reply = merged.current_completion_snapshot
    message, usage = reply.choices[0].message, reply.usage
    made = message.tool_calls or ()
    return Said(
        message.content or "",
        [(call.function.name, json.loads(call.function.arguments)) for call in made],
        [call.id for call in made],
        getattr(message, "reasoning_content", ""),
        usage and (usage.prompt_tokens, usage.completion_tokens),
        reply.choices[0].finish_reason,
        echo=[message.model_dump(exclude_none=True, warnings=False)],
        results=[{"role": "tool", "tool_call_id": call.id, "content": RESULT} for call in made],
    )


def completions(url, body, **options):
    # The SDK has deprecated this API, but local benchmarks use it.
    with (
        _connect(openai.OpenAI, f"{url}/v1", options) as client,
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        reply = client.completions.create(**body)
        pieces = reply if body.get("stream") else [reply]
        return Said("".join(choice.text for piece in pieces for choice in piece.choices))


def responses(url, body, on_text=_unheard, **options):
    body = dict(body)
    with _connect(openai.OpenAI, f"{url}/v1", options) as client:
        if body.get("stream") and not options.get("_strict_response_validation"):
            # The SDK's helper fails on llama.cpp's events, which lack output_index.
            events = client.responses.create(**body)
            (reply,) = (event.response for event in events if event.type == "response.completed")
        elif body.pop("stream", False):
            with client.responses.stream(**body) as events:
                for event in events:
                    on_text(event.delta if event.type == "response.output_text.delta" else None)
                reply = events.get_final_response()
        else:
            reply = client.responses.create(**body)
    items, usage = reply.output, reply.usage
    made = [item for item in items if item.type == "function_call"]
    return Said(
        reply.output_text,
        [(call.name, json.loads(call.arguments)) for call in made],
        [call.call_id for call in made],
        "".join(part.text for item in items if item.type == "reasoning" for part in item.content or ()),
        usage and (usage.input_tokens, usage.output_tokens),
        reply.status,
        reply.id,
        [item.model_dump(exclude_none=True, warnings=False) for item in items],
        [{"type": "function_call_output", "call_id": call.call_id, "output": RESULT} for call in made],
    )


def messages(url, body, on_text=_unheard, **options):
    rest = dict(body)  # the SDK has no parameter for some of what local stacks take
    named = {name: rest.pop(name) for name in ("model", "messages", "max_tokens", "tools") if name in rest}
    with _connect(anthropic.Anthropic, url, options) as client:
        if rest.pop("stream", False):
            with client.messages.stream(**named, extra_body=rest) as stream:
                for text in stream.text_stream:
                    on_text(text)
                reply = stream.get_final_message()
        else:
            reply = client.messages.create(**named, extra_body=rest)
    blocks = reply.content
    made = [block for block in blocks if block.type == "tool_use"]
    return Said(
        "".join(block.text for block in blocks if block.type == "text"),
        [(call.name, call.input) for call in made],
        [call.id for call in made],
        "".join(block.thinking for block in blocks if block.type == "thinking"),
        (reply.usage.input_tokens, reply.usage.output_tokens),
        reply.stop_reason,
        echo=[{"role": "assistant", "content": blocks}],
        results=[user([{"type": "tool_result", "tool_use_id": call.id, "content": RESULT} for call in made])],
    )


def _ollama(method, url, body):
    stream = body.get("stream", True)  # the API's default, though not the SDK's
    with ollama.Client(url) as client:
        reply = method(client, **body | {"stream": stream})
        yield from reply if stream else [reply]


def ollama_chat(url, body, on_text=_unheard):
    parts = []
    for last in _ollama(ollama.Client.chat, url, body):
        parts.append(last.message)
        on_text(last.message.content)
    text, reasoning = ("".join(each.get(key) or "" for each in parts) for key in ("content", "thinking"))
    made = [call for each in parts for call in each.tool_calls or ()]
    return Said(
        text,
        [(call.function.name, call.function.arguments) for call in made],
        list(range(len(made))),  # the SDK's calls have no ids
        reasoning,
        (last.prompt_eval_count, last.eval_count),
        last.done_reason,
        echo=[{"role": "assistant", "content": text, "tool_calls": made}],
        results=[{"role": "tool", "content": RESULT}] * len(made),
    )


def ollama_generate(url, body):
    return Said("".join(piece.response for piece in _ollama(ollama.Client.generate, url, body)))


BY_PATH = {
    "/v1/chat/completions": chat,
    "/v1/completions": completions,
    "/v1/responses": responses,
    "/v1/messages": messages,
    "/api/chat": ollama_chat,
    "/api/generate": ollama_generate,
}

_FUNCTION = WEATHER["function"]
_OFFERS = {
    chat: {"tools": [WEATHER]},
    responses: {"tools": [{"type": "function", **_FUNCTION}]},
    messages: {
        "tools": [{"name": _FUNCTION["name"], "input_schema": _FUNCTION["parameters"]}],
        "max_tokens": 99,
    },
    ollama_chat: {"tools": [WEATHER]},
}
_ERRORS = {messages: anthropic.APIError, ollama_chat: ollama.ResponseError}


class Conversation:
    """One tool is offered, and the SDK checks each reply strictly. `ask` sends the history, and adds to it."""

    def __init__(self, sdk, url, stream=False, model="m"):
        self.sdk, self.url, self.stream, self.model = sdk, url, stream, model
        self.history = [user("Weather in Paris?")]
        self.error = _ERRORS.get(sdk, openai.APIError)

    def ask(self, on_text=_unheard, strict=True, **body):
        sdk = self.sdk
        body |= _OFFERS[sdk] | {"model": self.model, "stream": self.stream}
        body["input" if sdk is responses else "messages"] = self.history
        if sdk is chat and self.stream:
            body["stream_options"] = {"include_usage": True}
        strictly = {} if sdk is ollama_chat else {"_strict_response_validation": strict}
        said = sdk(self.url, body, on_text, **strictly)
        self.history += said.echo + said.results
        return said
