"""Requests that real Ollama and llama.cpp refuse: each gets its reason, and goes through after the printed fix."""

import json
import re
from urllib.parse import urlsplit

import pytest

from tests.real.launch import running
from tests.real.weather import GRANITE, GRANITE_WITH_TOOLS
from tests.support.labelled import diagnoses
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, PNG, after_call, body, with_roles, with_schema
from tests.support.replies import WEATHER, encoded, user
from tests.support.servers import serving
from tests.support.sockets import ask, request

pytestmark = pytest.mark.stacks

TEXT = '{"city": "Oslo"}'
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}}
REMOVE = object()
STRICT_TEMPLATE = """
{%- for message in messages %}
{%- if message.role == 'system' and not loop.first %}
{{- raise_exception('System message must be at the beginning.') }}
{%- endif %}
{{- '<|start_of_role|>' + message.role + '<|end_of_role|>' + (message.content or '') + '<|end_of_text|>' }}
{%- endfor %}
{%- if add_generation_prompt %}<|start_of_role|>assistant<|end_of_role|>{% endif %}"""


def status_of(url, path, fields):
    return ask(urlsplit(url).port, request(encoded(fields), path)).status


def replaced(fields, where, value):
    copy = inner = json.loads(json.dumps(fields))
    *steps, last = (int(step) if step.isdigit() else step for step in re.findall(r"[^.\[\]]+", where))
    for step in steps:
        inner = inner[step]
    if value is REMOVE:
        del inner[last]
    else:
        inner[last] = value
    return copy


def assert_fix_works(upstream, model, db, path, fields, reason, value):
    """`value` is what the fix says to put at the diagnosis's `where`."""
    fields = {"tools": [WEATHER]} | fields | {"model": model, "stream": False, "max_tokens": 1}
    fields["options"] = {"num_predict": 1}
    with serving(upstream, db, identify=True) as proxy:
        assert status_of(proxy.url, path, fields) >= 400
    [found] = diagnoses(db)
    assert (found["reason"], found["guess"]) == (reason, False)
    assert found["where"] in found["fix"]
    assert status_of(upstream, path, replaced(fields, found["where"], value)) == 200
    if "--repair" in found["fix"]:
        with serving(upstream, db, "--repair") as proxy:
            assert status_of(proxy.url, path, fields) == 200


@pytest.mark.parametrize(
    ("path", "fields", "reason", "value"),
    [
        (OLLAMA, after_call(OLLAMA, TEXT), "history_arguments_wrong_type", json.loads(TEXT)),
        (CHAT, after_call(CHAT, json.dumps(TEXT)), "history_arguments_double_encoded", TEXT),
        (MESSAGES, with_schema(MESSAGES, {"required": True}), "schema_keyword_refused", REMOVE),
    ],
)
def test_ollama(granite_ollama, db, path, fields, reason, value):
    assert_fix_works(granite_ollama, GRANITE_WITH_TOOLS, db, path, fields, reason, value)


@pytest.mark.parametrize(
    ("fields", "reason", "value"),
    [
        (after_call(CHAT, '{"city": "Os'), "broken_call_in_history", "{}"),
        (with_roles(CHAT, "uaa"), "trailing_assistant_message", user("Hello.")),
        (body(CHAT, [user([IMAGE])]), "image_in_history", {"type": "text", "text": "(an image)"}),
        (with_schema(CHAT, {"type": "string", "pattern": "[a-z]"}), "schema_keyword_refused", REMOVE),
    ],
)
def test_llama_cpp(granite_llama_cpp, db, fields, reason, value):
    assert_fix_works(granite_llama_cpp, GRANITE, db, CHAT, fields, reason, value)


def test_a_template_that_wants_the_system_message_first(db, tmp_path, monkeypatch):
    (tmp_path / "strict.jinja").write_text(STRICT_TEMPLATE)
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE_FILE", str(tmp_path / "strict.jinja"))
    with running("llama.cpp", "--size", "granite") as url:
        assert_fix_works(
            url, GRANITE, db, CHAT, with_roles(CHAT, "sus"), "role_order_refused", user("Hello.")
        )


def test_llama_cpp_lacks_ollama_s_api_and_no_channel_is_advised(granite_llama_cpp, db):
    fields = body(OLLAMA, [user("Hello.")], model=GRANITE, tools=[WEATHER], stream=False, max_tokens=1)
    with serving(granite_llama_cpp, db, identify=True) as proxy:
        assert status_of(proxy.url, OLLAMA, fields) == 404
    [found] = diagnoses(db)
    assert (found["reason"], found["guess"], "--channel" in found["fix"]) == ("api_missing", False, False)
    assert status_of(granite_llama_cpp, CHAT, fields) == 200


def test_llama_cpp_takes_a_trailing_assistant_message_without_prefill(monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_PREFILL_ASSISTANT", "false")  # the same as --no-prefill-assistant
    with running("llama.cpp", "--size", "granite") as url:
        assert status_of(url, CHAT, with_roles(CHAT, "uaa") | {"max_tokens": 1}) == 200
