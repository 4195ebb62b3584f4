"""What each agent is given, where the user has settings of their own."""

import json
import tomllib

import pytest

from turntap.agents.arguments import option_value, option_values
from turntap.agents.claude_code import bypass_warnings
from turntap.agents.config_files import parse_settings
from turntap.agents.definition import Invocation, Target
from turntap.agents.registry import AGENTS, find_agent
from turntap.errors import InputError

URL = "http://127.0.0.1:7"


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))

    return write


@pytest.fixture
def set_up(tmp_path):
    def set_up(*command, context=65536, key="placeholder", **variables):
        found = find_agent(command)
        invocation = Invocation(found.arguments, {"HOME": str(tmp_path / "home")} | variables, tmp_path)
        target = Target(url=URL, model="m", key=key, context_size=context, scratch=tmp_path / "scratch")
        return found.agent.set_up(invocation, target)

    return set_up


def only_file(setup):
    [text] = setup.files.values()
    return json.loads(text)


@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.program)
def test_a_key_is_never_an_argument_and_an_unknown_size_is_never_told(set_up, agent, tmp_path):
    known, unknown = (
        set_up(agent.program, "--", "--model", key="k3y-1", context=size) for size in (65536, None)
    )
    assert ("65536" in str(known), "k3y-1" in str(known), "k3y-1" in str(known.arguments)) == (
        True,
        True,
        False,
    )
    assert list(known.arguments[-2:]) == ["--", "--model"]
    assert {path.parent for path in known.files} <= {tmp_path / "scratch"}
    assert "context" not in str(unknown).replace(str(tmp_path), "").lower()


def test_claude_code_gets_settings_that_outrank_its_own_and_keeps_typed_ones(set_up, write):
    headers = "X-Api-Key: secret\nX-Turntap-Episode: 1"
    write(
        "home/.claude/settings.json",
        {"env": {"CLAUDE_CODE_USE_BEDROCK": 1, "ANTHROPIC_CUSTOM_HEADERS": headers}},
    )
    setup = set_up(
        "claude", "--settings", '{"permissions": {"deny": ["Bash"]}}', "-p", ANTHROPIC_API_KEY="secret"
    )
    settings = only_file(setup)
    assert setup.arguments == ["--settings", *map(str, setup.files), "-p"]
    assert settings["permissions"] == {"deny": ["Bash"]}
    expected = {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Turntap-Episode: 1",
        "CLAUDE_CODE_USE_BEDROCK": "0",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL": "m",
        "CLAUDE_CODE_SUBAGENT_MODEL": "m",
        "CLAUDE_CODE_MAX_OUTPUT_TOKENS": "16384",
    }
    assert expected.items() <= settings["env"].items()


def test_settings_that_cannot_be_merged_are_not_dropped(set_up):
    with pytest.raises(InputError, match="--settings"):
        set_up("claude", "--settings", "missing.json")
    with pytest.raises(InputError, match="OPENCODE_CONFIG_CONTENT"):
        set_up("opencode", OPENCODE_CONFIG_CONTENT="{broken")


@pytest.mark.parametrize(("own", "told"), [("20000", "20000"), ("64000", "16384"), ("lots", "16384")])
def test_the_users_output_limit_is_kept_if_it_fits(set_up, own, told):
    assert (
        set_up("claude", CLAUDE_CODE_MAX_OUTPUT_TOKENS=own).variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] == told
    )


