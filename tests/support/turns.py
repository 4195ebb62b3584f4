"""Builders of turns, for tests of what is computed from them."""

from dataclasses import replace
from itertools import count

from tests.support.replies import answering, asking, exchange, tool_call, user
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import Finding, Outcome
from turntap.store.recorder import new_id
from turntap.wire.types import ToolCall

OLLAMA = StackInfo(name="ollama", version="0.24.0")
PAPER_ROW = [(41, 41), (3, 4), (1, 2), (1, 2), (0, 2), (0, 1), (0, 1), (0, 1)]
"""(good, answered) per episode, built to fit the Qwen-0.5B text row of arXiv:2609.26693."""

_ids = count(1)


def turn(outcome="native_call", *, findings=(), **fields):
    """A turn that offered tools. Where the outcome is a call, it is a good one."""
    if outcome in ("native_call", "text_call"):
        fields = {
            "calls": [ToolCall("get_weather", {"city": "Oslo"})],
            "valid": True,
            "faithful": True,
        } | fields
    usual = {
        "id": f"{next(_ids):010x}" * 2,
        "run": "r",
        "arm": "127.0.0.1:11434/qwen3:8b/native",
        "episode": "e",
        "model": "qwen3:8b",
        "stack": OLLAMA,
        "offered": True,
        "attempt_outcomes": [outcome],
    }
    found = [Finding.new(FindingCode(code), "") for code in findings]
    return ClassifiedTurn(outcome=Outcome(outcome), findings=found, **usual | fields)


def episodes(scores, bad="no_call", **fields):
    """The turns of episodes given as (good, all)."""
    return [
        turn("native_call" if at < good else bad, episode=f"e{number}", **fields)
        for number, (good, total) in enumerate(scores)
        for at in range(total)
    ]


def replayed(source, outcome="native_call", *, repeat=0, **fields):
    made = turn(outcome, **{"run": "replay"} | fields)
    return replace(made, source_turn=source.id, episode=f"replay-{source.episode}", repeat=repeat)


REPLIES = {
    "native_call": (200, answering(None, tool_call())),
    "no_call": (200, answering("It is sunny.")),
    "rejection": (400, {"error": {"message": "m does not support tools"}}),
}


def recorded(outcome="native_call", *, run="r", episode="e", model="m", reply=None, **fields):
    """An exchange that is a turn of its own, for `recordings.spool`."""
    number = next(_ids)
    status, usual = REPLIES[outcome]
    return exchange(
        asking(user(f"What is the weather in city {number}?"), model=model),
        reply or usual,
        status=status,
        id=new_id(),
        run=run,
        episode_label=episode,
        upstream="http://127.0.0.1:11434",
        started=number,
        ended=number + 0.5,
        **fields,
    )
