"""Requests that real Ollama and llama.cpp refuse go through once a repair plan has edited them."""

import json
from urllib.parse import urlsplit

import pytest

from tests.real.launch import running
from tests.real.weather import GRANITE, GRANITE_WITH_TOOLS
from tests.support.plans import repair
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, after_call, with_roles, with_schema
from tests.support.replies import encoded
from tests.support.sockets import ask, request

pytestmark = pytest.mark.stacks

TEXT, CUT = '{"city": "Oslo"}', '{"city": "Os'
RELAXED, REPLACED, FOLDED = "schema_relaxed", "history_call_replaced", "messages_folded"
# It has Qwen 3.5's rule on system messages, and Mistral's on the order.
STRICT_TEMPLATE = """
{%- set turns = namespace(count=0) %}
{%- if tools %}{{ tools | tojson }}{% endif %}
{%- for message in messages %}
{%- if message.role == 'system' %}
{%- if not loop.first %}{{ raise_exception('System message must be at the beginning.') }}{% endif %}
{%- elif message.role != 'tool' and not message.tool_calls %}
{%- if (message.role == 'user') != (turns.count % 2 == 0) %}
{{- raise_exception('Conversation roles must alternate user and assistant roles except for tool calls and results.') }}
{%- endif %}
{%- set turns.count = turns.count + 1 %}
{%- endif %}
{{- '<|start_of_role|>' + message.role + '<|end_of_role|>' + (message.content or '') + '<|end_of_text|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %}"""


def repaired(url, model, path, fields):
    def server(path, body):
        reply = ask(urlsplit(url).port, request(encoded(body), path))
        return reply.status != 200 and (reply.status, json.loads(reply.body))

    limits = {"max_tokens": 1, "max_output_tokens": 1, "options": {"num_predict": 1}}
    result = repair(path, fields | limits | {"model": model, "stream": False}, server)
    assert result.plan
    return result


@pytest.mark.parametrize(
    ("path", "fields", "code"),
    [
        (OLLAMA, after_call(OLLAMA, TEXT), REPLACED),
        (CHAT, after_call(CHAT, json.dumps(TEXT)), REPLACED),
        (RESPONSES, after_call(RESPONSES, CUT), REPLACED),
        (MESSAGES, with_schema(MESSAGES, {"type": "string", "required": True}), RELAXED),
        (CHAT, with_schema(CHAT, True), RELAXED),
    ],
)
def test_ollama(granite_ollama, path, fields, code):
    result = repaired(granite_ollama, GRANITE_WITH_TOOLS, path, fields)
    assert (result.path, result.planned.live_repairs, result.extra_requests) == (path, [code], 1)


def test_ollama_with_a_model_that_has_neither_tools_nor_thinking(granite_ollama):
    fields = with_schema(MESSAGES, {}) | {
        "thinking": {"type": "adaptive"},
        "output_config": {"effort": "low"},
    }
    result = repaired(granite_ollama, GRANITE, MESSAGES, fields)
    assert (result.planned.live_repairs, result.extra_requests) == (["tools_in_prompt"], 2)


@pytest.mark.parametrize(
    ("path", "fields", "code"),
    [
        (CHAT, after_call(CHAT, CUT), REPLACED),
        (CHAT, with_roles(CHAT, "uaa"), FOLDED),
        (CHAT, with_schema(CHAT, {"type": "string", "pattern": "[a-z]"}), RELAXED),
        (MESSAGES, with_schema(MESSAGES, {"$ref": "#/$defs/gone"}), RELAXED),
        (RESPONSES, with_schema(RESPONSES, {"type": "str"}), RELAXED),
        (OLLAMA, with_schema(OLLAMA, {"type": "string"}), "translated_to_chat"),
    ],
)
def test_llama_cpp(granite_llama_cpp, path, fields, code):
    result = repaired(granite_llama_cpp, GRANITE, path, fields)
    assert (result.planned.live_repairs, result.extra_requests) == ([code], 1)


def test_a_strict_template_takes_the_folded_messages_in_each_api(tmp_path, monkeypatch):
    (tmp_path / "strict.jinja").write_text(STRICT_TEMPLATE)
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE_FILE", str(tmp_path / "strict.jinja"))
    with running("llama.cpp", "--size", "granite") as url:
        for path in (CHAT, MESSAGES, RESPONSES):
            for letters, extra_requests in (("susc", 1), ("suucu", 1), ("sduucs", 2)):
                fields = with_roles(path, letters)
                for entry in fields.get("input", ()):
                    entry.setdefault("type", "message")
                result = repaired(url, GRANITE, path, fields)
                assert (result.path, result.planned.live_repairs) == (path, [FOLDED]), letters
                assert result.extra_requests == extra_requests, (path, letters)
