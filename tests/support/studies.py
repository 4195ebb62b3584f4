"""Stores a study's plays as `turntap study` would, without starting a harness."""

import itertools

from tests.support.recordings import spool
from tests.support.replies import answering, asking, exchange, tool_call, user
from turntap.classify.plays import Play, PlayEnding, TaskResult, play_label
from turntap.store.recorder import new_id
from turntap.store.task_results import encode_result

REFUSAL = {"error": {"message": "m does not support tools"}}
_seconds = itertools.count(1_700_000_000, 2)


def calls(count=1, name="get_weather"):
    """Turns in which the model calls a tool. With another name, there is no such tool."""
    asked = (asking(user(f"Weather on day {day}?")) for day in range(count))
    return [exchange(request, answering(None, tool_call(name=name))) for request in asked]


def refusal():
    return [exchange(reply=REFUSAL, status=400)]


def play(
    task, repeat=1, turns=(), status=0, ending="answered", *, arm="one/m/native", run="paper", output=""
):
    """Return the exchanges of a play. With no `ending` it was interrupted, and has no result."""
    upstream, model, channel, *_ = arm.split("/")
    marks, started = Play(new_id(), arm, task, repeat), next(_seconds)
    for turn in turns:
        turn.id, turn.run, turn.upstream, turn.channel = new_id(), run, upstream, channel
        turn.notes["model"] = model
        turn.started = next(_seconds)
        turn.ended = turn.started + 1
        marks.mark(turn)
    if ending is None:
        return list(turns)
    where = (run, arm, upstream, model, channel, task, repeat, play_label(task, repeat))
    result = TaskResult(*where, status, PlayEnding(ending), started, next(_seconds), output, marks.id)
    return [*turns, encode_result(result, new_id())]


def store_study(db, *plays):
    exchanges = [each for one in plays for each in one]
    spool(db, exchanges, **{each.run: "study" for each in exchanges})
