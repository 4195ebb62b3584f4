"""An exchange that crashes or stalls the classifier costs only itself. The crashes and the limits are real."""

import ctypes
import os
import re
import signal
import sys
import time

import pytest

from tests.support import replies
from tests.support.episodes import episode, turn
from tests.support.servers import stored
from turntap import api, classify
from turntap.classify.stack_info import StackInfo
from turntap.export.redaction import redactor
from turntap.index import backlog, classifier, indexer, isolated_classifier, process_limits, set_aside
from turntap.index.open_store import open_store

FAILURES = {
    "SIGSEGV": lambda: ctypes.string_at(0),
    "SIGABRT": os.abort,
    "was killed": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "ran out of memory": lambda: bytes(process_limits.MAX_ADDED_MEMORY + 2**28),
    "processor time": lambda: re.match("(a+)+b", "a" * 60),
}
if sys.platform != "linux":
    del FAILURES["ran out of memory"]


@pytest.fixture
def poison(monkeypatch):
    """Makes the classifier run a function when it meets an exchange with the label "poison"."""
    original, our_pid = classifier.classify_exchange, os.getpid()

    def install(fail):
        def faulty(exchange, *rest):
            if exchange.episode_label == "poison" and exchange.request_body:
                assert os.getpid() != our_pid, "The command's own process classified it."
                fail()
            return original(exchange, *rest)

        for module in (classifier, redactor):
            monkeypatch.setattr(module, "classify_exchange", faulty)

    monkeypatch.setattr(process_limits, "MAX_SECONDS", 0.5)
    return install


@pytest.fixture
def recorded(recorder):
    """Three turns of an episode, with the poisoned exchange before the last."""
    *first, last = episode("r", 3)
    exchanges = [*first, turn(episode_label="poison", lookup="late"), last]
    with recorder() as writing:
        for order, exchange in enumerate(exchanges):
            exchange.started = exchange.ended = first[0].ended + order
            writing.write_exchange(exchange)
    return exchanges


@pytest.mark.parametrize("reason", FAILURES)
def test_the_first_command_sets_it_aside_whole_and_says_why(recorded, poison, cli, db, reason):
    poison(FAILURES[reason])
    result = cli("turns", "--format", "jsonl")
    assert (result.status, reason in result.err, recorded[2].id[:12] in result.err) == (0, True, True)
    assert [each["episode"] for each in result.lines] == [recorded[0].id] * 3
    assert stored(db) == recorded


def test_the_other_commands_work_and_give_the_reason(recorded, poison, cli):
    poison(os.abort)
    assert len(list(api.turns())) == 3
    for command in (
        ["runs"],
        ["turns"],
        ["report", "--format", "json"],
        ["diagnose"],
        ["show", recorded[2].id],
    ):
        result = cli(*command)
        assert (result.status, "SIGABRT" in result.out + result.err) == (2 if "show" in command else 0, True)
    redacted = cli("export", "--strip-text")
    assert (redacted.status, "Left out the bodies of 1 exchange" in redacted.err) == (0, True)


def test_import_merge_and_classifying_again_set_it_aside(recorded, poison, cli, db, monkeypatch):
    poison(os.abort)
    assert cli("export", "--output", "all.jsonl").status == 0
    assert cli("import", "all.jsonl", "--db", "imported.db").status == 0
    assert cli("merge", db, "--db", "merged.db").status == 0
    monkeypatch.setattr(classify, "VERSION", classify.VERSION + 1)
    for path in ("imported.db", "merged.db", db):
        assert cli("report", "--format", "json", "--db", path).json["unclassified"] == 1
        assert len(list(api.turns(db=path))) == 3


def test_a_crash_after_a_late_look_up_holds_nothing_up(recorded, recorder, poison, cli):
    assert cli("runs").err == ""
    poison(os.abort)
    with recorder() as writing:
        writing.write_lookup("late", "u", "m", 0.0, StackInfo(name="vllm"))
        writing.write_exchange(turn())
    result = cli("turns", "--format", "jsonl")
    assert (len(result.lines), "SIGABRT" in result.err) == (5, True)


def test_a_worker_that_stalls_is_ended_too(recorded, poison, cli, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import re\n"
        "from turntap.index import classifier, process_limits\n"
        "process_limits.MAX_SECONDS, original = 0.5, classifier.classify_exchange\n"
        "stall = lambda each: each.episode_label and re.match('(a+)+b', 'a' * 60)\n"
        "classifier.classify_exchange = lambda each, *rest: stall(each) or original(each, *rest)\n"
    )
    assert cli("runs").status == 0
    poison(FAILURES["processor time"])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *sys.path]))
    monkeypatch.setattr(backlog, "MIN_FOR_WORKERS", 1)
    monkeypatch.setattr(backlog, "usable_cores", lambda: 2)
    monkeypatch.setattr(classify, "VERSION", classify.VERSION + 1)
    result = cli("turns", "--format", "jsonl")
    assert (len(result.lines), "processor time" in result.err) == (3, True)


