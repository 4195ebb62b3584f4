"""A request reads the same with known histories as without, however its episode was edited."""

import gzip
import json
import random
import tracemalloc
from dataclasses import replace

import orjson
import pytest

from tests.support.replies import answering, exchange
from turntap.classify.episode.neighbours import COMPARISONS, decode_summaries, summarise_attempt
from turntap.classify.episode.prompt_cache import PROMPT_CACHE
from turntap.classify.linking.conversation import HashedConversation
from turntap.classify.token_estimate import messages_floor, tools_floor
from turntap.classify.turn.classifier import classify_exchange
from turntap.classify.turn.prompt_size import measure_prompt
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import read_request
from turntap.wire.known_histories import KnownHistories
from turntap.wire.request_diff import hash_request
from turntap.wire.types import Api

TOOL = {"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}
TEXTS = ("Go on.", 'a "quote"]},', "naïve 😀", "12345678901234567890123", "\\", "")
ODD_ENTRIES = (
    *(None, 1, 1.0, True, "text", [], {}, {"type": "reasoning", "summary": "Hm."}),
    {"role": "assistant", "content": [{"type": "tool_result", "content": "?"}, {"text": "Done."}]},
    {"role": "system", "tools": [TOOL]},
    {"type": "additional_tools", "tools": [TOOL]},
    {"role": "system", "content": [{"type": "tool_removal", "tool": {"name": "read"}}]},
)
LAST_FIELDS = ({}, {"tools": [TOOL], "stream": True}, {"system": "Be kind.", "instructions": "Be brief."})
LAST_FIELDS += ({"stream": True}, {"tools": [TOOL]}, {"tools": [TOOL | {"defer_loading": True}], "a": [1]})
ODD_BYTES = (
    *(b"1", b",", b"]", b"}", b'"', b" ", b"\xff", b',"messages":[]', b',"input":[]', b',"model":"other"'),
    *(b",12345678901234567890123", b',"\\ud83d"', b",NaN", b"," + b"[" * 239 + b"]" * 239),
)


def key_of(api):
    return "input" if api is Api.RESPONSES else "messages"


def new_entry(noise):
    text, call_id = noise.choice(TEXTS), f"call_{noise.randrange(99)}"
    function = {"name": "read", "arguments": json.dumps({"path": text})}
    return noise.choice(
        [
            {"role": noise.choice(["user", "assistant", "system"]), "content": text},
            {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": text},
            {"role": "assistant", "content": [{"type": "tool_use", "name": "read", "input": {"path": text}}]},
            {"role": "user", "content": [{"type": "tool_result", "content": text}]},
            {"type": "function_call", "call_id": call_id, **function},
            noise.choice(ODD_ENTRIES),
        ]
    )


def next_body(noise, api, history):
    """Most often the history grows. It may also be edited, trimmed, sent again, spaced or damaged."""
    draw, at = noise.random(), noise.randrange(len(history) + 1)
    if draw < 0.1:
        history[at : at + 1] = [new_entry(noise)]
    elif draw < 0.15:
        del history[at:]
    elif draw < 0.9:
        history += [new_entry(noise) for _ in range(noise.randint(1, 3))]
    document = {"model": "m", key_of(api): history} | noise.choice(
        LAST_FIELDS[1:2] if draw > 0.5 else LAST_FIELDS
    )
    body = orjson.dumps(document) if noise.random() < 0.95 else json.dumps(document).encode()
    if noise.random() < 0.25:
        at = noise.choice([len(body) - 1, body.rfind(b"]"), noise.randrange(len(body))])
        body = body[:at] + noise.choice(ODD_BYTES) + body[at:]
    return body


def exactly(request):
    """Unlike ==, this tells 1 from 1.0 and sees the order of keys and every field."""
    return repr(request)


def derived(request):
    """All that is computed with a request's memo."""
    return (
        hash_request(request, b""),
        vars(HashedConversation(request, scope=len(request.messages) // 8)),
        measure_prompt(request),
        messages_floor(request.messages, request.memo),
        tools_floor(request),
    )


@pytest.mark.parametrize("max_memory", [20_000, 10**7])
@pytest.mark.parametrize("api", [Api.CHAT, Api.OLLAMA_CHAT, Api.MESSAGES, Api.RESPONSES])
def test_interleaved_and_edited_episodes_read_as_they_do_alone(api, max_memory):
    noise, known = random.Random(api.value), KnownHistories(max_memory, min_body=0)
    episodes, read = [[] for _ in range(12)], []
    for _ in range(400):
        body = next_body(noise, api, noise.choice(episodes))
        read.append((body, request := known.read_request(api, body)))
        assert derived(request) == derived(read_request(api, body))
    for body, request in read:  # at the end, so that a later request is seen to change no earlier one
        assert exactly(request) == exactly(read_request(api, body))


def test_stored_summaries_are_the_same_as_a_history_grows_and_is_edited():
    known, history = KnownHistories(min_body=0), []
    for step in range(40):
        history += [{"role": role, "content": f"Step {step}. " * step} for role in ("assistant", "user")]
        if step % 7 == 0:
            history[step // 7] = {"role": "user", "content": "Edited. " * step}
        body = {"model": "m", "messages": history, "tools": [TOOL] * (1 + step // 10)}
        sent = replace(exchange(body, answering("Done.")), request_body=orjson.dumps(body))
        alone, shared = (
            summarise_attempt(classify_exchange(sent, STACK_RULES, read=read))
            for read in (read_request, known.read_request)
        )
        assert shared == alone
    assert decode_summaries(shared)[COMPARISONS.index(PROMPT_CACHE)].history_marks


def chat(name, length, key="messages"):
    messages = [{"role": "system", "content": "Be brief. " * 2000}]
    messages += [{"role": "user", "content": f"{name} {step}"} for step in range(length)]
    return orjson.dumps({"model": "m", key: messages, "tools": [TOOL]})


@pytest.mark.parametrize("api", [Api.CHAT, Api.MESSAGES, Api.RESPONSES])
def test_each_of_many_episodes_goes_on_from_its_own_messages(api):
    known, key = KnownHistories(), key_of(api)
    before = [known.read_request(api, chat(name, 8, key)) for name in range(50)]
    for name, earlier in enumerate(before):
        later = known.read_request(api, chat(name, 10, key))
        assert later.messages[4] is earlier.messages[4]
        assert later.tools[0] is earlier.tools[0]


def test_the_same_bytes_in_another_api_or_under_a_coding_are_read_anew():
    known, body = KnownHistories(min_body=0), chat("a", 8)
    known.read_request(Api.MESSAGES, body)
    assert exactly(known.read_request(Api.CHAT, body)) == exactly(read_request(Api.CHAT, body))
    request = known.read_request(Api.CHAT, gzip.compress(body), [("Content-Encoding", "gzip")])
    assert len(request.messages) == 9


@pytest.mark.parametrize("content", ["word " * 5000 + "😀", [{"a": []}] * 2000], ids=["wide text", "dense"])
def test_memory_stays_within_the_limit(content):
    limit = 8 << 20
    tracemalloc.start()
    try:
        known = KnownHistories(limit)
        for name in range(40):
            messages = [{"role": "user", "name": str(name), "content": content}]
            body = {"messages": messages, "tools": [{"name": "read", "description": content}]}
            derived(known.read_request(Api.CHAT, orjson.dumps(body)))
        assert limit / 4 < tracemalloc.get_traced_memory()[0] < limit
    finally:
        tracemalloc.stop()
