"""`judge`, `turns` and `report`: the verdict on one exchange, on recorded turns, and their rates."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any

from turntap.analysis import GroupBy
from turntap.analysis.interval_choice import using_interval
from turntap.api.arguments import (
    File,
    Time,
    as_list,
    check_strings,
    database_path,
    read_scope,
    select_runs,
    warn,
)
from turntap.api_types import Call, Group, Problem, Turn, Verdict
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.report.group import ReportGroup
    from turntap.classify.classified_turn import ClassifiedTurn
    from turntap.classify.verdict import AttemptVerdict

Body = bytes | str | Mapping[str, Any]

_RATE_PARTS = ("ci_low", "ci_high", "pooled", "worst_case")


def judge(request: Body, reply: Body, *, status: int = 200, path: str = "/v1/chat/completions") -> Verdict:
    """Classify one request and its reply, which may be the text of a whole stream. `path` names the API."""
    from turntap.classify.turn.classifier import classify_exchange
    from turntap.stacks.registry import STACK_RULES
    from turntap.wire.apis import PATHS, detect_api
    from turntap.wire.exchange import Exchange

    if detect_api("POST", path) is None:
        raise InputError(f"{path} is not a model's API. Give one of {', '.join(PATHS.values())}.")
    exchange = Exchange(path=path, request_body=_encode(request), status=status, response_body=_encode(reply))
    classified = classify_exchange(exchange, STACK_RULES)
    if classified is None:
        raise InputError("The request asks the model nothing. Give one with messages or a prompt.")
    return Verdict(**_verdict_fields(classified.verdict))


def turns(
    *runs: str,
    since: Time | None = None,
    until: Time | None = None,
    episode: str | Sequence[str] = (),
    last: bool = False,
    model: str | Sequence[str] = (),
    search: str | None = None,
    db: File | None = None,
) -> Iterator[Turn]:
    """Yield the turns of each RUN or RUN:ARM, or of all runs, in the order in which they began.

    Each argument means the same as the flag of `turntap turns`.
    """
    from turntap.analysis.turn_search import search_turns
    from turntap.analysis.warnings import unclassified_warning
    from turntap.classify.classified_turn import TurnFilter
    from turntap.index.open_store import open_store
    from turntap.store.runs import shared_subset

    check_strings(search=search)
    scope = read_scope(since, until, episode, last).without_side_calls()
    wanted = TurnFilter(models=tuple(as_list("model", model)))
    with open_store(database_path(db), warn) as store:
        selections = select_runs(store, *runs, scope=scope)
        if (subset := shared_subset(selections)) and (subset.unknown or not subset.turns):
            warn(subset.describe())
        for run in store.runs_with_unclassified(selections):
            warn(unclassified_warning(run).message)
        yield from map(_public_turn, search_turns(store, selections, wanted, search))


def report(
    *runs: str,
    since: Time | None = None,
    until: Time | None = None,
    episode: str | Sequence[str] = (),
    last: bool = False,
    by: str | Sequence[str] = (),
    interval: str | None = None,
    db: File | None = None,
) -> list[Group]:
    """Return outcomes and rates for each run and arm, or `by` model, stack, channel, episode, tool, task, day or agent.

    `interval` is the method of the 95% intervals: `gaffke`, the default, or `bootstrap`.
    """
    from turntap.analysis.report.build import report_runs
    from turntap.index.open_store import open_store

    try:
        grouping = [GroupBy(each) for each in ([by] if isinstance(by, str) else by)]
    except ValueError:
        raise InputError(f"A report cannot be grouped by {by}. Choose among {', '.join(GroupBy)}.") from None
    scope = read_scope(since, until, episode, last)
    with using_interval(interval), open_store(database_path(db), warn) as store:
        result = report_runs(store, select_runs(store, *runs, scope=scope), grouping)
    if result.subset and not result.groups:
        warn(result.subset.describe())
    for warning in result.warnings:
        warn(warning.message)
    return list(map(_public_group, result.groups))


def _encode(body: Body) -> bytes:
    if isinstance(body, bytes | str):
        return body if isinstance(body, bytes) else body.encode(errors="replace")
    try:
        return json.dumps(dict(body)).encode()
    except (TypeError, ValueError):
        raise InputError(
            f"This {type(body).__name__} is not JSON. Give bytes, text or a dict, such as an SDK's model_dump()."
        ) from None


def _verdict_fields(found: "AttemptVerdict | ClassifiedTurn") -> dict[str, Any]:
    return {
        "outcome": str(found.outcome),
        "cause": found.cause and str(found.cause),
        "blame": found.blame and str(found.blame),
        "calls": tuple(
            Call(
                name=c.name,
                arguments=c.arguments,
                errors=_strings(c.errors),
                repairs=_strings(c.repairs),
                problems=tuple(Problem(**problem.record()) for problem in c.problems),
            )
            for c in found.calls
        ),
        "valid": found.valid,
        "findings": _strings([finding.code for finding in found.findings]),
        "evidence": found.evidence,
        "guess": found.guess or any(finding.guess for finding in found.findings),
    }


def _strings(codes: Sequence[str]) -> tuple[str, ...]:
    """Return the codes as plain strings, so that our enums stay internal."""
    return tuple(map(str, codes))


def _public_turn(found: "ClassifiedTurn") -> Turn:
    known = found.record() | _verdict_fields(found)
    known["attempt_outcomes"] = _strings(found.attempt_outcomes)
    known["live_repairs"] = _strings(found.live_repairs)
    return Turn(**{field.name: known[field.name] for field in fields(Turn)})


def _public_group(found: "ReportGroup") -> Group:
    known = found.record()
    for name in ("healthy", "fidelity", "call_validity", "task_success"):
        rate = known[name]
        known[name] = rate and rate["episode_mean"]
        known |= {f"{name}_{part}": rate and rate[part] for part in _RATE_PARTS}
    return Group(**{field.name: known[field.name] for field in fields(Group)})
