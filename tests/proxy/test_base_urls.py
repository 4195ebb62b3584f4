"""The variables that point a harness at the proxy, and what would overrule them."""

import json
from pathlib import Path

import pytest

from turntap.api_types import Recording
from turntap.proxy.base_urls import claude_code_warnings, command_environment, correct_v1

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


def warnings(folder, settings, command=("claude",), file=".claude/settings.json", **inherited):
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(settings if isinstance(settings, str) else json.dumps(settings))
    return list(claude_code_warnings(command, {"HOME": str(folder / "home")} | inherited, folder))


OWN_URL = {"env": {"ANTHROPIC_BASE_URL": "https://user:secret@example.com"}}


@pytest.mark.parametrize("file", ["home/.claude/settings.json", ".claude/settings.local.json"])
@pytest.mark.parametrize(
    "command", [["/bin/claude"], ["npx", "@anthropic-ai/claude-code@2"], ["sh", "-c", "claude -p"]]
)
def test_claude_codes_own_base_url_is_named_but_not_shown(tmp_path, file, command):
    [warning] = warnings(tmp_path, OWN_URL, command, file)
    assert file in warning
    assert "secret" not in warning


def test_a_cloud_that_is_switched_on_is_named(tmp_path):
    found = warnings(tmp_path, {"env": {"CLAUDE_CODE_USE_VERTEX": 1}}, CLAUDE_CODE_USE_BEDROCK="1")
    assert ["BEDROCK" in found[0], "VERTEX" in found[1]] == [True, True]


@pytest.mark.parametrize(
    "settings", ["{broken", "", [], {"env": 1}, {"env": {"CLAUDE_CODE_USE_VERTEX": "0"}}]
)
def test_harmless_or_unreadable_settings_bring_no_warning(tmp_path, settings):
    assert not warnings(tmp_path, settings)


def test_other_programs_get_no_warning(tmp_path):
    assert not warnings(tmp_path, OWN_URL, ["python", "claude_agent.py"])
