"""Granite on both stacks: it makes calls with no examples, and scripts/stack.py sets its context."""

import json
from urllib.parse import urlsplit

import pytest

from tests.real.launch import running
from tests.real.weather import CALL, GRANITE, GRANITE_WITH_TOOLS, body_for
from tests.support import sdks
from tests.support.servers import serving
from tests.support.sockets import ask, request

pytestmark = pytest.mark.stacks


def get(url, path):
    return json.loads(ask(urlsplit(url).port, request(None, path, method="GET")).body)


def assert_native_calls(upstream, model, db, turns):
    with serving(upstream, db, identify=True) as proxy:
        for stream in (False, True):
            body = body_for(sdks.chat, model, stream=stream) | {"max_tokens": 48}
            assert sdks.chat(proxy.url, body).calls == [CALL]
    found = [(turn["outcome"], sdks.calls_of(turn), turn["valid"]) for turn in turns()]
    assert found == [("native_call", [CALL], True)] * 2


def test_ollama_gives_native_calls(granite_ollama, db, turns):
    assert_native_calls(granite_ollama, GRANITE_WITH_TOOLS, db, turns)


def test_llama_cpp_gives_native_calls(granite_llama_cpp, db, turns):
    assert_native_calls(granite_llama_cpp, GRANITE, db, turns)


def test_ollama_refuses_tools_for_the_plain_model(granite_ollama):
    with pytest.raises(sdks.REFUSALS, match="does not support tools"):
        sdks.chat(granite_ollama, body_for(sdks.chat, GRANITE))


def test_ollama_takes_its_context_from_the_flag():
    with running("ollama", "--size", "granite", "--context", "512") as url:
        sdks.chat(url, body_for(sdks.chat, GRANITE_WITH_TOOLS))
        (loaded,) = get(url, "/api/ps")["models"]
    assert loaded["context_length"] == 512


def test_llama_cpp_divides_its_context_between_slots():
    with running("llama.cpp", "--size", "granite", "--context", "1024", "--parallel", "2") as url:
        props = get(url, "/props")
    assert (props["total_slots"], props["default_generation_settings"]["n_ctx"]) == (2, 512)
