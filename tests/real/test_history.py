"""On llama.cpp with Granite, a broken history and a skipped namespace are named, and go with the printed fix."""

import json
from urllib.parse import urlsplit

import pytest

from tests.real.weather import GRANITE, body_for
from tests.support import sdks
from tests.support.labelled import diagnoses
from tests.support.servers import serving
from tests.support.sockets import ask, request

pytestmark = pytest.mark.stacks


def post(url, path, body):
    return json.loads(ask(urlsplit(url).port, request(json.dumps(body).encode(), path)).body)


@pytest.mark.parametrize("is_fixed", [False, True])
def test_calls_stripped_from_the_history(granite_llama_cpp, db, is_fixed):
    body = body_for(sdks.chat, GRANITE) | {"max_tokens": 48}
    with serving(granite_llama_cpp, db, identify=True) as proxy:
        reply = post(proxy.url, "/v1/chat/completions", body)["choices"][0]["message"]
        result = {"role": "tool", "tool_call_id": reply["tool_calls"][0]["id"], "content": "Sunny."}
        body["messages"] += [reply if is_fixed else {"role": "assistant", "content": ""}, result]
        post(proxy.url, "/v1/chat/completions", body)
    prompt = post(granite_llama_cpp, "/apply-template", body)["prompt"]
    assert ('"city": "Paris"' in prompt) is is_fixed
    assert [each["reason"] for each in diagnoses(db)] == ([] if is_fixed else ["calls_missing_from_history"])


@pytest.mark.parametrize("is_fixed", [False, True])
def test_a_tool_in_a_namespace(granite_llama_cpp, db, is_fixed):
    body = body_for(sdks.responses, GRANITE) | {"max_output_tokens": 48}
    if not is_fixed:
        body["tools"] = [{"type": "namespace", "name": "sky", "tools": body["tools"]}]
    with serving(granite_llama_cpp, db, identify=True) as proxy:
        post(proxy.url, "/v1/responses", body)
    assert [each["reason"] for each in diagnoses(db)] == ([] if is_fixed else ["namespace_tools_unsupported"])
