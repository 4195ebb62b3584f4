"""Floors and estimates, against what real tokenizers counted."""

import base64
import json
import random

import pytest

from tests.support.replies import WEATHER, asking, user
from turntap.classify.token_estimate import (
    estimate_request,
    estimate_text,
    messages_floor,
    text_floor,
    tools_floor,
)
from turntap.wire.apis import read_request
from turntap.wire.types import Api

_RANDOM = random.Random(1)
_ROWS = [{"id": 100 + n, "sku": f"S1-{n * 37}", "name": "valve seat"} for n in range(200)]
_CODE = (
    "def read_rows(path, limit=None):\n"
    '    with open(path) as file:\n        return [line.split(",") for line in file]\n\n'
)

SAMPLES = {
    "prose": "The pump by the gate was overhauled in March, but it still doesn't hold its pressure overnight. "
    * 60,
    "code": _CODE * 40,
    "compact JSON": json.dumps(_ROWS, separators=(",", ":")),
    "indented JSON": json.dumps(_ROWS, indent=2),
    "HTML": '<div class="row"><a href="/x/y.html">Link</a></div>\n' * 60,
    "base64": base64.b64encode(_RANDOM.randbytes(6000)).decode(),
    "Chinese": "今天的天气很好。这个程序会记录每一次请求并且找出失败的原因。" * 40,
    "Russian": "Завтра будет хорошая погода, и мы пойдём гулять в парк. " * 50,
    "spaces": ("name" + " " * 200 + "value\n") * 50,
    "rules": ("=" * 80 + "\n" + "─" * 80 + "\n") * 30,
}
COUNTS = {  # by the tokenizers of Granite 4.0 and of SmolLM2
    "prose": (1321, 1321),
    "code": (1120, 1399),
    "compact JSON": (3575, 4770),
    "indented JSON": (6174, 7171),
    "HTML": (1080, 1440),
    "base64": (5744, 6462),
    "Chinese": (1160, 2240),
    "Russian": (1451, 2201),
    "spaces": (250, 350),
    "rules": (390, 420),
}


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_floor_is_below_each_count_and_the_estimate_is_near(kind):
    text, counts = SAMPLES[kind], COUNTS[kind]
    assert 0 < text_floor(text) <= min(counts)
    assert 0.6 * min(counts) <= estimate_text(text) <= 1.2 * max(counts)


@pytest.mark.parametrize("kind", ["prose", "code", "compact JSON"])
def test_the_floor_is_close_for_what_agents_send(kind):
    assert text_floor(SAMPLES[kind]) > 0.7 * min(COUNTS[kind])


def test_empty_and_broken_text_is_sized():
    assert text_floor("") == estimate_text("") == text_floor(" \n" * 9000) == 0
    assert text_floor("a \ud800") == 2


def test_tools_and_calls_add_to_a_request():
    def read(*messages, **fields):
        return read_request(Api.CHAT, json.dumps(asking(*messages, **fields)).encode(), [])

    bare, with_tools = read(user("Hello"), tools=()), read(user("Hello"), tools=[WEATHER] * 10)
    assert tools_floor(bare) == 0 < tools_floor(with_tools) < estimate_request(with_tools)
    call = {"id": "a", "function": {"name": "write", "arguments": json.dumps({"text": SAMPLES["prose"]})}}
    with_call = read({"role": "assistant", "tool_calls": [call]}, tools=())
    assert estimate_request(with_call) > 1000
    assert messages_floor(with_call.messages) < 10  # some templates leave out earlier calls
