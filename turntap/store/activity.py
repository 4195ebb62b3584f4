"""Counts what a run's turns did, and reads the two turns that its summary describes."""

from typing import NamedTuple

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.purpose import Purpose
from turntap.store.database import Connection
from turntap.store.runs import IN_RUN
from turntap.store.turns import read_turns

_FROM = f"""FROM exchanges e CROSS JOIN links l ON l.seq = e.seq CROSS JOIN verdicts v ON v.seq = l.deciding
            WHERE e.{IN_RUN}"""
_COUNT = f"""SELECT purpose, count(*), count(DISTINCT episode), coalesce(sum(json_array_length(calls)), 0)
             {_FROM} GROUP BY purpose"""
_FIND_MAIN = f"SELECT l.seq {_FROM} AND purpose = '{Purpose.MAIN}' ORDER BY {{}} DESC, l.seq DESC LIMIT 1"


class RunActivity(NamedTuple):
    """A run's counts. Its episodes, and its last and fullest turns, leave the side calls out."""

    turns: dict[Purpose, int]
    calls: int
    episodes: int
    last: ClassifiedTurn | None
    fullest: ClassifiedTurn | None  # the one with most tokens, in its prompt and its reply


def read_activity(db: Connection, run: str) -> RunActivity:
    def find_main(largest: str) -> ClassifiedTurn | None:
        seqs = [seq for (seq,) in db.execute(_FIND_MAIN.format(largest), {"run": run})]
        return next(iter(read_turns(db, seqs).values()), None)

    rows = db.execute(_COUNT, {"run": run}).fetchall()
    return RunActivity(
        turns={Purpose(purpose): turns for purpose, turns, _, _ in rows},
        calls=sum(calls for *_, calls in rows),
        episodes=sum(episodes for purpose, _, episodes, _ in rows if purpose == Purpose.MAIN),
        last=find_main("e.started"),
        fullest=find_main("prompt_tokens + coalesce(output_tokens, 0)"),
    )