def test_time_asleep_does_not_count(recorded, poison, cli, monkeypatch):
    monkeypatch.setattr(indexer, "_PATIENCE_UNDER_LOCK", 0.1)
    poison(lambda: time.sleep(process_limits.MAX_SECONDS + 0.1))
    result = cli("turns", "--format", "jsonl")
    assert (len(result.lines), result.err) == (4, "")


def test_a_child_that_hangs_without_working_is_given_up(recorded, poison, cli, monkeypatch):
    monkeypatch.setattr(indexer, "_PATIENCE_UNDER_LOCK", 0.1)
    monkeypatch.setattr(isolated_classifier, "_SILENCE_PER_SECOND", 1)
    poison(lambda: os.kill(os.getpid(), signal.SIGSTOP))
    result = cli("turns", "--format", "jsonl")
    assert (len(result.lines), "killed or stopped" in result.err) == (3, True)


def test_a_child_that_is_killed_a_few_times_costs_no_exchange(recorded, poison, cli, tmp_path):
    kills = [tmp_path / f"kill {number}" for number in range(3)]

    def die_three_times():
        for kill in kills:
            if not kill.exists():
                kill.touch()
                os.kill(os.getpid(), signal.SIGKILL)

    poison(die_three_times)
    result = cli("turns", "--format", "jsonl")
    assert (len(result.lines), result.err, kills[-1].exists()) == (4, "", True)


def test_an_exchange_that_was_killed_each_time_is_tried_again_later(recorded, poison, turns, monkeypatch):
    poison(FAILURES["was killed"])
    assert [len(turns()), len(turns())] == [3, 3]
    poison(lambda: None)
    assert len(turns()) == 3  # the second command has just tried it
    monkeypatch.setattr(set_aside, "_RETRY_INTERVAL", 0)
    monkeypatch.setattr(set_aside, "_RETRY_SECONDS", 60)
    assert [each["id"] for each in turns()] == [each.id for each in recorded]


def test_a_later_try_is_one_try_and_is_not_waited_for(recorded, poison, turns, tmp_path, monkeypatch):
    poison(FAILURES["was killed"])
    assert len(turns()) == 3
    notes = tmp_path / "notes"

    def hang():
        with notes.open("a", buffering=1) as file:
            print("began", file=file)
            time.sleep(30)
            print("finished", file=file)

    poison(hang)
    monkeypatch.setattr(process_limits, "MAX_SECONDS", 60)
    monkeypatch.setattr(set_aside, "_RETRY_SECONDS", 3)
    assert (len(turns()), notes.read_text()) == (3, "began\n")


@pytest.mark.parametrize("others", [0, 1])
def test_its_run_is_never_called_healthy_or_empty(recorder, poison, cli, caplog, others):
    poison(os.abort)
    healthy = replies.answering(None, replies.tool_call())
    with recorder() as writing:
        for exchange in (turn(episode_label="poison"), *(turn(reply=healthy) for _ in range(others))):
            writing.write_exchange(exchange)
        writing.write_exchange(turn("healthy", reply=healthy))
    assert "nothing wrong" in cli("diagnose", "healthy").out
    formats = ("table", "md", "json", "jsonl", "csv")
    commands = [[name, "r", "--format", each] for name in ("diagnose", "report", "turns") for each in formats]
    for command in (*commands, ["replay", "r", "--to", "ollama", "--dry-run", "--no-identify"]):
        result = cli(*command)
        said = result.out + result.err
        assert "NOT CLASSIFIED" in said, command
        assert not re.search("nothing wrong|is empty", said), command
    assert (len(list(api.turns("r"))), "NOT CLASSIFIED" in caplog.text) == (others, True)


def test_the_child_holds_no_file_of_ours_and_ends_with_the_store(recorded, db):
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    with open_store(db, print) as store:
        pid = store._isolated._child.pid
        os.close(writing)
        assert os.read(reading, 1) == b""
    os.close(reading)
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def refuse_to_fork():
    raise BlockingIOError


def test_where_no_process_can_be_started_the_work_is_still_done(recorded, turns, monkeypatch):
    monkeypatch.setattr(os, "fork", refuse_to_fork)
    assert len(turns()) == 4


def test_where_no_process_can_be_started_a_lack_of_memory_costs_one_exchange(recorded, cli, monkeypatch):
    original = classifier.classify_exchange

    def greedy(exchange, *rest):
        return bytes(1 << 60) if exchange.episode_label else original(exchange, *rest)

    monkeypatch.setattr(classifier, "classify_exchange", greedy)
    monkeypatch.setattr(os, "fork", refuse_to_fork)
    result = cli("turns", "--format", "jsonl")
    assert (len(result.lines), "ran out of memory" in result.err) == (3, True)
