"""The feed gives each of a recorder's turns once, with the verdict that the database ends up with."""

import copy
import math
import time
from contextlib import closing

import pytest

from tests.support.episodes import turn
from tests.support.labelled import EPISODES, episode_records
from tests.support.replies import TAGGED_CALL, answering, asking, tool_call, user
from turntap.classify.stack_info import StackInfo
from turntap.index.indexer_process import open_recorder
from turntap.index.open_store import open_store
from turntap.index.subscriptions import Subscription
from turntap.index.turn_feed import FeedPosition, TurnFeed
from turntap.store import database


class Rig:
    """A recorder and its feed, on a clock that the test moves."""

    def __init__(self, db, recorder, monkeypatch):
        self.db, self.recorder, self.now = db, recorder, time.time()
        monkeypatch.setattr(time, "time", lambda: self.now)
        self.feed = TurnFeed(db, recorder.name, FeedPosition.at_end_of(db))

    def begin(self, request=None, reply=None, **fields):
        self.now += 0.1
        exchange = turn("r", request, reply, **{"connection": f"{self.recorder.name}.1"} | fields)
        self.recorder.begin(exchange)
        return exchange

    def end(self, exchange):
        exchange.ended = self.now
        self.recorder.end(exchange, exchange.response_body)
        return exchange

    def send(self, *arguments, **fields):
        return self.end(self.begin(*arguments, **fields))

    def read(self, *, after=0.0, index=True):
        self.now += after
        if index:
            with open_store(self.db, print, create=True):
                pass
        with closing(database.connect(self.db, create=False)) as db:
            batches = list(self.feed.read(db, self.now))
        self.unsettled = [each.outcome for each in batches[-1].unsettled]
        return [each for batch in batches for each in batch.settled]

    def outcomes(self, **options):
        return [each.outcome for each in self.read(**options)]

    def restart(self):
        self.feed = TurnFeed(self.db, self.recorder.name, copy.deepcopy(self.feed.position))


@pytest.fixture
def rig(db, recorder, monkeypatch):
    with recorder() as writing:
        yield Rig(db, writing, monkeypatch)


def sdk(retry_count):
    return {"request_headers": [("X-Stainless-Retry-Count", str(retry_count))]}


def test_an_answered_turn_comes_at_once_and_only_once(rig):
    sent = rig.send()
    rig.send(asking(user("Another recorder's")), connection="ffffffff.1")
    rig.send(path="/v1/models", method="GET")
    assert [each.id for each in rig.read()] == [sent.id]
    assert rig.read(after=1000) == []


def test_a_failure_is_held_for_the_retry_window(rig):
    rig.send(status=500)
    assert (rig.read(after=119), rig.unsettled) == ([], ["server_error"])
    assert (rig.outcomes(after=2), rig.unsettled) == (["server_error"], [])


def test_a_retry_that_succeeds_makes_one_turn(rig):
    rig.send(status=500)
    assert rig.read(after=5) == []
    rig.send()
    assert [each.attempt_outcomes for each in rig.read()] == [["server_error", "no_call"]]
    assert rig.read(after=1000) == []


def test_exhaustion_comes_when_it_is_no_longer_provisional(rig):
    for _ in range(3):
        rig.send(status=500)
        assert rig.read(after=30) == []
    assert [(each.outcome, each.provisional) for each in rig.read(after=100)] == [("retry_exhaustion", False)]


def test_a_retry_that_outlasts_the_window_is_awaited_but_a_later_request_is_not(rig):
    rig.send(status=500)
    retry = rig.begin()
    assert rig.read(after=600) == []
    rig.end(retry)
    assert rig.outcomes() == ["no_call"]

    rig.send(asking(user("Another")), status=500)
    rig.now += 121
    rig.begin(asking(user("Unrelated")))
    assert rig.outcomes() == ["server_error"]


def test_a_request_that_never_ends_does_not_hold_a_turn_for_ever(rig):
    rig.send(status=500)
    rig.begin(asking(user("Stuck")))
    assert rig.read(after=1800) == []
    assert rig.outcomes(after=200) == ["server_error"]


def test_an_sdk_may_retry_a_reply_that_it_never_got(rig):
    rig.send(**sdk(0))
    assert rig.read(after=0.4) == []
    retry = rig.begin(None, answering(None, tool_call()), **sdk(1))
    assert rig.read(after=60) == []
    rig.end(retry)
    assert rig.outcomes(after=3) == ["native_call"]

    rig.send(asking(user("Another")), **sdk(0))
    rig.begin(asking(user("No retry")), **sdk(0))
    assert rig.outcomes(after=1.1) == ["no_call"]


@pytest.mark.parametrize("is_run", [True, False])
def test_a_text_call_waits_to_see_whether_it_is_run(rig, is_run):
    rig.send(asking(user("Weather?")), answering(TAGGED_CALL))
    assert rig.read(after=5) == []
    if is_run:
        rig.send(asking(user("Weather?"), {"role": "assistant", "content": TAGGED_CALL}, user("Rain.")))
    first, *_ = rig.read(after=0 if is_run else 120)
    assert [each.code for each in first.findings] == ([] if is_run else ["call_ignored"])


