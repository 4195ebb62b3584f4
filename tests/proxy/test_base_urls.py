"""The variables that point a harness at the proxy, and what would overrule them."""

from pathlib import Path

import pytest

from turntap.api_types import Recording
from turntap.proxy.base_urls import command_environment, correct_v1

URL = "http://127.0.0.1:1"
WITH_V1 = "OPENAI_BASE_URL OPENAI_API_BASE OLLAMA_BASE_URL VLLM_BASE_URL SGLANG_BASE_URL HOSTED_VLLM_API_BASE"
WITHOUT_V1 = "ANTHROPIC_BASE_URL ANTHROPIC_API_BASE ANTHROPIC_API_URL OLLAMA_HOST OLLAMA_API_BASE"


def test_no_inherited_base_url_outranks_the_proxy():
    expected = dict.fromkeys(WITH_V1.split(), f"{URL}/v1") | dict.fromkeys(WITHOUT_V1.split(), URL)
    environment = command_environment(URL, {"HOME": "/h"} | dict.fromkeys(expected, "elsewhere"))
    assert environment.items() >= (expected | {"HOME": "/h"}).items()


def test_an_outgoing_proxy_is_bypassed_for_loopback():
    environment = command_environment(URL, {"HTTP_PROXY": "http://p", "NO_PROXY": ".corp"})
    assert environment["no_proxy"] == environment["NO_PROXY"] == ".corp,127.0.0.1"


def test_a_recording_gives_the_environment_for_a_subprocess(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_BASE", "elsewhere")
    environment = Recording(url=URL, openai_url=f"{URL}/v1", run="r", db=Path()).environment()
    assert environment["ANTHROPIC_API_BASE"] == URL
    assert "PATH" in environment


@pytest.mark.parametrize(
    ("path", "meant"),
    [
        ("/v1/api/tags", "/api/tags"),
        ("/v1/v1/chat/completions", "/v1/chat/completions"),
        ("/messages?beta=true", "/v1/messages?beta=true"),
        ("/messages/count_tokens", "/v1/messages/count_tokens"),
    ],
)
def test_a_surplus_or_missing_v1_is_corrected(path, meant):
    assert correct_v1(path, "") == meant


@pytest.mark.parametrize(
    "path", ["/v1/messages", "/api/chat", "/v1/apis", "/messages/7", "/chat/completions"]
)
def test_a_path_that_a_server_may_have_is_left_alone(path):
    assert correct_v1(path, "") == path


def test_no_v1_is_added_behind_a_prefix():
    assert correct_v1("/messages", "/anthropic/v2") == "/messages"
