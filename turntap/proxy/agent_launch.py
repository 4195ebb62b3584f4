"""Prepares the command of `turntap run`: for a known agent, chooses its model and key, and learns the context size."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from turntap.agents.arguments import has_option
from turntap.agents.definition import Agent, Invocation, OwnSettings, Setup, Target
from turntap.agents.registry import AgentCommand, find_agent, find_agent_in_shell, find_mentioned
from turntap.classify.catalogue import Blame, Cause
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.errors import InputError
from turntap.http.address import is_loopback
from turntap.http.headers import Headers
from turntap.stacks.fixes import FixContext, fix_text, server_fixes
from turntap.stacks.served_models import ServedModels, identify_loaded, list_models
from turntap.stacks.upstream import Upstream, parse_url
from turntap.text import one_line

PLACEHOLDER_KEY = "turntap"
_MAX_MODELS_SHOWN = 20
_ROOM_TO_WORK = 1.25  # for a reply and a tool's result
# Flags of `turntap run` that no known agent has.
_OWN_FLAGS = ("--repair", "--accept-quoted-calls", "--upstream", "--api-key-env", "--no-identify")
_NOT_ASKED = ServedModels([], StackInfo(), refused_key=False)


@dataclass(frozen=True, kw_only=True)
class Launch:
    """A command, and what is settled about it before the proxy listens."""

    command: Sequence[str]
    invocation: Invocation
    found: AgentCommand | None = None  # None: the command is started as typed
    model: str = ""
    key: str | None = field(default=None, repr=False)
    context_size: int | None = None
    is_interactive: bool = False  # it is an agent that would open its interface on a terminal
    warnings: Sequence[str] = ()  # each may have several lines
    connect_problem: str = ""  # why the server could not be reached

    def set_up(self, url: str, scratch: Path) -> Setup:
        """Return the set-up for the proxy at `url`. Its `arguments` are the whole command."""
        variables = {"TURNTAP_MODEL": self.model} if self.model else {}
        if self.found is None:
            return Setup(arguments=self.command, variables=variables)
        target = Target(
            url=url, model=self.model, key=self.key, context_size=self.context_size, scratch=scratch
        )
        setup = self.found.agent.set_up(self.invocation, target)
        launcher = list(self.found.launcher)
        # Without `--`, npm takes our options as its own.
        if launcher[0].rpartition("/")[2] == "npm" and "--" not in launcher:
            launcher.insert(-1, "--")
        return Setup(
            arguments=[*launcher, *setup.arguments],
            variables=variables | dict(setup.variables),
            files=setup.files,
            warnings=setup.warnings,
        )


async def plan_launch(
    command: Sequence[str],
    environment: Mapping[str, str],
    upstream: Upstream,
    *,
    identify: bool,
    tell: Callable[[str], None],
    folder: Path | None = None,
) -> Launch:
    """Return how to start a command, here or in `folder`. Only for a known agent is the server asked anything."""
    found, folder = find_agent(command), folder or Path.cwd()
    if found is None or not _asks_model(found):
        return _plan_as_typed(command, Invocation((), environment, folder), upstream)
    _check_no_own_flag(found)
    assignments = dict(word.split("=", 1) for word in found.launcher if re.match(r"\w+=[^=]", word))
    agent, invocation = found.agent, Invocation(found.arguments, {**environment, **assignments}, folder)
    own = agent.read_settings(invocation)
    named_key = upstream.api_key_headers()
    served = await list_models(upstream, named_key) if identify else _NOT_ASKED
    key = named_key[0][1].removeprefix("Bearer ") if named_key else choose_key(own, upstream, served)
    credentials: Headers = [("Authorization", f"Bearer {key}")] if key and key.isprintable() else []
    if served.refused_key and not named_key and credentials:
        served = await list_models(upstream, credentials)
    warnings: list[str] = []
    if served.refused_key:
        warnings.append(f"{upstream.name} wants a key. Export it, and name its variable with --api-key-env.")
    model = own.typed_model or upstream.model or choose_model(own.model, served.names)
    if not model:
        problem = f"Name one with --model. {_describe_models(served.names, upstream)}"
        if agent.needs_model and served.connect_problem:
            raise InputError(served.connect_problem)
        if agent.needs_model:
            raise InputError(" ".join([*warnings, f"{agent.title} needs a model.", problem]))
        if served.names:
            warnings.append(f"{agent.title} will ask for its default model. {problem}")
    stack = await identify_loaded(upstream, credentials, model, tell) if identify and model else served.stack
    if model and served.names and not is_listed(model, served.names) and stack.context_size is None:
        warnings.append(f"{upstream.name} does not list {model}. {_describe_models(served.names, upstream)}")
    warnings += small_context_warnings(agent, model, stack)
    return Launch(
        command=command,
        invocation=invocation,
        found=found,
        model=model,
        key=key,
        context_size=stack.context_size,
        is_interactive=not agent.is_headless(found.arguments),
        warnings=warnings,
        connect_problem=served.connect_problem,
    )


def _check_no_own_flag(found: AgentCommand) -> None:
    for flag in _OWN_FLAGS:
        if has_option(found.arguments, flag):
            raise InputError(
                f"{flag} is a flag of turntap, but here it would go to {found.agent.title}. "
                f"Move it before `-- {found.launcher[0]}`."
            )


def _asks_model(found: AgentCommand) -> bool:
    is_other_command = any(word in found.agent.other_commands for word in found.arguments[:1])
    return not (is_other_command or has_option(found.arguments, "-h", "--help", "--version"))


def _plan_as_typed(command: Sequence[str], invocation: Invocation, upstream: Upstream) -> Launch:
    found = find_agent_in_shell(command)
    warnings = [warning for agent in find_mentioned(command) for warning in agent.bypass_warnings(invocation)]
    if found and upstream.model and "TURNTAP_MODEL" not in " ".join(command):
        warnings.append(
            f"turntap cannot set {found.agent.title} up inside a shell's command. "
            f"Put `{found.agent.program}` straight after `--`, or pass it $TURNTAP_MODEL."
        )
    return Launch(
        command=command,
        invocation=invocation,
        model=upstream.model or "",
        is_interactive=found is not None and not found.agent.is_headless(found.arguments),
        warnings=warnings,
    )


def choose_key(own: OwnSettings, upstream: Upstream, served: ServedModels) -> str | None:
    """Return a placeholder, unless the upstream may need the agent's own key. None leaves it its login."""
    if own.key and own.base_url and _is_same_server(own.base_url, upstream):
        return own.key
    if upstream.tls and (served.refused_key or served.stack.name == UNKNOWN_STACK):
        return own.key  # a hosted API may list its models to anyone
    return (own.key if served.refused_key else None) or PLACEHOLDER_KEY


