"""A merge gives what importing the same records does, also when it is stopped or others write between its steps."""

import shutil
import sqlite3
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path

import pytest

from benchmarks.fleet import Fleet
from tests.support import episodes
from tests.support.labelled import EPISODES, episode_records
from tests.support.recordings import spool
from tests.support.replies import asking, user
from tests.support.travel import contents
from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.index import backlog, held_runs
from turntap.index.held_runs import ShortTransactions
from turntap.index.merge import merge_databases
from turntap.index.open_store import add_records, open_store
from turntap.store.lookups import LookupRecord
from turntap.store.recorder import Recorder
from turntap.store.schema import DERIVED_TABLES

A, B, SLOW = Path("a.db"), Path("b.db"), Path("slow.db")
FIRST_RELEASE = Path(__file__).parents[1] / "store/formats/1.db"


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(held_runs, "BATCH_SIZE", 4)


def timed(exchanges, start=100):
    return [replace(each, started=start + at, ended=start + at + 0.5) for at, each in enumerate(exchanges)]


def make(path, *records):
    add_records(path, records, print)


def import_slowly(*sources):
    for source in sources:
        with open_store(Path(shutil.copy(source, "copy.db")), print) as store:
            add_records(SLOW, store.records(), print)
    return contents(SLOW)


def derived_rows(path):
    """Every derived row. A `shape` is only a name for a kind, so each gives way to the first row that has it."""
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = sqlite3.Row
        tables = {name: [dict(row) for row in db.execute(f"SELECT * FROM {name}")] for name in DERIVED_TABLES}
    settings = {row.pop("id"): row for row in tables["settings"]}
    tables["settings"].sort(key=lambda row: row["run"])
    for row in tables["verdicts"]:
        row["setting"] = settings[row["setting"]]
    first = {}
    for row in tables["verdicts"] + tables["turn_verdicts"]:
        row["shape"] = first.setdefault(row["shape"], row["seq"])
    return tables


@contextmanager
def before_each_step(monkeypatch, action):
    """Call `action` with the number of each of a merge's transactions, just before it."""
    original, numbers, is_acting = ShortTransactions.next, count(), []

    def step(self):
        if not is_acting:
            is_acting.append(True)
            action(next(numbers))
            is_acting.clear()
        return original(self)

    with monkeypatch.context() as patch:
        patch.setattr(ShortTransactions, "next", step)
        yield


@contextmanager
def no_classifying(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(backlog.BacklogJob, "run", lambda *_: pytest.fail("The backlog was classified."))
        yield


def test_verdicts_that_are_copied_are_those_that_classifying_gives(db, monkeypatch):
    monkeypatch.setattr(held_runs, "BATCH_SIZE", 50)
    fleet = Fleet()
    for path in (db, SLOW):  # so that no row keeps its number
        make(path, *timed([replace(episodes.turn("ours"), id="0")]))
    with open_store(A, print, create=True), Recorder(A, print) as recorder:
        fleet.introduce(recorder)
        labelled = [episode_records(each) for each in EPISODES.values()]
        for lookup, _ in labelled:
            recorder.write_lookup(*lookup)
        turns = [*fleet.night(60), *(each for _, exchanges in labelled for each in exchanges)]
        assert all(map(recorder.write_exchange, [*turns, episodes.turn(lookup="unanswered")]))
    contents(A)
    with no_classifying(monkeypatch):
        merge_databases(db, [A], pytest.fail)
    assert contents(db) == import_slowly(A)
    assert derived_rows(db) == derived_rows(SLOW)
    assert all(derived_rows(db)[name] for name in ("turn_verdicts", "link_keys", "awaiting", "summaries"))


def new_run(db):
    make(A, *timed(episodes.episode("r", 6)))
    return [A]


def overlapping(db):
    traffic = timed(episodes.episode("r", 9))
    make(A, *traffic[:6])
    make(B, *traffic[3:], *timed(episodes.episode("other", 2)))
    return [A, B]


def name_clash(db):
    traffic = timed(episodes.episode("r", 8))
    make(db, *traffic[1::2])
    make(A, *traffic[::2])
    return [A]


def same_exchanges_in_another_run(db):
    traffic = timed(episodes.episode("r", 4))
    make(db, replace(traffic[1], run="ours"))
    make(A, *traffic)
    return [A]


def look_up_from_elsewhere(db):
    make(A, *timed(replace(each, lookup="a1") for each in episodes.episode("r", 3)))
    make(B, LookupRecord("a1", "", "m", 1.0, StackInfo(name="vllm")))
    return [A, B]


def probe_from_elsewhere(db):
    make(A, *timed([episodes.turn(request=asking(user("Hi")), upstream="http://u")]))
    make(db, LookupRecord("probe-1", "http://u", "m", 1.0, StackInfo(takes_tools=False)))
    return [A]


def linked_out_of_order(db):
    for each in reversed(timed(episodes.episode("r", 3))):
        spool(A, [replace(each, episode_label="task")])
        contents(A)
    return [A]


def left_unlinked_out_of_order(db):
    for each in reversed(timed(episodes.episode("r", 3))):
        spool(A, [each])
        contents(A)
    return [A]


def first_release(db):
    return [Path(shutil.copy(FIRST_RELEASE, A))]


def expect(db, sources):
    if db.exists():
        shutil.copy(db, SLOW)
    return import_slowly(*sources)


@pytest.mark.parametrize(
    "case",
    [
        *(overlapping, name_clash, same_exchanges_in_another_run, look_up_from_elsewhere),
        *(probe_from_elsewhere, linked_out_of_order, left_unlinked_out_of_order, first_release),
    ],
)
def test_it_gives_what_importing_does(db, case):
    sources = case(db)
    expected = expect(db, sources)
    merge_databases(db, sources, print)
    assert contents(db) == expected


@pytest.mark.parametrize(("case", "looks"), [(new_run, False), (new_run, True), (name_clash, True)])
def test_stopped_at_any_step_it_shows_as_incomplete_and_can_be_run_again(db, case, looks, monkeypatch):
    sources = case(db)
    expected = expect(db, sources)
    for last in count(1):
        target = Path(shutil.copy(db, f"{last}.db")) if db.exists() else Path(f"{last}.db")

        def stop(number, last=last):
            if number == last:
                raise KeyboardInterrupt

        try:
            with before_each_step(monkeypatch, stop):
                merge_databases(target, sources, print)
            break
        except KeyboardInterrupt:
            pass
        if looks:
            found = contents(target)
            assert found == expected or all(run.waiting for run in found["runs"])
        moved = [Path(shutil.copy(each, f"moved-{each}")) for each in sources]
        with nullcontext() if looks else no_classifying(monkeypatch):
            merge_databases(target, moved, print)
        assert contents(target) == expected
    assert last > 5


def stop_after_one_batch(db, monkeypatch):
    def stop(number):
        if number == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), before_each_step(monkeypatch, stop):
        merge_databases(db, [A], print)


