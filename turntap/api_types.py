"""The records that the Python API returns. Fields may be added; none is removed or changes its meaning."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Recording:
    """A running proxy, as `record` yields it."""

    url: str
    """The base URL for Anthropic and Ollama clients."""
    openai_url: str
    """The base URL for OpenAI clients, which ends in /v1."""
    run: str
    db: Path
    metrics_url: str | None = None
    """Where Prometheus can scrape it, if `metrics_port` was given."""

    def environment(self) -> dict[str, str]:
        """Return this process's environment with the variables that `turntap run` sets, for a subprocess."""
        from turntap.proxy.base_urls import command_environment

        return command_environment(self.url, os.environ)


@dataclass(frozen=True, kw_only=True)
class FixtureRecording:
    """What the pytest fixture `turntap_recording` gives a test."""

    url: str
    """The base URL for Anthropic and Ollama clients."""
    openai_url: str
    """The base URL for OpenAI clients, which ends in /v1."""
    file: Path
    playing: bool
    """Whether the replies come from `file`, and not from a server."""


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One thing that makes a call invalid."""

    path: str
    """To the argument, such as edits[1].line. Empty for the call as a whole."""
    expected: str
    got: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Call:
    """One tool call that the model made."""

    name: str
    arguments: dict[str, Any] | None
    """None where they are not a JSON object."""
    errors: tuple[str, ...]
    repairs: tuple[str, ...]
    problems: tuple[Problem, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """What became of one request, and whose fault a failure is."""

    outcome: str
    cause: str | None
    blame: str | None
    calls: tuple[Call, ...]
    valid: bool | None
    findings: tuple[str, ...]
    evidence: str
    guess: bool


@dataclass(frozen=True, kw_only=True)
class Turn(Verdict):
    """A recorded turn, with its verdict."""

    id: str
    run: str
    arm: str
    episode: str
    model: str
    stack: str
    stack_version: str | None
    channel: str
    attempts: int
    attempt_outcomes: tuple[str, ...]
    source_turn: str | None
    counted: bool
    """Whether it counts toward the model's rates."""
    started: float
    """In Unix seconds."""
    latency: float
    """In seconds, of the attempt that decided the outcome."""
    prompt_tokens: int | None
    output_tokens: int | None
    purpose: str
    """`main`, or the kind of side call: `title`, `subagent`, `compaction` or `other`."""
    parent_episode: str | None
    """The episode that a side call serves, where that is known."""
    cached_tokens: int | None = None
    """Those of `prompt_tokens` that came from the server's cache. None where the server does not say."""
    prefill_seconds: float | None = None
    """The time that the server says it spent on the prompt."""
    decode_seconds: float | None = None
    """The time that the server says it spent on the output."""
    live_repairs: tuple[str, ...] = ()
    """What `repair` changed on the way. The verdict still says what the stack returned."""
    episode_label: str | None = None
    """The label that the harness gave its episode, a case's id, or a study's `TASK#REPEAT`."""
    play: str | None = None
    """The id of its play, in a study."""


@dataclass(frozen=True, kw_only=True)
class Group:
    """A row of a report. A rate is a mean over episodes, and None where no turn counts toward it."""

    name: str
    run: str | None
    arm: str | None
    model: str | None
    stack: str | None
    stack_version: str | None
    channel: str | None
    episode: str | None
    """Set when grouping by episode."""
    tool: str | None
    """Set when grouping by tool, except for the turns with no call."""
    episodes: int
    turns: int
    outcomes: dict[str, int]
    causes: dict[str, int]
    findings: dict[str, int]
    fidelity: float | None
    fidelity_ci_low: float | None
    fidelity_ci_high: float | None
    fidelity_pooled: float | None
    fidelity_worst_case: float | None
    call_validity: float | None
    call_validity_ci_low: float | None
    call_validity_ci_high: float | None
    call_validity_pooled: float | None
    call_validity_worst_case: float | None
    healthy: float | None
    healthy_ci_low: float | None
    healthy_ci_high: float | None
    healthy_pooled: float | None
    healthy_worst_case: float | None
    episode_label: str | None = None
    """Set when grouping by episode, if that has one."""
    task: str | None = None
    """Its short name. Set when grouping a study by task."""
    task_success: float | None = None
    """The share of a study's plays that succeeded, as a mean over tasks. Outside a study, the rest are None too."""
    task_success_ci_low: float | None = None
    task_success_ci_high: float | None = None
    task_success_pooled: float | None = None
    endings: dict[str, int] | None = None
    """How many plays ended in each way."""
    failed_plays: dict[str, int] | None = None
    """The failed plays, by fault: `stack`, `other`, `model`, `turn_cap`, `timed_out`, `no_request`, `none_seen`."""
    day: str | None = None
    """A local date, such as 2026-03-14. Set when grouping by day."""
    agent: str | None = None
    """A coding agent, or else an SDK or a program. Set when grouping by agent, unless nothing names it."""
