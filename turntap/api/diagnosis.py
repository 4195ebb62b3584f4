"""`diagnose`: why turns fail, whose fault it is, and whether a fix works."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from turntap.api.arguments import (
    File,
    Time,
    as_list,
    check_choice,
    check_count,
    check_timeout,
    config_path,
    database_path,
    optional_path,
    read_scope,
    select_runs,
    warn,
)
from turntap.api.comparison import RateDifference, public_difference
from turntap.api.records import public_record
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.diagnosis.build import Diagnoses
    from turntap.analysis.diagnosis.channel_choice import ChannelResult
    from turntap.analysis.diagnosis.verification import Verification


@dataclass(frozen=True, kw_only=True)
class CauseDiagnosis:
    """One cause, the turns that it explains, and its fix."""

    cause: str
    reason: str
    blame: str
    turns: int
    headline: str
    evidence: str
    guess: bool
    fix: str
    examples: tuple[str, ...]
    """The ids of some of its turns."""
    origin: str | None
    """The turn whose broken call made the later ones fail."""
    where: str | None
    symptoms: dict[str, int]
    """What it leads to, and in how many turns."""
    repaired: bool
    """Whether `repair` kept it from the harness."""
    notes: tuple[str, ...]
    runs: tuple[str, ...]
    upstream: str
    model: str
    stack: str
    stack_version: str | None
    dialect: str | None


@dataclass(frozen=True, kw_only=True)
class TaskFailures:
    """The plays of one arm of a study whose task failed."""

    run: str
    arm: str
    plays: int
    failed: int
    evidence: dict[str, int]
    """The failed plays, by what their turns show. None of that proves why a task failed."""
    examples: tuple[str, ...]
    """Episode labels."""


@dataclass(frozen=True, kw_only=True)
class ServerPeriod:
    """One side of a `ServerChange`: the server, and `healthy` over the episodes that were compared."""

    stack: str
    stack_version: str | None
    template_hash: str | None
    healthy: float
    healthy_ci_low: float
    healthy_ci_high: float
    episodes: int
    turns: int
    turn: str
    """The id of the turn that is nearest to the change."""
    started: float
    """When that turn began, in Unix seconds."""


@dataclass(frozen=True, kw_only=True)
class ServerChange:
    """A change of a server's version or template within a run, with which `healthy` fell."""

    headline: str
    evidence: str
    changed: tuple[str, ...]
    """`version`, `template` or both."""
    run: str
    arm: str
    upstream: str
    model: str
    before: ServerPeriod
    after: ServerPeriod
    change: float
    """In `healthy`, so below zero."""
    ci_low: float
    ci_high: float
    causes: dict[str, dict[str, float]]
    """The reasons that rose, each with its share of turns `before` and `after`."""
    changed_again: float | None
    """When the first turn after a later change began."""
    fix: str


@dataclass(frozen=True, kw_only=True)
class ChannelTrial:
    """How the resent turns fared on one channel."""

    channel: str
    failing: int
    good: int
    """Those of the `failing` turns that now have a good reply."""
    passing: int
    still_passing: int
    unchecked: int
    faults: dict[str, int]
    change: RateDifference | None
    """For the whole run, against the control."""


