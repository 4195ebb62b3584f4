"""A study, a replay of a recording, and a replay of that replay, for tests of their pages."""

from tests.support.recordings import record, spool
from tests.support.studies import calls, play, refusal, store_study
from tests.support.turns import recorded

GOOD, BAD = "native_call", "rejection"
TEXT_ARM = "one/m/text"
OUTPUT = "<img src=x>\r\n  \x1b[31mAssertionError\x1b[0m\r\n"


def store_paper(db):
    """On native, task a succeeds and b is refused. On text, both succeed."""
    store_study(
        db,
        play("a", 1, calls(2)),
        play("b", 1, refusal(), 1, "refused", output=OUTPUT),
        play("a", 1, calls(), arm=TEXT_ARM),
        play("b", 1, calls(), arm=TEXT_ARM),
    )


def store_source(db, *outcomes):
    return record(db, *(recorded(outcome, episode=f"e{at}") for at, outcome in enumerate(outcomes)))


def store_replay(db, sources, *outcomes, run="again", arm="one/m/native", repeat=1, episode=None):
    """Replay each source turn with an outcome, and return the new turns' ids."""
    turns = [
        recorded(outcome, run=run, episode=episode or source, arm=arm, source_turn=source, repeat=repeat)
        for source, outcome in zip(sources, outcomes, strict=True)
    ]
    spool(db, turns, **{run: "replay"})
    return [turn.id for turn in turns]
