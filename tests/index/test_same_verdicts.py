"""The labelled episodes get the same verdicts however they reach the database, and are counted as they are read."""

from dataclasses import replace

import pytest

from tests.support.labelled import EPISODES, episode_records
from tests.support.replies import answering, asking, exchange, user
from turntap import classify
from turntap.classify.first_cause import first_cause
from turntap.classify.stack_info import StackInfo
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder, new_id

RECORDS = [episode_records(episode) for episode in EPISODES.values()]
LOOKUPS = [lookup for lookup, _ in RECORDS]
EXCHANGES = [each for _, exchanges in RECORDS for each in exchanges]


def index(db, *steps):
    """Record each step's look-ups and exchanges, and index them before the next step."""
    with open_store(db, pytest.fail, create=True) as store, Recorder(db, pytest.fail) as recorder:
        for step in steps:
            for each in step:
                recorder.write_lookup(*each) if type(each) is tuple else recorder.write_exchange(each)
            store.catch_up()
    return verdicts(db)


def verdicts(db):
    with open_store(db, print) as store:
        return {turn.id: turn for turn in store.turns()}


@pytest.fixture
def in_one_batch(db):
    found = index(db, LOOKUPS + EXCHANGES)
    assert sum(bool(turn.findings) for turn in found.values()) > 10
    return found


def test_one_at_a_time(in_one_batch, tmp_path):
    assert index(tmp_path / "live.db", LOOKUPS, *([each] for each in EXCHANGES)) == in_one_batch


def test_with_the_look_ups_last(in_one_batch, tmp_path):
    assert index(tmp_path / "late.db", EXCHANGES, LOOKUPS) == in_one_batch


def test_with_a_look_up_for_each_turn_that_is_answered_after_that_of_the_next(in_one_batch, tmp_path):
    """As when the prompt of an early turn is stored: what that turn hands on to the next may change."""
    lookups = {lookup[0]: lookup[1:] for lookup in LOOKUPS}
    exchanges = [replace(each, lookup=each.id) for each in EXCHANGES]
    answers = ([(each.id, *lookups[each.lookup])] for each in reversed(EXCHANGES))
    assert index(tmp_path / "late.db", exchanges, *answers) == in_one_batch


def test_classified_again(in_one_batch, db, monkeypatch):
    monkeypatch.setattr(classify, "VERSION", classify.VERSION + 1)
    assert verdicts(db) == in_one_batch


def test_exported_and_imported(in_one_batch, cli, tmp_path):
    export, copy = tmp_path / "export.jsonl", tmp_path / "copy.db"
    export.write_bytes(cli("export", *EPISODES).raw)
    assert cli("import", export, "--db", copy).status == 0
    assert verdicts(copy) == in_one_batch


def test_the_turns_of_a_kind_agree_in_its_fields_and_in_their_first_cause(db):
    """In one run, so that turns of different episodes can share a kind."""
    index(db, LOOKUPS + [replace(each, run="all", episode_label=each.run) for each in EXCHANGES])

    def traits(turn):
        fault = first_cause(turn)
        return turn.kind(), fault and (fault.cause, fault.reason, fault.blame, fault.guess)

    with open_store(db, print) as store, store.table([store.select("all")]) as table:
        assert len(table.kinds) < len(table)
        for kind, rows in table.rows_by_kind():
            assert [traits(turn) for turn in table.read_rows(rows)] == [traits(table.example(kind))] * len(
                rows
            )


def test_what_a_late_answer_shows_of_one_turn_is_handed_on_to_the_next(db, tmp_path):
    """Only the context size shows the first cut, and only that cut shows the next two."""
    stack = StackInfo(name="ollama", version="0.24.0", context_size=4096)
    history, exchanges = [user("word " * 2900)], []
    for number, count in enumerate((4096, 4060, 4070)):
        reply = answering(f"Answer {number}.") | {"usage": {"prompt_tokens": count, "completion_tokens": 7}}
        fields = {"id": new_id(), "run": "r", "started": number + 1, "ended": number + 1.5}
        exchanges.append(exchange(asking(*history), reply, lookup="later" if number else "first", **fields))
        history += [{"role": "assistant", "content": f"Answer {number}."}, user("And then?")]
    first, later = ((name, "", "m", 0, stack) for name in ("first", "later"))
    expected = index(db, [first, later, *exchanges])
    assert [turn.findings[0].code for turn in expected.values()] == ["prompt_truncated"] * 3
    assert index(tmp_path / "late.db", [later, *exchanges], [first]) == expected