def test_a_late_look_up_is_awaited_but_not_for_long(rig):
    rig.send(lookup="late")
    assert rig.read(after=4) == []
    rig.recorder.write_lookup("late", "", "m", rig.now, StackInfo(name="vllm", context_size=4096))
    assert [each.stack.name for each in rig.read(after=1)] == ["vllm"]

    rig.send(asking(user("Another")), lookup="never")
    assert [each.stack.name for each in rig.read(after=16)] == ["unknown"]


def test_a_new_feed_goes_on_from_a_position(rig):
    sent = [
        rig.send(asking(user(f"Task {number}")), status=500 if number % 400 else 200) for number in range(600)
    ]
    first = rig.read()
    rig.restart()
    assert len(first) == 2
    assert sorted(each.id for each in first + rig.read(after=200)) == sorted(each.id for each in sent)


def test_a_turn_that_is_deleted_while_held_keeps_its_last_verdict(rig, store):
    rig.send(status=500)
    rig.send(asking(user("Answered")))
    assert rig.outcomes() == ["no_call"]
    store.prune(["r"])
    rig.send(asking(user("Later")), answering(None, tool_call()))
    assert rig.outcomes() == ["server_error", "native_call"]
    assert rig.read(after=1000) == []


def test_a_restored_backup_does_not_bring_its_turns_again(rig, db):
    rig.send()
    rig.read()
    backup = db.read_bytes()
    rig.send(asking(user("Second")))
    rig.read()
    db.write_bytes(backup)
    assert rig.read(index=False) == []
    third = rig.send(asking(user("Third")))
    assert [each.id for each in rig.read()] == [third.id]


@pytest.mark.parametrize("is_restarted", [False, True])
def test_an_import_that_renumbers_the_run_does_not_bring_its_turns_again(rig, store, is_restarted):
    earlier = turn("r", asking(user("Imported")), connection="ffffffff.1")
    for wait in (500, 1):
        rig.send(asking(user(f"Wait {wait}")))
        assert len(rig.read(after=wait)) == 1
    if is_restarted:
        rig.restart()
    assert store.import_records([earlier]).added == 1
    last = rig.send(asking(user("Last")))
    assert [each.id for each in rig.read()] == [last.id]


def test_a_clock_that_is_set_back_loses_no_turn(rig):
    rig.send()
    assert len(rig.read()) == 1
    rig.read(after=-3600)
    rig.send(asking(user("Second")))
    assert len(rig.read()) == 1


def test_an_exchange_that_got_no_verdict_is_counted_as_such(rig, db):
    rig.send()
    with open_store(db, print), closing(database.connect(db, create=False)) as connection:
        connection.executescript(
            "DELETE FROM verdicts; DELETE FROM links; INSERT INTO unclassified VALUES (1, '')"
        )
        assert [each.unclassified for _ in range(2) for each in rig.feed.read(connection, rig.now)] == [1, 0]


def test_nothing_is_given_or_dropped_while_it_is_classified_again(rig, db):
    rig.send(status=500)
    rig.read()
    with closing(database.connect(db, create=False)) as connection, database.transaction(connection):
        database.reset_derived_tables(connection)
    rig.send(asking(user("Second")))
    assert rig.read(after=200, index=False) == []
    assert rig.outcomes() == ["server_error", "no_call"]


def test_all_is_final_once_the_recorder_has_stopped(rig):
    rig.send(status=500)
    rig.read()
    with closing(database.connect(rig.db, create=False)) as db:
        assert [len(batch.settled) for batch in rig.feed.read(db, math.inf)] == [1]


def test_each_labelled_turn_comes_with_the_verdict_that_it_ends_up_with(rig, store):
    given = []
    for episode in EPISODES.values():
        lookup, exchanges = episode_records(episode)
        rig.recorder.write_lookup(*lookup)
        for each in exchanges:
            each.started, each.connection = rig.now + 1, rig.recorder.name
            rig.now += 2
            rig.recorder.begin(each)
            rig.end(each)
            store.catch_up()
            given += rig.read(index=False)
    early = len(given)
    given += rig.read(after=1000)
    assert early > len(given) / 2
    assert sorted(given, key=lambda each: each.started) == list(store.turns())


class Lister:
    def __init__(self, warn, fails):
        self.fails = fails

    def take(self, store, batch):
        if self.fails:
            raise ValueError("a bug")
        return [each.id for each in batch.settled]

    def close(self):
        pass


@pytest.mark.server
def test_subscribers_get_every_turn_up_to_the_last_and_one_that_fails_stops_no_other(
    db, warnings, monkeypatch, pytestconfig
):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath))
    name, given = "tests.index.test_turn_feed:Lister", []
    subscriptions = [Subscription(name, {"fails": True}), Subscription(name, {"fails": False}, given.extend)]
    with open_recorder(db, warnings.append, print_turns=False, subscriptions=subscriptions) as recorder:
        recorder.write_exchange(failed := turn(status=500, connection=recorder.name))
    assert given == [failed.id]
    assert warnings == ["Some turns are recorded, but left out of metrics or traces: ValueError('a bug')"]
