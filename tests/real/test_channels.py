"""The text channel on real Ollama and Granite: a template with no system message, and built-in parsers."""

import json
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from tests.real.weather import CALL, GRANITE, body_for
from tests.support import sdks
from tests.support.servers import serving
from tests.support.sockets import ask, request

pytestmark = pytest.mark.stacks

NO_SYSTEM = "<|start_of_role|>user<|end_of_role|>{{ .Prompt }}<|end_of_text|>\n"
NO_SYSTEM += "<|start_of_role|>assistant<|end_of_role|>"


@contextmanager
def granite_with(url, **settings):
    """Gives the name of a copy of the model, with these settings of a Modelfile."""
    name, port = f"{GRANITE}-copy", urlsplit(url).port
    body = {"model": name, "from": GRANITE, "stream": False} | settings
    assert ask(port, request(json.dumps(body).encode(), "/api/create")).status == 200
    try:
        yield name
    finally:
        ask(port, request(json.dumps({"model": name}).encode(), "/api/delete", method="DELETE"))


def calls_from(url, model, stream=False):
    return sdks.chat(url, body_for(sdks.chat, model, stream=stream) | {"max_tokens": 40}).calls


@pytest.mark.parametrize("template", [NO_SYSTEM, "{{ .Prompt }}"])
def test_the_tools_reach_a_template_that_drops_the_system_message(granite_ollama, template, db, turns):
    with granite_with(granite_ollama, template=template) as model:
        with serving(granite_ollama, db, "--channel", "text") as blind:
            assert calls_from(blind.url, model) == []
        with serving(granite_ollama, db, "--channel", "text", identify=True) as proxy:
            calls = calls_from(proxy.url, model)
    lost, arrived = turns()
    assert "tools_dropped" in lost["findings"] and "tools_dropped" not in arrived["findings"]
    assert arrived["prompt_tokens"] > lost["prompt_tokens"] + 80
    assert calls == [CALL] or template != NO_SYSTEM  # with no roles at all, the model may not answer


@pytest.mark.parametrize("parser", ["qwen3-coder", "qwen3"])
def test_a_built_in_parser_leaves_the_channel_s_calls_alone(granite_ollama, parser, db):
    with (
        granite_with(granite_ollama, parser=parser) as model,
        serving(granite_ollama, db, "--channel", "text", identify=True) as proxy,
    ):
        assert [calls_from(proxy.url, model, stream) for stream in (False, True)] == [[CALL]] * 2
