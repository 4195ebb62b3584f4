"""What the indexer decides about a turn from its retries, its episode and its run, as every reader then sees it."""

import json
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import astuple
from pathlib import Path

import pytest

from tests.support.episodes import turn
from tests.support.recordings import spool
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, tool_call, user
from tests.support.travel import contents
from turntap.analysis.sweep_curves import read_sweep
from turntap.classify.episode import turn_verdict
from turntap.classify.stack_info import StackInfo
from turntap.index.indexer_process import open_recorder
from turntap.index.open_store import open_store
from turntap.store import database
from turntap.store.runs import Selection
from turntap.suites.answer_key import signature
from turntap.wire.exchange import Ending

QUESTION = user("Weather?")


def query(db, statement):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute(statement).fetchall()


def findings(store):
    """Catch up, and return each turn's findings, on which the view and the table must agree."""
    store.catch_up()
    listed = [[finding.code for finding in each.findings] for each in store.turns()]
    viewed = query(store.path, "SELECT findings FROM turns ORDER BY started")
    assert [[finding["code"] for finding in json.loads(each)] for (each,) in viewed] == listed
    with store.table([]) as table:
        assert [[finding.code for finding in table.kinds[kind].findings] for kind in table["kind"]] == listed
    return listed


def call_in_text(recorder, run="r"):
    return turn(run, asking(QUESTION), answering(TAGGED_CALL), connection=recorder.name)


def let_time_pass(monkeypatch):
    later = time.time() + 121
    monkeypatch.setattr(time, "time", lambda: later)


def test_a_call_is_ignored_once_the_retry_window_passes_until_a_late_result_comes(
    recorder, store, monkeypatch
):
    with recorder() as writing:
        writing.write_exchange(call_in_text(writing))
        assert findings(store) == [[]]
        version = store.browse.version(), store.browse.run_version("r")
        let_time_pass(monkeypatch)
        assert findings(store) == [["call_ignored"]]
        assert store.browse.version() != version[0]
        assert store.browse.run_version("r") != version[1]
        writing.write_exchange(
            turn("r", asking(QUESTION, {"role": "assistant", "content": TAGGED_CALL}, user("Rain.")))
        )
        assert findings(store) == [[], []]
    assert query(store.path, "SELECT * FROM turn_verdicts") == []


def test_exhaustion_is_provisional_until_the_recorder_goes(recorder, store):
    with recorder() as writing:
        for _ in range(2):
            writing.write_exchange(turn(status=500, connection=writing.name))
        store.catch_up()
        assert [(each.outcome, each.provisional) for each in store.turns()] == [("retry_exhaustion", True)]
    store.catch_up()
    assert [(each.outcome, each.provisional) for each in store.turns()] == [("retry_exhaustion", False)]


@pytest.mark.server
def test_a_recorders_own_indexer_settles_its_turns_as_it_exits(db):
    with open_recorder(db, pytest.fail, print_turns=False) as writing:
        writing.write_exchange(call_in_text(writing))
        with open_store(db, pytest.fail) as store:
            assert findings(store) == [[]]
    assert query(db, "SELECT findings ->> '$[0].code' FROM turns") == [("call_ignored",)]


HOLD_LOCK = (
    "import fcntl, sys; fcntl.flock(lock := open(sys.argv[1]), fcntl.LOCK_EX); print(flush=True); input()"
)


