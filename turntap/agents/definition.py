"""The type of an agent's definition, and of what it is given and returns when it is set up."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

from turntap.stacks.definition import FixStep

PROVIDER = "turntap"
"""The name of the provider that turntap adds to an agent's settings."""

KEY_VARIABLE = "TURNTAP_API_KEY"
"""Carries the key to an agent that can be told a variable's name. Other users can read a command's arguments."""

MAX_OUTPUT = 32_000  # the agents' own default


@dataclass(frozen=True)
class Invocation:
    """An agent as the user started it."""

    arguments: Sequence[str]  # those after the program
    environment: Mapping[str, str]
    folder: Path

    @property
    def home(self) -> Path:
        return Path(self.environment.get("HOME") or Path.home())

    def path_from(self, variable: str, default: Path) -> Path:
        """Return the path that an environment variable names, or else the default."""
        return self.folder / (self.environment.get(variable) or default)


@dataclass(frozen=True, kw_only=True)
class OwnSettings:
    """What the user has told the agent already."""

    typed_model: str | None = None  # on its command line
    model: str | None = None  # in its variables or config files
    base_url: str | None = None
    key: str | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class Target:
    """What the agent is to use."""

    url: str  # the proxy's, without /v1
    model: str  # empty only for an agent that does not need one
    key: str | None = field(repr=False)  # None: an agent that has a login uses that
    context_size: int | None  # only as the server told it
    scratch: Path  # a private folder, which lasts as long as the run

    @property
    def openai_url(self) -> str:
        return f"{self.url}/v1"

    @property
    def required_key(self) -> str:
        """The key, or a placeholder for an agent that does not start without one."""
        return self.key or "none"

    def fit_context(self, own: object = None) -> int | None:
        """Return the context size to tell: the server's, or the user's own setting if that is smaller."""
        return min((size for size in (self.context_size, _as_size(own)) if size), default=None)

    def fit_output(self, own: object = None) -> int | None:
        """Return the output limit: the user's own if it leaves half the context, or else `default_output`."""
        limit = _as_size(own)
        if self.context_size is None or (limit and limit <= self.context_size // 2):
            return limit
        return default_output(self.context_size)


def default_output(context_size: int) -> int:
    return min(context_size // 4, MAX_OUTPUT)


def _as_size(value: object) -> int | None:
    text = str(value)
    return int(text) or None if text.isdecimal() and len(text) < 10 else None


@dataclass(frozen=True, kw_only=True)
class Setup:
    """How to start the agent."""

    arguments: Sequence[str]  # in place of the user's
    variables: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[Path, str] = field(default_factory=dict)  # their text, by a path in `Target.scratch`
    warnings: Sequence[str] = ()


class SettingFix(Enum):
    """A change to an agent's settings that removes some fault."""

    TELL_CONTEXT = auto()  # may use {context} and {output}
    MORE_OUTPUT = auto()  # likewise
    LONGER_TIMEOUT = auto()
    NO_IMAGES = auto()


def at_least(minimum: int) -> Callable[[int], int | None]:
    """Return an `Agent.compacting_context` that takes any size from `minimum` up."""
    return lambda size: size if size >= minimum else None


@dataclass(frozen=True, kw_only=True)
class Agent:
    """One coding agent."""

    title: str  # its name in a sentence
    program: str
    packages: tuple[str, ...]  # its other names, as given to npx or uvx
    user_agents: tuple[str, ...]  # how its User-Agent begins, in lower case
    prompt_openings: tuple[str, ...] = ()  # how its system prompt begins, where that header is only its SDK's
    model_setting: str  # where it takes its model's name from
    first_request: int  # tokens, with no rules or MCP servers, by Granite 4's tokenizer
    # Given the true context size, returns one with which the agent compacts its history in time, and not after
    # every turn. None: there is no such size.
    compacting_context: Callable[[int], int | None]
    output_margin: int = 0  # it lowers its output limit to keep this much of the context free
    needs_model: bool = True  # False: it can start without being told one
    other_commands: tuple[str, ...]  # subcommands that ask no model, and so are started as typed
    is_headless: Callable[[Sequence[str]], bool]  # given its arguments
    read_settings: Callable[[Invocation], OwnSettings]
    set_up: Callable[[Invocation, Target], Setup]
    # For when it is started as typed: names each setting that outranks the shell's base URL variables.
    bypass_warnings: Callable[[Invocation], Iterable[str]] = lambda invocation: ()
    fixes: Mapping[SettingFix, FixStep]  # their commands are format strings. {model} is a JSON string