def test_only_a_source_with_all_of_the_run_finishes_a_stopped_merge(db, monkeypatch):
    traffic = timed(episodes.episode("r", 10))
    make(A, *traffic[:8])
    make(B, *traffic[7:])
    make(SLOW, *traffic[6:8])
    stop_after_one_batch(db, monkeypatch)
    for source in (B, SLOW):
        merge_databases(db, [source], print)
        assert contents(db)["runs"][0].waiting
    make(B, *traffic)
    merge_databases(db, [B], print)
    assert [(run.exchanges, run.waiting) for run in contents(db)["runs"]] == [(10, 0)]


@pytest.mark.parametrize("output", ["out.jsonl", "out.har", "out.parquet", "out.otlp"])
def test_an_export_of_half_a_run_does_not_succeed(db, cli, monkeypatch, output):
    make(db, *timed(episodes.episode("whole", 2)))
    new_run(db)
    stop_after_one_batch(db, monkeypatch)
    half = cli("export", "-o", output)
    assert half.status == 3 and "only part of run r." in half.err and Path(output).exists()
    assert cli("export", "whole", "-o", f"whole-{output}").status == 0


@pytest.mark.parametrize("case", [new_run, name_clash])
def test_a_list_of_turns_is_whole_or_says_that_it_is_not_at_every_step(db, cli, case, monkeypatch):
    sources, seen = case(db), []
    total = len(expect(db, sources)["turns"])

    def look(number):
        if number:
            listed = cli("turns", "--format", "jsonl")
            seen.append((len(listed.out.splitlines()) == total, listed.err.count("INCOMPLETE")))

    with before_each_step(monkeypatch, look):
        merge_databases(db, sources, print)
    assert len(seen) > 5 and set(seen) <= {(True, 0), (False, 1)}
    assert cli("turns").err == ""


def test_every_command_says_how_to_finish_a_stopped_merge(db, cli, monkeypatch):
    def stop(number):
        if number == 2:
            raise KeyboardInterrupt

    new_run(db)
    with before_each_step(monkeypatch, stop):
        stopped = cli("merge", A)
    assert (stopped.status, stopped.err) == (
        3,
        "Interrupted. Nothing is lost: run the same command to go on.\n",
    )
    report = cli("report", "--format", "json")
    assert [each["detail"] for each in report.json["warnings"] if each["code"] == "waiting"] == [
        "2 exchanges"
    ]
    assert report.err.startswith("INCOMPLETE: a merge into run r has not finished.")
    assert cli("merge", db, "--db", B).status == 0
    assert [run.waiting for run in contents(B)["runs"]] == [2]
    assert cli(*report.err.split("`")[1].split()[1:]).status == 0
    assert (cli("runs").err, len(contents(db)["turns"])) == ("", 6)
    assert cli("merge", db, "--db", B).status == 0
    assert contents(B) == contents(db)


@pytest.mark.parametrize("case", [new_run, name_clash])
@pytest.mark.parametrize("run", ["r", "live"])
def test_turns_are_stored_between_its_steps(db, case, run, monkeypatch):
    sources, live, recorded = case(db), iter(timed(episodes.episode(run, 30, seed=1), start=500)), []
    expect(db, sources)

    def record(number):
        if number % 2 and number < 20:
            recorded.append(next(live))
            spool(db, recorded[-1:])
            found = contents(db)
            assert recorded[-1].id in found["exchanges" if run == "r" else "turns"]

    with before_each_step(monkeypatch, record):
        merge_databases(db, sources, print)
    make(SLOW, *recorded)
    assert len(recorded) > 2 and contents(db)["turns"] == contents(SLOW)["turns"]


@pytest.mark.parametrize("pruned", ["old", "r"])
def test_a_prune_between_its_steps_damages_nothing(db, pruned, monkeypatch):
    make(db, *timed(episodes.episode("old", 6)))  # it shares its chunks with the source
    sources = new_run(db)

    def prune(number):
        if number == 2:
            with open_store(db, print) as store:
                store.prune([pruned])

    with (
        before_each_step(monkeypatch, prune),
        pytest.raises(UnfinishedError) if pruned == "r" else nullcontext(),
    ):
        merge_databases(db, sources, print)
    found = contents(db)
    assert [(run.exchanges, run.waiting) for run in found["runs"]] == [(6, 0)]
    assert len(found["exchanges"]) == len(found["turns"]) == 6