def _is_same_server(url: str, upstream: Upstream) -> bool:
    try:
        other = parse_url(url)
    except ValueError:
        return False
    is_same_host = other.host == upstream.host or (is_loopback(other.host) and is_loopback(upstream.host))
    return is_same_host and other.port == upstream.port


def choose_model(configured: str | None, served: Sequence[str]) -> str:
    """Return the agent's own model unless the server lacks it, or else the server's only one, or else nothing."""
    if configured and (not served or is_listed(configured, served)):
        return configured
    return served[0] if len(served) == 1 else ""


def is_listed(model: str, served: Sequence[str]) -> bool:
    return model in served or f"{model}:latest" in served


def _describe_models(names: Sequence[str], upstream: Upstream) -> str:
    if not names:
        return f"{upstream.url} lists no models."
    listed = ", ".join(one_line(name, 120) for name in names[:_MAX_MODELS_SHOWN])
    more = len(names) - _MAX_MODELS_SHOWN
    return f"The server has: {listed}{f', and {more} more' if more > 0 else ''}."


def small_context_warnings(agent: Agent, model: str, stack: StackInfo) -> list[str]:
    """Return a warning with its fix, if the agent's first request leaves little or none of the context."""
    if stack.context_size is None or stack.context_size >= agent.first_request * _ROOM_TO_WORK:
        return []
    context = FixContext(
        cause=Cause.CONTEXT_OVERFLOW, blame=Blame.STACK, stack=stack, model=model, tokens=agent.first_request
    )
    problem = (
        f"CONTEXT TOO SMALL: {model} has a context of {stack.context_size:,} tokens, and {agent.title}'s first "
        f"request takes about {agent.first_request:,}. The server will cut or refuse what does not fit."
    )
    return [f"{problem}\n{fix_text(server_fixes(context))}"]
