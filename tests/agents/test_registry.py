"""Finding an agent in a command or a request, and telling its headless runs from its interface."""

import shlex

import pytest

from turntap.agents.registry import find_agent, find_agent_in_shell, find_sender


@pytest.mark.parametrize(
    ("launcher", "program"),
    [
        ("/opt/bin/opencode", "opencode"),
        ("npx -y opencode-ai@latest", "opencode"),
        ("npx @anthropic-ai/claude-code@2.1.358", "claude"),
        ("npx --package @openai/codex codex", "codex"),
        ("pnpm dlx @qwen-code/qwen-code", "qwen"),
        ("node /lib/node_modules/@qwen-code/qwen-code/cli-entry.js", "qwen"),
        ("env EDITOR=/bin/claude timeout 5m bunx cline", "cline"),
        ("uvx --from aider-chat==0.86.2 aider", "aider"),
        ("python3.12 -m aider", "aider"),
    ],
)
def test_an_agent_is_found_behind_its_launcher(launcher, program):
    found = find_agent([*launcher.split(), "-p", "claude"])
    assert (found.agent.program, found.launcher, found.arguments) == (
        program,
        launcher.split(),
        ["-p", "claude"],
    )


@pytest.mark.parametrize(
    "command",
    ["python agent.py claude", "python claude_agent.py", "echo codex", "npx eslint cline", "sh -c claude"],
)
def test_a_command_that_only_mentions_an_agent_is_none(command):
    assert find_agent(command.split()) is None


def test_an_agent_in_a_shell_command_is_noticed():
    assert find_agent_in_shell(["bash", "-lc", "cd x && exec claude -p hi"]).arguments == ["-p", "hi"]
    assert find_agent_in_shell(["sh", "-c", "python agent.py claude"]) is None


HEADLESS = [
    "opencode run hi",
    "claude -p hi",
    "codex exec hi",
    "qwen -p hi",
    "qwen hi",
    "cline 'do it'",
    "aider -m hi",
]
INTERACTIVE = [
    "opencode . --prompt 'run it'",
    "claude 'do it'",
    "codex -m x 'exec it'",
    "qwen -m x",
    "qwen -i 'do it'",
    "cline -c 'my folder'",
    "cline -i 'do it'",
    "aider --model x calc.py",
]


@pytest.mark.parametrize("command", HEADLESS + INTERACTIVE)
def test_the_arguments_say_whether_an_interface_opens(command):
    found = find_agent(shlex.split(command))
    assert found.agent.is_headless(found.arguments) == (command in HEADLESS)


def test_a_request_names_its_agent_by_header_or_else_by_prompt():
    assert find_sender("QwenCode/0.24.4 (linux; x64)", "You are Cline").program == "qwen"
    assert find_sender("ai-sdk-openai-compatible/3.0.67", "You are Cline, a careful agent").program == "cline"
    assert find_sender("OpenAI/Python 2.20.0", "You are a helpful assistant.") is None
