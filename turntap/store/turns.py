"""Rows into turns."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from turntap.classify.classified_turn import ClassifiedTurn, retry_window
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import ANSWERED, Blame, Finding, FindingCode, Outcome
from turntap.store import spool
from turntap.store.database import IN_JSON_ARRAY, Connection
from turntap.store.runs import SIDE_KINDS, Selection
from turntap.text import json_text
from turntap.wire.types import ToolCall

_SELECT = """
SELECT opening.id, r.name, s.arm, root.id, s.upstream, s.model, s.stack, s.channel, s.api,
       v.outcome, v.cause, v.blame, v.evidence, v.guess, l.outcomes, v.calls, v.valid, v.dialect, v.findings,
       v.tools_sent, v.offered, v.faithful, v.unrunnable AND NOT l.continued,
       l.link, l.certain, l.continued, l.ended, l.gap, e.connection, e.source_turn, e.repeat,
       v.streamed, opening.started, e.ended - e.started, e.first_byte - e.started, v.prompt_tokens, v.output_tokens,
       l.seq
FROM json_each(?) AS wanted CROSS JOIN links l ON l.seq = wanted.value JOIN exchanges opening ON opening.seq = l.seq
JOIN exchanges root ON root.seq = l.episode JOIN verdicts v ON v.seq = l.deciding
JOIN exchanges e ON e.seq = l.deciding JOIN runs r ON r.id = opening.run JOIN settings s ON s.id = v.setting
"""
_PLACES = """SELECT opening.seq FROM exchanges opening CROSS JOIN links l ON l.seq = opening.seq
             LEFT JOIN verdicts v ON v.seq = l.deciding"""
_BATCH = 500
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_IGNORED = Finding(
    FindingCode.CALL_IGNORED,
    Blame.HARNESS,
    "The episode ends here: no later request carries a result for this call, or any complaint about it.",
    guess=True,
)


class Moment:
    """Giving up is known only from silence, which counts once it has lasted or the recorder has gone."""

    def __init__(self, path: Path) -> None:
        folder = spool.spool_folder(path)
        self._now = time.time()
        self._recording = tuple(name for name in spool.list_recorders(folder) if spool.is_alive(folder, name))

    def is_settled(self, ended: float, gap: float, connection: str | None) -> bool:
        return not (connection or "").startswith(self._recording) or self._now > ended + retry_window(gap)


def selection_sql(db: Connection, selections: Sequence[Selection]) -> tuple[str, list[str]]:
    """A WHERE clause on `opening` and `v`, with its parameters. With no selection, every run but the side runs."""
    arms: dict[str, set[str]] = {each.run: set() for each in selections}
    for each in selections:
        arms[each.run].update(each.arms or ())
    whole = {each.run for each in selections if each.arms is None}
    runs = [
        run_id
        for run_id, name, kind in db.execute("SELECT id, name, kind FROM runs")
        if (name in arms if selections else kind not in SIDE_KINDS)
    ]
    where = f"WHERE opening.run {IN_JSON_ARRAY}"
    if len(whole) == len(arms):
        return where, [json_text(runs)]
    query = f"SELECT s.id, name, arm FROM settings s JOIN runs r ON r.id = run WHERE run {IN_JSON_ARRAY}"
    found = db.execute(query, (json_text(runs),))
    settings = [setting for setting, run, arm in found if run in whole or arm in arms[run]]
    return f"{where} AND v.setting {IN_JSON_ARRAY}", [json_text(runs), json_text(settings)]


def iter_turns(db: Connection, moment: Moment, selections: Sequence[Selection]) -> Iterator[ClassifiedTurn]:
    """In order of first attempt. Only their places are sorted, so the first comes soon."""
    where, parameters = selection_sql(db, selections)
    places = db.execute(f"{_PLACES} {where} ORDER BY opening.started, opening.seq", parameters)
    while batch := places.fetchmany(_BATCH):
        yield from read_turns(db, moment, [place for (place,) in batch]).values()


def read_turns(db: Connection, moment: Moment, places: Sequence[int]) -> dict[int, ClassifiedTurn]:
    """A turn's place is the number of its first attempt. In the order given, less any that were pruned."""
    return {row[-1]: _turn(row[:-1], moment) for row in db.execute(_SELECT, (json_text(places),))}


def _turn(row: Sequence[Any], moment: Moment) -> ClassifiedTurn:
    (turn_id, run, arm, episode, upstream, model, stack, channel, api) = row[:9]
    (outcome, cause, blame, evidence, guess, outcomes, calls, valid, dialect, findings) = row[9:19]
    (tools_sent, offered, faithful, unrun, link, certain, continued, ended, gap, connection) = row[19:29]
    (source_turn, repeat, streamed, started, latency, first_byte, prompt_tokens, output_tokens) = row[29:]
    attempts = outcomes.split()
    exhausted = len(attempts) > 1 and outcome not in ANSWERED
    settled = continued or moment.is_settled(ended, gap, connection)
    found = _findings(findings) if findings else []
    if unrun and settled:
        found.append(_IGNORED)
    return ClassifiedTurn(
        id=turn_id,
        run=run,
        arm=arm,
        episode=episode,
        upstream=upstream,
        model=model,
        stack=_stack(stack),
        channel=channel,
        api=api,
        outcome=Outcome.RETRY_EXHAUSTION if exhausted else _OUTCOMES[outcome],
        cause=cause,
        blame=blame and Blame(blame),
        evidence=f"All {len(attempts)} attempts failed. The last: {evidence}" if exhausted else evidence,
        guess=bool(guess),
        provisional=exhausted and not settled,
        attempt_outcomes=attempts,
        calls=[ToolCall(**call) for call in orjson.loads(calls)] if calls else (),
        valid=None if valid is None else bool(valid),
        dialect=dialect,
        findings=found,
        tools_sent=bool(tools_sent),
        offered=bool(offered),
        faithful=bool(faithful),
        link=link,
        link_certain=bool(certain),
        source_turn=source_turn,
        repeat=repeat,
        streamed=bool(streamed),
        started=started,
        latency=latency,
        first_token=first_byte if streamed else None,
        prompt_tokens=prompt_tokens,
        output_tokens=output_tokens,
    )


@lru_cache(maxsize=256)
def _stack(encoded: str) -> StackInfo:
    return StackInfo(**orjson.loads(encoded))


def _findings(encoded: str) -> list[Finding]:
    return [
        Finding(FindingCode(each["code"]), Blame(each["blame"]), each["evidence"], each["guess"])
        for each in orjson.loads(encoded)
    ]
