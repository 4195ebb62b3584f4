"""Reads stored turns as `ClassifiedTurn`s."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import orjson

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn, SecondReading
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import Finding, Outcome
from turntap.store.database import IN_JSON_ARRAY, Connection
from turntap.store.runs import SIDE_KINDS, Selection, shared_subset
from turntap.store.schema import EPISODE_LABEL, PLAY_ID
from turntap.text import json_text
from turntap.wire.json_values import parse_json
from turntap.wire.types import CallProblem, ToolCall

# Each column is named after a field of ClassifiedTurn. `e` and `v` are of the deciding attempt.
_SELECT = f"""
SELECT l.seq, opening.id, r.name AS run, s.arm, root.id AS episode, s.upstream, s.model, s.stack, s.channel, s.api,
       coalesce(t.outcome, v.outcome) AS outcome, coalesce(t.evidence, v.evidence) AS evidence,
       iif(t.seq IS NULL, v.findings, t.findings) AS findings, coalesce(t.outcomes, l.outcomes) AS attempt_outcomes,
       t.provisional, t.second_reading, v.cause, iif(t.seq IS NULL, v.blame, t.blame) AS blame,
       coalesce(t.reason, v.reason) AS reason, iif(t.seq IS NULL, v.place, t.place) AS "where",
       coalesce(t.guess, v.guess) AS guess, v.cached_tokens, v.prefill_seconds, v.decode_seconds,
       v.calls, v.valid, v.dialect, v.live_repairs, v.corrected_calls, v.delivered_valid, v.repairable,
       v.tools_sent, v.offered, v.faithful, l.link, l.certain AS link_certain, e.source_turn, e.repeat,
       v.streamed, opening.started, e.ended - e.started AS latency,
       iif(v.streamed, e.first_byte - e.started, NULL) AS first_token, v.prompt_tokens, v.output_tokens,
       l.repair_attempts, l.purpose, (SELECT id FROM exchanges WHERE seq = l.parent_episode) AS parent_episode,
       {EPISODE_LABEL} AS episode_label, {PLAY_ID} AS play
FROM json_each(?) AS wanted CROSS JOIN links l ON l.seq = wanted.value JOIN exchanges opening ON opening.seq = l.seq
JOIN exchanges root ON root.seq = l.episode JOIN verdicts v ON v.seq = l.deciding
JOIN exchanges e ON e.seq = l.deciding JOIN runs r ON r.id = opening.run JOIN settings s ON s.id = v.setting
LEFT JOIN turn_verdicts t ON t.seq = l.seq
"""
_FLAGS = ("guess", "provisional", "tools_sent", "offered", "faithful", "link_certain", "streamed")
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}  # faster than calling the enum


def selection_sql(db: Connection, selections: Sequence[Selection]) -> tuple[str, list[str]]:
    """Return a WHERE clause on `opening` and `v`, and its parameters. No selection means all but the side runs."""
    arms: dict[str, set[str]] = {each.run: set() for each in selections}
    for each in selections:
        arms[each.run].update(each.arms or ())
    whole_runs = {each.run for each in selections if each.arms is None}
    stored = db.execute("SELECT id, name, kind FROM runs")
    runs = [run_id for run_id, name, kind in stored if (name in arms if arms else kind not in SIDE_KINDS)]
    where, parameters = f"WHERE opening.run {IN_JSON_ARRAY}", [json_text(runs)]
    if subset := shared_subset(selections):  # the plus keeps SQLite from reading the whole run
        where = f"WHERE +opening.run {IN_JSON_ARRAY} AND opening.seq {IN_JSON_ARRAY}"
        parameters.append(json_text(subset.turns))
    if len(whole_runs) == len(arms):
        return where, parameters
    query = f"SELECT s.id, name, arm FROM settings s JOIN runs r ON r.id = run WHERE run {IN_JSON_ARRAY}"
    found = db.execute(query, (json_text(runs),))
    settings = [setting for setting, run, arm in found if run in whole_runs or arm in arms[run]]
    return f"{where} AND v.setting {IN_JSON_ARRAY}", [*parameters, json_text(settings)]


def read_turns(db: Connection, seqs: Sequence[int]) -> dict[int, ClassifiedTurn]:
    """Return the turns by `seq`, in the order given, less any that were pruned."""
    rows = db.execute(_SELECT, (json_text(seqs),))
    _, *names = (name for name, *_ in rows.description)
    return {seq: _decode_turn(dict(zip(names, values, strict=True))) for seq, *values in rows}


def _decode_turn(row: dict[str, Any]) -> ClassifiedTurn:
    for flag in _FLAGS:
        row[flag] = bool(row[flag])
    row["stack"] = _decode_stack(row["stack"])
    row["outcome"] = _OUTCOMES[row["outcome"]]
    row["blame"] = row["blame"] and Blame(row["blame"])
    row["attempt_outcomes"] = row["attempt_outcomes"].split()
    for name in ("calls", "corrected_calls"):
        row[name] = decode_calls(row[name])
    for name in ("valid", "delivered_valid"):
        row[name] = None if row[name] is None else bool(row[name])
    row["live_repairs"] = orjson.loads(row["live_repairs"]) if row["live_repairs"] else ()
    row["findings"] = decode_findings(row["findings"])
    if row["second_reading"]:
        reading = parse_json(row["second_reading"])
        calls = [_decode_call(call) for call in reading["calls"]]
        row["second_reading"] = SecondReading(Outcome(reading["outcome"]), calls, reading["faithful"])
    return ClassifiedTurn(**row)


def decode_calls(encoded: str | None) -> Sequence[ToolCall]:
    return [_decode_call(call) for call in parse_json(encoded)] if encoded else ()


def _decode_call(fields: dict[str, Any]) -> ToolCall:
    if "problems" in fields:
        fields["problems"] = tuple(CallProblem(**problem) for problem in fields["problems"])
    return ToolCall(**fields)


@lru_cache(maxsize=256)
def _decode_stack(encoded: str) -> StackInfo:
    return StackInfo(**orjson.loads(encoded))


def decode_findings(encoded: str | None) -> list[Finding]:
    return [
        Finding(**each | {"code": FindingCode(each["code"]), "blame": Blame(each["blame"])})
        for each in (orjson.loads(encoded) if encoded else ())
    ]
