"""The public Python API: record, judge, turns and report. Each function imports only what it needs."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turntap.analysis import GroupBy
from turntap.api_types import Call, Group, Problem, Recording, Turn, Verdict
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.report.group import ReportGroup
    from turntap.classify.classified_turn import ClassifiedTurn
    from turntap.classify.verdict import AttemptVerdict

Body = bytes | str | Mapping[str, Any]
File = str | os.PathLike[str]

_RATE_PARTS = ("ci_low", "ci_high", "pooled", "worst_case")
_warn = logging.getLogger("turntap").warning


@contextmanager
def record(
    upstream: str | None = None,
    *,
    run: str | None = None,
    db: File | None = None,
    tools: File | None = None,
    timeout: float | None = None,
    identify: bool = True,
    repair: bool = False,
    accept_quoted_calls: bool = False,
) -> Iterator[Recording]:
    """Forward to `upstream` and record, for the length of a `with` block."""
    from turntap.log import configure_log
    from turntap.proxy.base_urls import correct_v1
    from turntap.proxy.proxy import ProxySettings, proxy_in_thread
    from turntap.proxy.tools_file import read_tools_file
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_id, new_run_name
    from turntap.wire.json_values import fix_surrogates

    if timeout is not None and not timeout > 0:
        raise InputError(f"A timeout of {timeout} s would end every turn. Give more than 0, or None.")
    if accept_quoted_calls and not repair:
        raise InputError("accept_quoted_calls is for calls that turntap hands over. Add repair=True.")
    configure_log()
    config_file = os.environ.get("TURNTAP_CONFIG")
    config = load_config(Path(config_file) if config_file else None)
    settings = ProxySettings(
        database=_database(db),
        upstream=config.upstream(upstream),
        run=fix_surrogates(run) if run else new_run_name("run"),
        timeout=timeout,
        declared_tools=read_tools_file(Path(tools)) if tools else None,
        identify=identify,
        print_turns=False,
        command_id=new_id(),
    )
    settings.correct_path = partial(correct_v1, upstream_prefix=settings.upstream.prefix)
    if repair:
        from turntap.channels.caps import EpisodeCaps
        from turntap.channels.registry import RepairChannel
        from turntap.channels.wording import Wording
        from turntap.proxy.channel_hooks import RewriteConfig

        wording = Wording.from_config(config.wording)
        settings.rewrite_config = RewriteConfig(
            RepairChannel.name, wording, None, EpisodeCaps(), accept_quoted_calls
        )
    with proxy_in_thread(settings, _warn) as url:
        yield Recording(url=url, openai_url=f"{url}/v1", run=settings.run, db=settings.database)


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


def turns(*runs: str, db: File | None = None) -> Iterator[Turn]:
    """Yield the turns of each RUN or RUN:ARM, or of all runs, in the order in which they began."""
    from turntap.analysis.warnings import unclassified_warning
    from turntap.index.open_store import open_store

    with open_store(_database(db), _warn) as store:
        selections = [store.select(spec) for spec in runs]
        for run in store.runs_with_unclassified(selections):
            _warn(unclassified_warning(run).message)
        yield from map(_public_turn, store.turns(selections))


def report(*runs: str, by: str | Sequence[str] = (), db: File | None = None) -> list[Group]:
    """Return outcomes and rates for each run and arm, or `by` model, stack, channel, episode or tool."""
    from turntap.analysis.report.build import report_runs
    from turntap.index.open_store import open_store

    try:
        grouping = [GroupBy(each) for each in ([by] if isinstance(by, str) else by)]
    except ValueError:
        raise InputError(f"A report cannot be grouped by {by}. Choose among {', '.join(GroupBy)}.") from None
    with open_store(_database(db), _warn) as store:
        result = report_runs(store, [store.select(spec) for spec in runs], grouping)
    for warning in result.warnings:
        _warn(warning.message)
    return list(map(_public_group, result.groups))


def _database(db: File | None) -> Path:
    return Path(db or os.environ.get("TURNTAP_DB") or "turntap.db").absolute()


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
    for name in ("healthy", "fidelity", "call_validity"):
        rate = known[name]
        known[name] = rate and rate["episode_mean"]
        known |= {f"{name}_{part}": rate and rate[part] for part in _RATE_PARTS}
    return Group(**{field.name: known[field.name] for field in fields(Group)})
