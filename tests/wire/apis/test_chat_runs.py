"""A chat stream gives the same reply with its runs of events joined."""

import random

import pytest

from tests.support.corpus import CASES
from turntap.wire import apis
from turntap.wire.apis.chat_runs import join_runs
from turntap.wire.types import Api

JOINED = (
    b'{"id":"a","choices":[{"index":0,"delta":{"content":"%b"},"finish_reason":null}]}',
    b'{"choices":[{"finish_reason":null,"index":0,"delta":{"reasoning_content":"%b"}}],"id":"b"}',
    b'{"choices":[{"index":1,"delta":{"role":"assistant","content":"","reasoning":"%b"}}],"model":"m"}',
    b'{"choices":[{"delta":{"content":null,"tool_calls":[{"index":0,"function":{"arguments":"%b"}}]}}]}',
    b'{"choices":[{"delta":{"tool_calls":[{"id":null,"index":1,"function":{"name":"","arguments":"%b"}}]}}]}',
)
LEFT_ALONE = (
    b'{"choices":[{"delta":{"content":"%b","reasoning":"again"}}]}',
    b'{"choices":[{"delta":{"content":"%b"}},{"index":1,"delta":{"content":"again"}}]}',
    b'{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"read","arguments":"%b"}}]}}]}',
    b'{"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"%b"},"id":"c"}]}}]}',
    b'{"choices":[{"delta":{"content":"%b"}}],"usage":{"prompt_tokens":5}}',
)
PIECES = (
    b"word",
    b" ",
    b"{",
    b"}",
    b"{}",
    b'\\"a\\":1',
    b"\\n",
    b"\\\\",
    "é".encode(),
    b"\\ud83d",
    b"\\ude00",
)
BROKEN_PIECES = (b"", b"\\", b'"', b"\\u00", b"\xc3", b"\xa9", b"\t", b"\r", b"\n")


def stream(events):
    return b"".join(b"data: %b\n\n" % event for event in events)


def random_stream(noise):
    events = []
    for _ in range(noise.randint(1, 4)):
        shape = noise.choice(JOINED + LEFT_ALONE)
        for _ in range(noise.randint(1, 9)):
            events.append(shape % noise.choice(PIECES if noise.random() < 0.95 else BROKEN_PIECES))
    whole = stream(events + noise.choice([[], [b"[DONE]"]]))
    return whole if noise.random() < 0.8 else whole[: noise.randrange(len(whole))]


@pytest.mark.parametrize("shape", JOINED)
def test_a_run_becomes_three_events(shape):
    pieces = [b"a", b"b", b"c", b"d", b"e", b"f"]
    assert join_runs(stream(shape % each for each in pieces)) == stream(
        shape % each for each in (b"a", b"b", b"cde", b"f")
    )


@pytest.mark.parametrize("shape", LEFT_ALONE)
def test_events_that_say_more_are_left_alone(shape):
    body = stream([shape % b"a"] * 9)
    assert join_runs(body) == body


def test_replies_are_the_same_without_joining(monkeypatch):
    noise = random.Random(0)
    bodies = [case["response"]["body"].encode() for case in CASES] + [
        random_stream(noise) for _ in range(1500)
    ]
    bodies = [body for body in bodies if join_runs(body) != body]
    assert len(bodies) > 400
    joined = [repr(apis.read_reply(Api.CHAT, body)) for body in bodies]
    monkeypatch.setattr(apis, "join_runs", lambda body: body)
    assert joined == [repr(apis.read_reply(Api.CHAT, body)) for body in bodies]