@dataclass(frozen=True, kw_only=True)
class VerifyResult:
    """What resending turns through other channels showed."""

    run: str
    requests: int
    conclusion: str
    winner: str | None
    """The best channel whose gain is proven."""
    command: str | None
    """The command that serves through `winner`."""
    candidate: str | None
    """A channel that seems to gain, where none is proven to."""
    next_budget: int | None
    control: ChannelTrial
    channels: tuple[ChannelTrial, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class DiagnoseResult:
    """What `diagnose` returns."""

    nothing_wrong: bool
    """True only if there are turns, all were checked, none has a fault, and no task failed."""
    diagnoses: tuple[CauseDiagnosis, ...]
    """First the one that explains most failed turns."""
    turns: int
    missing: int
    """Exchanges that were lost, have no verdict, or failed in the window for a turn that began before it."""
    tasks: tuple[TaskFailures, ...]
    notes: tuple[str, ...]
    verification: VerifyResult | None
    """None without `verify`, or where no turn that offered tools failed."""
    server_changes: tuple[ServerChange, ...] = ()
    """The newest first."""


def diagnose(
    *runs: str,
    since: Time | None = None,
    until: Time | None = None,
    episode: str | Sequence[str] = (),
    last: bool = False,
    verify: bool = False,
    to: str | None = None,
    model: str | None = None,
    channel: str | Sequence[str] = (),
    budget: int | None = None,
    sample: int | None = None,
    timeout: float | None = None,
    template: File | None = None,
    api_key_env: str | None = None,
    identify: bool = True,
    config: File | None = None,
    db: File | None = None,
) -> DiagnoseResult:
    """Explain why the turns of each RUN or RUN:ARM fail. Only with `verify` is anything sent to a server.

    Each argument means the same as the flag of `turntap diagnose`.
    """
    from turntap.analysis.diagnosis.build import diagnose_runs
    from turntap.index.open_store import open_store

    scope = read_scope(since, until, episode, last)
    flags = {
        "to": to,
        "model": model,
        "timeout": timeout,
        "template": optional_path(template),
        "api_key_env": api_key_env,
    }
    others = {
        "channel": channel or None,
        "budget": budget,
        "sample": sample,
        "identify": None if identify else False,
    }
    if not verify:
        if given := next((name for name, value in (flags | others).items() if value is not None), None):
            raise InputError(f"{given} applies only to resent turns. Add verify=True.")
        with open_store(database_path(db), warn) as store:
            return _public_result(diagnose_runs(store, select_runs(store, *runs, scope=scope)), None)

    from turntap.channels.registry import CHANNELS
    from turntap.proxy.loop_thread import run_in_own_loop
    from turntap.workflows.verify_steps import VerifySteps

    check_timeout(timeout)
    check_count("budget", budget, 1)
    check_count("sample", sample, 1)
    for name in as_list("channel", channel):
        check_choice("channel", name, CHANNELS)

    async def send() -> DiagnoseResult:
        with open_store(database_path(db), warn) as store:
            selections = select_runs(store, *runs, scope=scope)
            steps = VerifySteps(store, selections, flags, config_path(config), identify=identify)
            found = diagnose_runs(store, selections)
            if identify and await steps.check_prompts(found):
                found = diagnose_runs(store, selections)
            plan = steps.plan(as_list("channel", channel), budget, sample)
            return _public_result(found, await steps.send(plan) if plan else None)

    return run_in_own_loop(send())


def _public_result(found: "Diagnoses", verification: "Verification | None") -> DiagnoseResult:
    return DiagnoseResult(
        nothing_wrong=bool(found.turns) and not (found.diagnoses or found.missing or found.tasks),
        diagnoses=tuple(public_record(CauseDiagnosis, each.record()) for each in found.diagnoses),
        turns=found.turns,
        missing=found.missing,
        tasks=tuple(public_record(TaskFailures, each.record()) for each in found.tasks),
        notes=tuple(found.notes),
        verification=_public_verification(verification) if verification else None,
        server_changes=tuple(_public_change(each.record()) for each in found.server_changes),
    )


def _public_change(record: dict[str, Any]) -> ServerChange:
    periods = {side: public_record(ServerPeriod, record[side]) for side in ("before", "after")}
    return public_record(ServerChange, record | periods)


def _public_verification(found: "Verification") -> VerifyResult:
    trials: dict[str, Any] = {
        "control": _public_trial(found.control),
        "channels": list(map(_public_trial, found.channels)),
    }
    return public_record(VerifyResult, found.record() | trials)


def _public_trial(found: "ChannelResult") -> ChannelTrial:
    return public_record(
        ChannelTrial, found.record() | {"change": public_difference(found.change, explain=False)}
    )
