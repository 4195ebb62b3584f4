"""A recording during which the server changes."""

import pytest

from tests.support.turns import recorded
from turntap.classify.stack_info import StackInfo
from turntap.store.recorder import Recorder
from turntap.store.store import prepare_database

OLD = StackInfo(name="ollama", version="0.23.0", template_hash="aaaaaaaaaaaa", quantisation="Q8_0")
NOON = 1_700_000_000 - 10 * 3600


def record_periods(db, *periods):
    """A period is a stack, an outcome and a User-Agent, for eight episodes."""
    prepare_database(db)
    with Recorder(db, pytest.fail) as recorder:
        for number, (stack, outcome, agent) in enumerate(periods):
            recorder.write_lookup(f"l{number}", "127.0.0.1:11434", "m", number, stack)
            for at in range(8):
                made = recorded(outcome, episode=f"{number}-{at}", lookup=f"l{number}")
                made.request_headers, made.started = [("User-Agent", agent)], NOON + 100 * number + 2 * at
                made.ended = made.started + 1
                assert recorder.write_exchange(made)
