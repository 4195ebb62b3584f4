"""Cached tokens and the server's own times, on each API, streamed or not."""

import json

import pytest

from turntap.wire.apis import read_reply
from turntap.wire.types import Api

CHOICE = {"message": {"content": "Hi"}, "finish_reason": "stop"}
TIMINGS = {"cache_n": 80, "prompt_n": 20, "prompt_ms": 1500.0, "predicted_n": 2, "predicted_ms": 250}
METRICS = {"time_to_first_token_ms": 1500, "generation_time_ms": 250.0, "queue_time_ms": 9000}
META = {
    "cached_tokens": 80,
    "forward_entry_time": 10,
    "prefill_finished_time": 11.5,
    "request_finished_ts": 11.75,
}
CHAT_USAGE = {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 80}}
RESPONSE = {"output": [], "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 80}}}
MESSAGES_USAGE = {"input_tokens": 20, "cache_read_input_tokens": 80}
OLLAMA = {
    "done": True,
    "prompt_eval_count": 100,
    "prompt_eval_duration": 1_500_000_000,
    "eval_duration": 250_000_000,
}
TOKENS = [{"choices": [{"delta": {"content": "a"}}]}] * 9
ALL, COUNT, TIMES = (80, 1.5, 0.25), (80, None, None), (None, 1.5, 0.25)

REPLIES = {  # a list is a stream
    "chat": (Api.CHAT, {"choices": [CHOICE], "usage": CHAT_USAGE}, COUNT),
    "chat with no details": (Api.CHAT, {"choices": [CHOICE], "usage": {"prompt_tokens": 100}}, (None,) * 3),
    "DeepSeek's name": (
        Api.CHAT,
        {"choices": [CHOICE], "usage": {"prompt_tokens": 100, "prompt_cache_hit_tokens": 80}},
        COUNT,
    ),
    "timings in a stream with no usage": (
        Api.CHAT,
        [*TOKENS, {"choices": [CHOICE], "timings": TIMINGS}],
        ALL,
    ),
    "metrics in a stream": (
        Api.CHAT,
        [*TOKENS, {"choices": [], "usage": CHAT_USAGE, "metrics": METRICS}],
        ALL,
    ),
    "meta_info": (
        Api.CHAT,
        {"choices": [CHOICE | {"meta_info": META}], "usage": {"prompt_tokens": 100}},
        ALL,
    ),
    "llama.cpp's own completion": (
        Api.COMPLETIONS,
        {"content": "", "stop": True, "tokens_evaluated": 100, "tokens_cached": 102, "timings": TIMINGS},
        ALL,
    ),
    "responses": (Api.RESPONSES, RESPONSE | {"metrics": METRICS}, ALL),
    "responses, streamed": (
        Api.RESPONSES,
        [{"type": "response.completed", "response": RESPONSE, "timings": TIMINGS}],
        ALL,
    ),
    "messages": (Api.MESSAGES, {"type": "message", "content": [], "usage": MESSAGES_USAGE}, COUNT),
    "messages, counted at the start": (
        Api.MESSAGES,
        [
            {"type": "message_start", "message": {"usage": MESSAGES_USAGE}},
            {"type": "message_delta", "usage": {"output_tokens": 2, "cache_read_input_tokens": 0}},
        ],
        COUNT,
    ),
    "messages, estimated at the start": (
        Api.MESSAGES,
        [
            {"type": "message_start", "message": {"usage": {"input_tokens": 130}}},
            {"type": "message_delta", "usage": MESSAGES_USAGE},
        ],
        COUNT,
    ),
    "Ollama": (Api.OLLAMA_CHAT, OLLAMA, TIMES),
    "a newer Ollama": (Api.OLLAMA_GENERATE, OLLAMA | {"prompt_eval_cached_count": 80}, ALL),
}


def read(api, body):
    if isinstance(body, dict):
        return read_reply(api, json.dumps(body).encode(), [("Content-Type", "application/json")], 200)
    stream = "".join(f"data: {json.dumps(event)}\n\n" for event in body)
    return read_reply(api, stream.encode(), [("Content-Type", "text/event-stream")], 200)


@pytest.mark.parametrize(("api", "body", "expected"), REPLIES.values(), ids=REPLIES)
def test_reads_the_cached_tokens_and_the_times(api, body, expected):
    reply = read(api, body)
    assert (reply.cached_tokens, reply.prefill_seconds, reply.decode_seconds) == expected
    assert reply.prompt_tokens == 100


@pytest.mark.parametrize("value", [None, 0, -1, "12", True, [], float("inf"), float("nan"), 10**30])
def test_a_value_that_is_no_time_is_null(value):
    reply = read(Api.OLLAMA_CHAT, OLLAMA | {"prompt_eval_duration": value})
    assert (reply.prefill_seconds, reply.decode_seconds) == (None, 0.25)