@pytest.mark.server
def test_the_next_command_settles_the_turns_of_a_killed_recorder(recorder, store):
    with recorder() as writing:
        writing.write_exchange(call_in_text(writing))
    command = [sys.executable, "-c", HOLD_LOCK, f"{store.path}-spool/{writing.name}.lock"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stand_in:
        stand_in.stdout.readline()
        assert findings(store) == [[]]
        stand_in.kill()
    assert findings(store) == [["call_ignored"]]


def test_a_late_look_up_decides_again_only_the_turns_that_need_it(recorder, store, monkeypatch):
    decided = []
    with recorder() as writing:
        writing.write_exchange(turn("plain", lookup="late"))
        writing.write_exchange(turn("ignored", asking(QUESTION), answering(TAGGED_CALL), lookup="late"))
        assert findings(store) == [[], ["call_ignored"]]
        monkeypatch.setattr(turn_verdict, "DETECTORS", [*turn_verdict.DETECTORS, decided.append])
        writing.write_lookup("late", "u", "m", 0.0, StackInfo(name="vllm"))
    assert findings(store)[1][-1] == "call_ignored"
    assert [facts.unrunnable for facts in decided] == [True]


def test_settling_writes_only_when_a_turn_is_due_and_survives_a_lock(recorder, db, warnings, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 0.01)
    with recorder() as writing, closing(sqlite3.connect(db)) as other:
        writing.write_exchange(call_in_text(writing))
        with open_store(db, warnings.append) as store:
            other.execute("BEGIN IMMEDIATE")
            assert (store.catch_up(), warnings) == (True, [])
            let_time_pass(monkeypatch)
            assert (findings(store), len(warnings)) == ([[]], 1)
            other.rollback()
            assert findings(store) == [["call_ignored"]]


def test_a_hang_up_that_is_retried_stays_a_timeout_after_a_late_look_up(recorder, store):
    flowing = b'data: {"choices": [{"delta": {"content": "It"}}]}\n\n'
    left = turn(reply=flowing, ending=Ending.CLIENT_LEFT, lookup="late", reads=9)
    left.started, left.first_byte, left.last_byte = left.ended - 5, left.ended - 4, left.ended
    with recorder() as writing:
        writing.write_exchange(left)
        store.catch_up()
        assert store.turn(left.id).outcome == "cancelled"
        writing.write_exchange(turn())
        for _ in ("before the look-up", "after it"):
            store.catch_up()
            assert store.turn(left.id).attempt_outcomes == ["timeout", "no_call"]
            attempts = [(each.outcome, each.cause) for each in store.attempts(left.id)]
            assert attempts == [("timeout", "client_timeout"), ("no_call", None)]
            writing.write_lookup("late", "u", "m", 0.0, StackInfo(name="vllm"))


def test_a_bug_in_a_detector_is_counted_and_holds_nothing_up(recorder, store, monkeypatch):
    monkeypatch.setattr(turn_verdict, "DETECTORS", [lambda _: 1 / 0])
    with recorder() as writing:
        writing.write_exchange(call_in_text(writing, "bad"))
        writing.write_exchange(turn("good"))
    store.catch_up()
    assert [(run.name, run.unclassified) for run in store.runs()] == [("bad", 1), ("good", 0)]


def case_note(case, **fields):
    expected = [[{"name": "get_weather", "arguments": {}}]]
    usual = {"category": "", "variant": "", "digest": "", "labels": {}, "renamed": {}}
    usual["signatures"] = {"get_weather": signature(WEATHER["function"]["parameters"])}
    note = usual | {"id": case, "rules": "own", "expected": expected, "max_steps": 1} | fields
    return {"case": note}


def sweep_step(size, tokens, right=20, **fields):
    """Return twenty cases at one size, of which the first `right` are answered rightly."""
    point = {"size": size, "draw": 1, "description_length": 0, "name_length": 0, "position": "first"}
    return [
        turn(
            "s",
            reply=answering(
                None, tool_call(name="get_weather" if case < right else "other"), tokens=(tokens, 9)
            ),
            arm=f"a/{size}-tools/first/draw-1",
            notes=case_note(f"c{case}", labels={"sweep": point}),
            **fields,
        )
        for case in range(20)
    ]


def limit(store):
    store.catch_up()
    [curve] = read_sweep(store, Selection("s")).curves
    return astuple(curve.limit)


def test_a_token_count_that_stops_growing_is_truncation_also_of_earlier_turns(db, store):
    spool(db, sweep_step(20, 2000) + sweep_step(45, 4096, right=1), s="sweep")
    assert findings(store) == [[]] * 40
    spool(db, sweep_step(50, 4096, right=0))
    assert findings(store) == [[]] * 20 + [["prompt_truncated"]] * 40
    assert limit(store) == (20, 20, 44, "context_window", 45)
    [finding] = list(store.turns())[-1].findings
    assert finding.guess
    assert "4,096 prompt tokens for this question, both with 45 tools and with 50" in finding.evidence


def test_a_small_token_count_that_never_grows_is_made_up(db, store):
    spool(db, sweep_step(5, 10) + sweep_step(10, 10), s="sweep")
    assert limit(store)[0] == 10


def test_a_prompt_that_fills_the_stated_context_is_truncation(db, recorder, store):
    spool(db, sweep_step(20, 2000, lookup="l") + sweep_step(40, 4000, right=0, lookup="l"), s="sweep")
    assert limit(store)[3] == "model"
    with recorder() as writing:
        writing.write_lookup("l", "u", "m", 0.0, StackInfo(context_size=4000))
    assert limit(store)[3] == "context_window"


def test_only_a_sweep_gets_the_finding(db, store):
    spool(db, sweep_step(45, 4096) + sweep_step(50, 4096), s="bench")
    assert findings(store) == [[]] * 40


def test_a_call_by_the_suites_name_for_a_renamed_tool_gets_a_second_reading(db, store):
    reply = answering(None, tool_call(name="get.weather"))
    notes = case_note("c", renamed={"get_weather": "get.weather"})
    spool(db, [turn("b", asking(QUESTION, tools=[WEATHER]), reply, arm="a", notes=notes)], b="bench")
    store.catch_up()
    [stored] = store.turns()
    assert (stored.faithful, stored.calls[0].errors) == (False, ["hallucinated_tool"])
    assert (stored.second_reading.faithful, stored.second_reading.calls[0].errors) == (True, [])


def test_merge_import_and_prune_keep_the_decided_turns_right(cli, db):
    ignored = turn("r", asking(QUESTION), answering(TAGGED_CALL))
    early, late = sweep_step(45, 4096), sweep_step(50, 4096)
    spool(Path("whole.db"), [ignored, *early, *late], s="sweep")
    spool(Path("early.db"), [ignored, *early], s="sweep")
    spool(db, late, s="sweep")
    contents(db)
    assert cli("merge", "early.db").status == 0
    assert (
        cli("export", "-o", "all.jsonl").status == cli("import", "all.jsonl", "--db", "copy.db").status == 0
    )
    expected = contents(Path("whole.db"))["turns"]
    assert all(each.findings for each in expected.values())
    assert contents(db)["turns"] == contents(Path("copy.db"))["turns"] == expected
    with open_store(db, print) as store:
        store.prune(["s"])
    assert query(db, "SELECT count(*), (SELECT count(*) FROM case_turns) FROM turn_verdicts") == [(1, 0)]
