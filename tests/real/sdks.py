"""The real SDKs. Each function sends one request body, and gives what a harness would make of the reply."""

import json
import warnings
from dataclasses import dataclass, field

import anthropic
import ollama
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

REFUSALS = (openai.APIStatusError, anthropic.APIStatusError, ollama.ResponseError)


@dataclass
class Got:
    text: str
    calls: list = field(default_factory=list)  # of (name, arguments)


def calls_of(turn):
    return [(call["name"], call["arguments"]) for call in turn["calls"]]


def _openai(url, options):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", **{"max_retries": 0} | options)


def chat(url, body, **options):
    with _openai(url, options) as client:
        reply = client.chat.completions.create(**body)
        if body.get("stream"):
            merged = ChatCompletionStreamState()
            for piece in reply:
                merged.handle_chunk(piece)
            reply = merged.current_completion_snapshot
    message = reply.choices[0].message
    calls = [(call.function.name, json.loads(call.function.arguments)) for call in message.tool_calls or ()]
    return Got(message.content or "", calls)


def completions(url, body, **options):
    # The SDK has deprecated this API, but local benchmarks use it.
    with (
        _openai(url, options) as client,
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),
    ):
        reply = client.completions.create(**body)
        pieces = reply if body.get("stream") else [reply]
        return Got("".join(choice.text for piece in pieces for choice in piece.choices))


def responses(url, body, **options):
    with _openai(url, options) as client:
        reply = client.responses.create(**body)
        if body.get("stream"):
            (reply,) = (event.response for event in reply if event.type == "response.completed")
    calls = [(item.name, json.loads(item.arguments)) for item in reply.output if item.type == "function_call"]
    return Got(reply.output_text, calls)


def messages(url, body, **options):
    rest = dict(body)  # the SDK has no parameter for some of what local stacks take
    named = {name: rest.pop(name) for name in ("model", "messages", "max_tokens", "tools") if name in rest}
    with anthropic.Anthropic(base_url=url, api_key="unused", **{"max_retries": 0} | options) as client:
        if rest.pop("stream", False):
            with client.messages.stream(**named, extra_body=rest) as stream:
                blocks = stream.get_final_message().content
        else:
            blocks = client.messages.create(**named, extra_body=rest).content
    calls = [(block.name, block.input) for block in blocks if block.type == "tool_use"]
    return Got("".join(block.text for block in blocks if block.type == "text"), calls)


def _ollama(method, url, body):
    stream = body.get("stream", True)  # the API's default, though not the SDK's
    with ollama.Client(url) as client:
        reply = method(client, **body | {"stream": stream})
        return list(reply) if stream else [reply]


def ollama_chat(url, body):
    said = [piece.message for piece in _ollama(ollama.Client.chat, url, body)]
    calls = [(c.function.name, c.function.arguments) for each in said for c in each.tool_calls or ()]
    return Got("".join(each.content or "" for each in said), calls)


def ollama_generate(url, body):
    return Got("".join(piece.response for piece in _ollama(ollama.Client.generate, url, body)))


BY_PATH = {
    "/v1/chat/completions": chat,
    "/v1/completions": completions,
    "/v1/responses": responses,
    "/v1/messages": messages,
    "/api/chat": ollama_chat,
    "/api/generate": ollama_generate,
}
