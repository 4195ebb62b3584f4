"""The Python API. Each function loads only what it needs."""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from turntap.analysis.by import By
from turntap.api_types import Call, Group, Recording, Turn, Verdict
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis import group
    from turntap.classify import classified_turn, verdict

Body = bytes | str | Mapping[str, Any]
File = str | os.PathLike[str]

_RATE_PARTS = {"": "episode_mean"} | {
    f"_{part}": part for part in ("ci_low", "ci_high", "pooled", "worst_case")
}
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
) -> Iterator[Recording]:
    """Forward to `upstream` and record, for the length of a `with` block. The arguments are `turntap serve`'s."""
    from turntap.proxy.proxy import Settings
    from turntap.proxy.thread import proxy_in_thread
    from turntap.proxy.tools_file import read_tools_file
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_run_name
    from turntap.wire.values import encodable

    if timeout is not None and not timeout > 0:
        raise InputError(f"A timeout of {timeout} s would end every turn. Give more than 0, or None.")
    config = os.environ.get("TURNTAP_CONFIG")
    settings = Settings(
        database=_database(db),
        upstream=load_config(Path(config) if config else None).upstream(upstream),
        run=encodable(run) if run else new_run_name("run"),
        timeout=timeout,
        declared_tools=read_tools_file(Path(tools)) if tools else None,
        identify=identify,
        print_turns=False,
    )
    with proxy_in_thread(settings, _warn) as url:
        yield Recording(url=url, openai_url=f"{url}/v1", run=settings.run, db=settings.database)


def judge(request: Body, reply: Body, *, status: int = 200, path: str = "/v1/chat/completions") -> Verdict:
    """Classify one request and its reply, which may be the text of a whole stream. `path` names the API."""
    from turntap.classify.turn import classifier as classifier
    from turntap.wire.apis import PATHS, detect_api
    from turntap.wire.exchange import Exchange

    if detect_api("POST", path) is None:
        raise InputError(f"{path} is not a model's API. Give one of {', '.join(PATHS.values())}.")
    reading = classifier.judge(
        Exchange(path=path, request_body=_encoded(request), status=status, response_body=_encoded(reply))
    )
    if reading is None:
        raise InputError("The request asks the model nothing. Give one with messages or a prompt.")
    return Verdict(**_verdict_fields(reading.verdict))


def turns(*runs: str, db: File | None = None) -> Iterator[Turn]:
    """The turns of each RUN or RUN:ARM, or of all runs, in the order in which they began."""
    from turntap.index.open_store import open_store

    with open_store(_database(db), _warn) as store:
        yield from map(_public_turn, store.turns([store.select(spec) for spec in runs]))


def report(*runs: str, by: str | Sequence[str] = (), db: File | None = None) -> list[Group]:
    """Outcomes and rates for each run and arm, or grouped `by` model, stack, channel, episode or tool."""
    from turntap.analysis.report import report_on
    from turntap.index.open_store import open_store

    try:
        grouping = [By(each) for each in ([by] if isinstance(by, str) else by)]
    except ValueError:
        raise InputError(f"A report cannot be grouped by {by}. Choose among {', '.join(By)}.") from None
    with open_store(_database(db), _warn) as store:
        made = report_on(store, [store.select(spec) for spec in runs], grouping)
    for warning in made.warnings:
        _warn(warning.message)
    return list(map(_public_group, made.groups))


def _database(db: File | None) -> Path:
    return Path(db or os.environ.get("TURNTAP_DB") or "turntap.db").absolute()


def _encoded(body: Body) -> bytes:
    if isinstance(body, bytes | str):
        return body if isinstance(body, bytes) else body.encode(errors="replace")
    try:
        return json.dumps(dict(body)).encode()
    except (TypeError, ValueError):
        raise InputError(
            f"This {type(body).__name__} is not JSON. Give bytes, text or a dict, such as an SDK's model_dump()."
        ) from None


def _verdict_fields(found: "verdict.AttemptVerdict | classified_turn.ClassifiedTurn") -> dict[str, Any]:
    return {
        "outcome": str(found.outcome),
        "cause": found.cause and str(found.cause),
        "blame": found.blame and str(found.blame),
        "calls": tuple(
            Call(name=c.name, arguments=c.arguments, errors=_words(c.errors), repairs=_words(c.repairs))
            for c in found.calls
        ),
        "valid": found.valid,
        "findings": _words([finding.code for finding in found.findings]),
        "evidence": found.evidence,
        "guess": found.guess or any(finding.guess for finding in found.findings),
    }


def _words(codes: Sequence[str]) -> tuple[str, ...]:
    """As plain strings, so that our enums stay ours."""
    return tuple(map(str, codes))


def _public_turn(found: "classified_turn.ClassifiedTurn") -> Turn:
    known = found.record() | _verdict_fields(found)
    known["attempt_outcomes"] = _words(found.attempt_outcomes)
    return Turn(**{field.name: known[field.name] for field in fields(Turn)})


def _public_group(found: "group.ReportGroup") -> Group:
    known = found.record()
    for name in ("fidelity", "call_validity"):
        rate = known[name]
        known |= {name + suffix: rate and rate[part] for suffix, part in _RATE_PARTS.items()}
    return Group(**{field.name: known[field.name] for field in fields(Group)})
