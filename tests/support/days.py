"""A recording of three days, in local time: refusals, then healthy turns, then an agent with side calls."""

import json
from datetime import datetime
from typing import NamedTuple

from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call, user
from tests.support.turns import recorded

NOON = datetime(2026, 3, 1, 12).timestamp()
DAY = 86400


class Days(NamedTuple):
    refused: list[str]
    healthy: list[str]
    agent: list[str]


def at(start, *exchanges):
    """Make the exchanges begin two seconds apart."""
    for number, each in enumerate(exchanges):
        each.started = start + 2 * number
        each.ended = each.started + 1
    return exchanges


def agent_episode():
    """A main turn, two of its subagent, another main turn, and last its title."""
    question, errand = user("Plan a day in Paris."), "Find three museums that open on Mondays."
    delegation = tool_call(json.dumps({"city": "Paris", "prompt": errand}), call_id="call_1abcdefgh")
    lookup = tool_call(call_id="call_2abcdefgh")
    main = [{"role": "system", "content": "You are a travel agent."}, question]
    child = [{"role": "system", "content": "You run errands."}, user(errand)]

    def step(call):
        result = {"role": "tool", "content": "Done.", "tool_call_id": call["id"]}
        return [{"role": "assistant", "content": None, "tool_calls": [call]}, result]

    title = asking({"role": "system", "content": "Reply with a title."}, question)
    del title["tools"]
    return [
        exchange(asking(*main), answering(None, delegation)),
        exchange(asking(*child), answering(None, lookup)),
        exchange(asking(*child, *step(lookup)), answering("The Louvre.")),
        exchange(asking(*main, *step(delegation)), answering("See the Louvre.")),
        exchange(title, answering("A day in Paris")),
    ]


def store_days(db):
    """The first day is the run `old`, and the others are `new`."""
    return Days(
        record(db, *at(NOON, *(recorded("rejection", episode="refused") for _ in range(2))), run="old"),
        record(db, *at(NOON + DAY, *(recorded(episode="healthy") for _ in range(3))), run="new"),
        record(db, *at(NOON + 2 * DAY, *agent_episode()), run="new"),
    )
