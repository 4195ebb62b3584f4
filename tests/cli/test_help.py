"""Help starts quickly, and shells can complete commands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.commands import COMMANDS
from turntap.stacks.registry import STACKS

HEAVY = {
    "numpy",
    "pydantic",
    "jinja2",
    "jsonschema_rs",
    "matplotlib",
    "zstandard",
    "uvloop",
    "httptools",
    "sqlite3",
    "aiohttp",
    "sqlite_utils",
}
EVERY_HELP = """
import sys
from turntap.cli.app import app
for words in [[], *([command] for command in sys.argv[1:])]:
    app([*words, "--help"], prog_name="turntap", standalone_mode=False)
print(*sys.modules, file=sys.stderr)
"""
COMPLETIONS = [
    ("turntap rep", ["report", "replay"]),
    ("turntap report --fo", ["--format"]),
    ("turntap report --format p", ["png", "pdf"]),
    (
        "turntap report nightly --by ",
        ["model", "stack", "channel", "episode", "tool", "task", "day", "agent"],
    ),
]


def run(*command, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path} | variables
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True)


def test_no_help_imports_a_heavy_library():
    done = run(sys.executable, "-c", EVERY_HELP, *COMMANDS)
    assert done.stdout.count("Usage: turntap") == len(COMMANDS) + 1
    assert HEAVY.intersection(done.stderr.split()) == set()


def test_the_list_of_commands_does_not_load_the_stacks():
    done = run(sys.executable, "-c", EVERY_HELP)
    assert "turntap.cli.app" in done.stderr.split()
    assert "turntap.stacks.definition" not in done.stderr.split()


def test_the_help_of_upstream_names_the_stacks():
    text = " ".join(run(sys.executable, "-m", "turntap", "serve", "--help").stdout.split())
    assert f"({', '.join(STACKS)})" in text
    assert "[default: ollama]" in text


@pytest.mark.parametrize(("line", "offered"), COMPLETIONS)
def test_bash_completes_with_the_script_that_is_installed(line, offered):
    press_tab = """
        eval "$(_TURNTAP_COMPLETE=source_bash turntap)"
        COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
        read -ra registered < <(complete -p turntap)
        "${registered[${#registered[@]} - 2]}" turntap
        echo "${COMPREPLY[@]}"
    """
    assert run("bash", "-c", press_tab, "bash", *line.split(" ")).stdout.split() == offered


@pytest.mark.parametrize(("line", "offered"), COMPLETIONS)
def test_zsh_completes_in_its_own_protocol(line, offered):
    answer = run("turntap", _TURNTAP_COMPLETE="complete_zsh", _TYPER_COMPLETE_ARGS=line).stdout
    assert answer.startswith("_arguments ")
    assert re.findall(r'(?m)(?:\(\(|^)"([^"]+)"', answer) == offered
