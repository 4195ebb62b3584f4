"""Stores how a study's play ended, as an exchange of the study's run that is no turn.

So it needs no table, and goes wherever the run goes: into an export, through a merge, and away with a prune.
The exchange's request is the task, its reply is the harness's output, and its notes hold the rest.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from turntap.classify.plays import Play, PlayEnding, TaskResult, read_play_note
from turntap.store.bodies import BodyReader
from turntap.store.database import IN_JSON_ARRAY, Connection, DamagedRowError, read_value
from turntap.store.runs import STUDY_KIND, Selection, shared_subset
from turntap.store.schema import PLAY_ID
from turntap.text import json_text
from turntap.wire.exchange import Exchange

RESULT_PATH = "/turntap/task"  # no server is asked there
_PLAIN_TEXT = ("Content-Type", "text/plain; charset=utf-8")
_COLUMNS = ("upstream", "channel", "episode_label", "repeat", "started", "ended")
_SELECT = f"""SELECT r.name, notes, request_body, iif(?, response_body, NULL), {", ".join(_COLUMNS)}
              FROM runs r CROSS JOIN exchanges e ON e.run = r.id
              WHERE r.name {IN_JSON_ARRAY} AND path = '{RESULT_PATH}' ORDER BY started, seq"""
_SELECT_OUTPUT = f"""SELECT response_body FROM runs r CROSS JOIN exchanges opening ON opening.run = r.id
                     WHERE r.name = ? AND path = '{RESULT_PATH}' AND {PLAY_ID} = ?"""
_SELECT_EPISODES = f"""SELECT {PLAY_ID}, opening.id, (SELECT count(*) FROM links WHERE episode = l.seq) AS turns
                       FROM runs r CROSS JOIN exchanges opening ON opening.run = r.id CROSS JOIN links l USING (seq)
                       WHERE r.name = ? AND l.episode = l.seq ORDER BY turns DESC, l.seq"""


class PlayTurns(NamedTuple):
    episode: str  # the id of its longest one
    turns: int  # in all of them


def holds_result(exchange: Exchange) -> bool:
    return exchange.path == RESULT_PATH and "task_result" in exchange.notes


def encode_result(result: TaskResult, exchange_id: str) -> Exchange:
    """Return the exchange that holds a result. Give it to `Recorder.write_exchange`."""
    exchange = Exchange(
        id=exchange_id,
        run=result.run,
        upstream=result.upstream,
        channel=result.channel,
        path=RESULT_PATH,
        request_headers=[_PLAIN_TEXT],
        request_body=result.task.encode(errors="replace"),
        status=200,
        response_headers=[_PLAIN_TEXT],
        response_body=result.output.encode(errors="replace"),
        started=result.started,
        ended=result.ended,
    )
    Play(result.play or exchange_id, result.arm, result.task, result.repeat).mark(exchange)
    exchange.episode_label, exchange.arm = result.episode_label, result.arm
    exchange.notes["model"] = result.model
    exchange.notes["task_result"] = {"exit_status": result.exit_status, "ending": str(result.ending)}
    return exchange


def decode_result(exchange: Exchange) -> TaskResult | None:
    """Return None if it cannot be read, as after someone has edited an export."""
    play, note = read_play_note(exchange), exchange.notes.get("task_result")
    if play is None or not isinstance(note, dict) or exchange.repeat is None:
        return None
    status, ending = note.get("exit_status"), note.get("ending")
    if ending not in list(PlayEnding) or not (status is None or type(status) is int):
        return None
    return TaskResult(
        run=exchange.run,
        arm=play["arm"],
        upstream=exchange.upstream,
        model=str(exchange.notes.get("model", "")),
        channel=exchange.channel or "",
        task=exchange.request_body.decode(errors="replace"),
        repeat=exchange.repeat,
        episode_label=exchange.episode_label or "",
        exit_status=status,
        ending=PlayEnding(str(ending)),
        started=exchange.started,
        ended=exchange.ended,
        output=exchange.response_body.decode(errors="replace"),
        play=play["id"],
    )


def select_studies(db: Connection, selections: Sequence[Selection]) -> list[Selection]:
    """Return the selections that are of studies. No selection means every study."""
    studies = [name for (name,) in db.execute("SELECT name FROM runs WHERE kind = ?", (STUDY_KIND,))]
    return [each for each in selections or map(Selection, studies) if each.run in studies]


def read_results(db: Connection, selections: Sequence[Selection], *, with_output: bool) -> list[TaskResult]:
    """Return the selected results, in the order in which their plays began. No selection means every study."""
    chosen = select_studies(db, selections)
    rows = db.execute(_SELECT, (with_output, json_text(list({each.run for each in chosen})))).fetchall()
    bodies, subset, results = BodyReader(db), shared_subset(selections), []
    for run, notes, task, output, *values in rows:
        columns: dict[str, Any] = dict(zip(_COLUMNS, values, strict=True))
        # The indexer reports a damaged exchange. Its play then counts as unfinished.
        with suppress(DamagedRowError, orjson.JSONDecodeError):
            exchange = Exchange(run=run, path=RESULT_PATH, notes=orjson.loads(notes or "{}"), **columns)
            exchange.request_body = bodies.get(task)
            exchange.response_body = b"" if output is None else bodies.get(output)
            result = decode_result(exchange)
            if result and any(each.includes(run, result.arm) for each in chosen):
                results.append(result)
    return [each for each in results if not subset or (each.run, each.play) in subset.plays]


def read_output(db: Connection, run: str, play: str) -> str | None:
    body = read_value(db, _SELECT_OUTPUT, (run, play))
    return None if body is None else BodyReader(db).get(body).decode(errors="replace")


def find_play_turns(db: Connection, run: str) -> dict[str, PlayTurns]:
    """Return the turns of each play that has any, by its id."""
    found: dict[str, PlayTurns] = {}
    for play, episode, turns in db.execute(_SELECT_EPISODES, (run,)):
        earlier = found.get(play, PlayTurns(episode, 0))
        found[play] = PlayTurns(earlier.episode, earlier.turns + turns)
    return found
