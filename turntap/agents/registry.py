"""Lists all agents, and finds one in a command or from its request."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from turntap.agents.aider import AIDER
from turntap.agents.claude_code import CLAUDE_CODE
from turntap.agents.cline import CLINE
from turntap.agents.codex import CODEX
from turntap.agents.definition import Agent
from turntap.agents.opencode import OPENCODE
from turntap.agents.qwen_code import QWEN_CODE

AGENTS = (OPENCODE, CLAUDE_CODE, CODEX, QWEN_CODE, CLINE, AIDER)

# Programs that start the one that they are given, with the words that may come between.
_LAUNCHER = re.compile(
    r"npx|npm|pnpm|pnpx|yarn|bunx?|node|uvx?|pipx|python[\d.]*|env|nice|nohup|time|timeout"
)
_LAUNCHER_WORD = re.compile(r"-.*|exec|x|dlx|tool|run|\w+=.*|[\d.]+[smh]?", re.DOTALL)
_OPTIONS_WITH_VALUE = ("--package", "-p", "--from", "--spec", "--with", "--python", "--prefix", "-u")
_VERSION = re.compile(r"(?<=[^/])(?:@|==)[^/]*\Z")
_ENTRY_FILE = re.compile(r"node_modules/((?:@[^/]+/)?[^/]+)/(?:bin/)?cli[\w-]*\.js\Z")

_SDK = re.compile(r"(?:Async)?(?:Azure)?(OpenAI|Anthropic)/([A-Za-z]{1,12}) ")
_PRODUCT = re.compile(r"\s*([\w@.+-]{1,60})")
_CLIENT_NAMES = {"Mozilla": "browser"}


class AgentCommand(NamedTuple):
    """A command that starts a known agent."""

    agent: Agent
    launcher: Sequence[str]  # up to and including the agent's own name
    arguments: Sequence[str]


def find_agent(command: Sequence[str]) -> AgentCommand | None:
    """Return the agent that a command starts: by name, by path, or through a launcher such as npx."""
    for index, word in enumerate(command):
        if index and command[index - 1] in _OPTIONS_WITH_VALUE:
            continue
        if agent := _agent_named(word):
            return AgentCommand(agent, command[: index + 1], command[index + 1 :])
        if not (_LAUNCHER.fullmatch(word.rpartition("/")[2]) or (index and _LAUNCHER_WORD.fullmatch(word))):
            break
    return None


def find_agent_in_shell(command: Sequence[str]) -> AgentCommand | None:
    """Return the first agent that the script of `sh -c` names. Its words are split roughly, and not for running."""
    if not (command[0].endswith("sh") and any(re.fullmatch(r"-\w*c", word) for word in command)):
        return None
    scripts = (part for argument in command[1:] for part in re.split(r"[;&|()\n]", argument))
    found = (find_agent(re.sub(r"\A\s*exec ", "", script).split()) for script in scripts)
    return next((each for each in found if each), None)


def find_mentioned(command: Sequence[str]) -> list[Agent]:
    """Return the agents that any word of a command names, as when a launcher that we do not know starts one."""
    named = [_agent_named(word) for argument in command for word in argument.split()]
    return [agent for agent in AGENTS if agent in named]


def find_sender(user_agent: str, system_prompt: str) -> Agent | None:
    """Return the agent that sent a request."""
    by_header = (agent for agent in AGENTS if user_agent.lower().startswith(agent.user_agents))
    by_prompt = (agent for agent in AGENTS if system_prompt.startswith(agent.prompt_openings))
    return next(by_header, None) or next(by_prompt, None)


def name_client(user_agent: str) -> str | None:
    """Name the SDK or the program in a User-Agent, without its version. Return None if it names none."""
    if sdk := _SDK.match(user_agent):
        return f"{sdk[1]} {sdk[2]} SDK"
    product = _PRODUCT.match(user_agent)
    return product and _CLIENT_NAMES.get(product[1], product[1])


def _agent_named(word: str) -> Agent | None:
    if re.match(r"\w+=[^=]", word):  # a variable for `env`, whose value may be an agent's path
        return None
    entry_file = _ENTRY_FILE.search(word)
    name = entry_file[1] if entry_file else _VERSION.sub("", word)
    names = {name, name.rpartition("/")[2]}
    return next((agent for agent in AGENTS if names & {agent.program, *agent.packages}), None)