def test_no_agent_is_made_to_compact_after_every_turn(set_up):
    claude = set_up("claude", context=32768).variables
    assert claude["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] == "32768"
    assert claude["CLAUDE_CODE_DISABLE_UNKNOWN_MODEL_WINDOW_ENFORCEMENT"] == "1"
    assert "ENFORCEMENT" not in str(set_up("claude"))
    assert (
        '"compaction": {"auto": false}'
        in set_up("opencode", context=8192).variables["OPENCODE_CONFIG_CONTENT"]
    )
    assert "contextWindow" not in str(set_up("cline", context=4096))
    entries = (
        only_file(set_up("qwen", context=size))["modelProviders"]["openai"][0]
        for size in (8192, 32768, 40960)
    )
    assert [entry["generationConfig"].get("contextWindowSize") for entry in entries] == [None, 32768, 33000]


def test_codex_gets_all_overrides_in_one_place_with_the_users_last(set_up, write):
    write(
        "home/.codex/config.toml",
        'model_provider="o"\n[model_providers.o]\nstream_idle_timeout_ms=9\nenv_key="K"',
    )
    setup = set_up("codex", "-c", 'sandbox_mode="read-only"', "exec", "hi")
    overrides = option_values(setup.arguments, "-c")
    assert (setup.arguments[:2], overrides[-1]) == (["exec", "hi"], 'sandbox_mode="read-only"')
    provider = tomllib.loads("\n".join(overrides))["model_providers"]["turntap"]
    assert (provider["base_url"], provider["stream_idle_timeout_ms"]) == (f"{URL}/v1", 9)
    assert setup.variables[provider["env_key"]] == "placeholder"


def test_opencode_keeps_the_users_settings_for_the_model_but_not_their_key(set_up, write):
    own = {"options": {"apiKey": "secret", "timeout": 9}, "models": {"m": {"temperature": True}}}
    write(
        "opencode.jsonc",
        "// mine\n" + json.dumps({"provider": {"o": own}, "agent": {"plan": {"model": "o/x"}}}),
    )
    write(".opencode/agents/review.md", "---\nmode: subagent\nmodel: o/x\n---\n")
    write(".opencode/agents/plain.md", "---\nmode: subagent\n---\nmodel: in the text\n")
    setup = set_up("opencode", "run", "-m", "o/m", OPENCODE_CONFIG_CONTENT='{"permission": "ask"}')
    config = json.loads(setup.variables["OPENCODE_CONFIG_CONTENT"])
    provider = config["provider"]["turntap"]
    assert setup.arguments == ["run", "--model", "turntap/m"]
    assert (config["permission"], provider["options"]["timeout"], "secret" in str(setup)) == ("ask", 9, False)
    assert provider["models"]["m"] == {"temperature": True, "limit": {"context": 65536, "output": 16384}}
    assert config["agent"] == {name: {"model": "turntap/m"} for name in ("plan", "review")}


def test_qwen_code_keeps_the_rules_in_its_system_settings(set_up, write, tmp_path):
    write(
        "etc/system.json",
        {"permissions": {"deny": ["Bash"]}, "security": {"auth": {"enforcedType": "openai"}}},
    )
    setup = set_up("qwen", QWEN_CODE_SYSTEM_SETTINGS_PATH="etc/system.json")
    assert only_file(setup)["permissions"] == {"deny": ["Bash"]}
    assert only_file(setup)["security"]["auth"] == {"enforcedType": "openai", "selectedType": "openai"}
    assert setup.variables["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] == str(tmp_path / "etc/system-defaults.json")


def test_aider_gets_a_prefix_and_keeps_its_own_variables(set_up, write):
    write("mine.env", "A=1")
    write(".aider.conf.yml", "set-env:\n  - OPENAI_BASE_URL=http://elsewhere\n  - B=2\nmodel: x\n")
    setup = set_up("aider", "--env-file", "mine.env")
    assert option_value(setup.arguments, "--model") == "openai/m"
    assert option_values(setup.arguments, "--set-env") == [f"OPENAI_BASE_URL={URL}/v1", "B=2"]
    assert next(iter(setup.files.values())).startswith("A=1\n")
    assert option_value(set_up("aider", "--model=ollama_chat/m").arguments, "--model") == "ollama_chat/m"


@pytest.mark.parametrize(
    "command",
    ["codex --oss", "qwen --auth-type gemini", "cline -P anthropic", "aider --openai-api-base http://x"],
)
def test_an_option_that_leads_past_the_proxy_is_kept_and_named(set_up, command):
    setup = set_up(*command.split())
    assert (len(setup.warnings), set_up(command.split()[0]).warnings) == (1, [])
    assert set(command.split()[1:]) <= set(setup.arguments)


def test_json_may_have_comments_and_trailing_commas_outside_its_strings():
    assert parse_settings('{/* a */ "u": "http://x/*,}", // b\n "l": [1,],}') == {
        "u": "http://x/*,}",
        "l": [1],
    }
    assert [parse_settings(text) for text in ("", "[]", '{"a', "[" * 100_000)] == [None] * 4


@pytest.mark.parametrize("file", ["home/.claude/settings.json", ".claude/settings.local.json"])
def test_settings_that_outrank_the_shell_are_named_but_not_shown(tmp_path, write, file):
    invocation = Invocation((), {"HOME": str(tmp_path / "home")}, tmp_path)
    for harmless in ("{broken", [], {"env": 1}, {"env": {"CLAUDE_CODE_USE_VERTEX": "0"}}):
        write(file, harmless)
        assert list(bypass_warnings(invocation)) == []
    write(file, {"env": {"ANTHROPIC_BASE_URL": "https://user:secret@example.com"}})
    [warning] = bypass_warnings(invocation)
    assert (file in warning, "secret" in warning) == (True, False)
