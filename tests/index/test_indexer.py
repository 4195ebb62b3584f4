"""Catching up: new versions of the classifier, late look-ups, several recorders, and bugs."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.episodes import episode, turn
from tests.support.servers import stored
from turntap import classify
from turntap.classify.stack_info import StackInfo
from turntap.index import classifier
from turntap.index.open_store import open_store


def records(store):
    store.catch_up()
    return [each.record() for each in store.turns()]


def test_a_new_classifier_classifies_everything_again(recorder, db, monkeypatch):
    original = classifier.classify_exchange
    with recorder() as writing:
        for exchange in episode("r", 4):
            writing.write_exchange(exchange)
    with open_store(db, print) as store:
        before = records(store)

    def reworded(*arguments):
        classified = original(*arguments)
        return replace(classified, verdict=replace(classified.verdict, evidence="New words."))

    monkeypatch.setattr(classifier, "classify_exchange", reworded)
    warnings = []
    for version, expected in ((0, before), (1, [each | {"evidence": "New words."} for each in before])):
        monkeypatch.setattr(classify, "VERSION", classify.VERSION + version)
        with open_store(db, warnings.append) as store:
            assert records(store) == expected
    assert warnings == ["Classifying 4 exchanges again, as this version reads recordings differently."]


def test_one_exchange_is_announced_in_the_singular(recorder, store, db, warnings, monkeypatch):
    with recorder() as writing:
        writing.write_exchange(turn())
    store.catch_up()
    monkeypatch.setattr(classify, "VERSION", classify.VERSION + 1)
    with open_store(db, warnings.append):
        assert warnings == ["Classifying 1 exchange again, as this version reads recordings differently."]


def test_a_read_only_database_of_another_version_names_a_remedy_that_works(db, cli, monkeypatch):
    shutil.copy(Path(__file__).parents[1] / "store" / "formats" / "1.db", db)
    before = db.read_bytes()
    # Root can always write.
    monkeypatch.setattr(os, "access", lambda path, mode: (path, mode) != (db, os.W_OK))
    refused = cli("runs", "--db", db)
    assert (refused.status, refused.out) == (3, "")
    assert "is read-only, and this version of turntap must classify it again" in refused.err
    assert cli(*refused.err.split("`")[1].split()[1:]).status == 0
    assert stored(Path("COPY.db"))
    assert db.read_bytes() == before


def test_a_recorder_that_outlives_an_upgrade_leaves_classifying_to_the_new_version(
    recorder, store, db, warnings, monkeypatch
):
    def upgraded():
        with monkeypatch.context() as later:
            later.setattr(classify, "VERSION", classify.VERSION + 1)
            with open_store(db, warnings.append) as newer:
                return records(newer)

    with recorder() as writing:
        for number, exchange in enumerate(episode("r", 3), 1):
            writing.write_exchange(exchange)
            store.catch_up()
            assert len(upgraded()) == number
    assert len(warnings) == 1


def test_an_older_recorder_leaves_a_late_look_up_to_the_new_version_too(recorder, store, db, monkeypatch):
    with recorder() as writing:
        writing.write_exchange(turn(lookup="late"))
        store.catch_up()
        with monkeypatch.context() as later:
            later.setattr(classify, "VERSION", classify.VERSION + 1)
            with open_store(db, print):
                writing.write_lookup("late", "u", "m", 0.0, StackInfo(name="vllm"))
        assert records(store)[0]["stack"] == "unknown"
    monkeypatch.setattr(classify, "VERSION", classify.VERSION + 1)
    with open_store(db, print) as newer:
        assert records(newer)[0]["stack"] == "vllm"


def test_links_do_not_depend_on_which_recorder_took_a_turn(recorder, store, monkeypatch):
    monkeypatch.setattr("turntap.index.spool_reader._BATCH_SIZE", 4000)
    with recorder() as one, recorder() as other:
        for number, exchange in enumerate(episode("r", 12)):
            (one if number % 4 else other).write_exchange(exchange)
    found = records(store)
    assert [each["episode"] for each in found] == [found[0]["id"]] * 12


def test_a_late_look_up_names_the_stack(recorder, store):
    with recorder() as writing:
        writing.write_exchange(turn(lookup="late"))
        assert records(store)[0]["stack"] == "unknown"
        writing.write_lookup("late", "u", "m", 0.0, StackInfo(name="vllm", version="1"))
        assert records(store)[0]["stack"] == "vllm"


@pytest.mark.parametrize("fails_on_revision", [False, True])
def test_a_fault_in_the_classifier_is_counted_and_holds_nothing_up(
    recorder, store, db, monkeypatch, fails_on_revision
):
    original = classifier.classify_exchange

    def faulty(exchange, rules, stack, *rest):
        if exchange.run == "bad" and (stack or not fails_on_revision):
            raise KeyError("a bug")
        return original(exchange, rules, stack, *rest)

    monkeypatch.setattr(classifier, "classify_exchange", faulty)
    with recorder() as writing:
        writing.write_exchange(turn("bad", lookup="late"))
        store.catch_up()
        writing.write_lookup("late", "u", "m", 0.0, StackInfo())
        writing.write_exchange(turn("good"))
    assert records(store)[-1]["run"] == "good"
    assert [(run.name, run.unclassified) for run in store.runs()] == [("bad", 1), ("good", 0)]
    assert len(stored(db)) == 2


def test_a_stray_file_in_the_spool_stops_nothing(recorder, db, turns):
    with recorder() as writing:
        writing.write_exchange(turn())
    db.with_name(f"{db.name}-spool").joinpath(f"{writing.name}.0~").touch()
    assert len(turns()) == 1
