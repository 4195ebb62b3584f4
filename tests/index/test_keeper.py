"""`--keep`: what it deletes, what it must leave, and that nothing piles up."""

import json
import random
import time
from contextlib import closing
from dataclasses import replace
from itertools import count

import pytest

from tests.support.episodes import episode, turn
from tests.support.replies import answering, asking, encoded, tool_call, user
from tests.support.servers import ScriptedUpstream, stored
from tests.support.sockets import response
from turntap.analysis.stored_exchange import read_exchange
from turntap.classify.stack_info import StackInfo
from turntap.index import keeper as keeper_module
from turntap.index.held_runs import try_lock_merging
from turntap.index.indexer import IndexedStore
from turntap.index.keeper import Keeper
from turntap.index.progress import no_progress
from turntap.store import database, unused_rows
from turntap.store.keep_limit import KeepSettings, parse_keep_limit
from turntap.store.keep_scope import describe_keep, save_limit, used_bytes
from turntap.store.prompt_answers import ANSWER_PATH
from turntap.store.recorder import Recorder, new_id
from turntap.store.schema import DERIVED_TABLES
from turntap.store.store import prepare_database
from turntap.wire.exchange import Exchange

pytestmark = pytest.mark.server

HOUR, DAY = 3600, 86400
TABLES = ("exchanges", "chunks", "headers", "lookups", "backlog", *DERIVED_TABLES)


class Rig:
    """A running recorder, and an indexer that is driven by hand."""

    def __init__(self, path, recorder, db):
        self.path, self.recorder, self.db = path, recorder, db
        self.warnings = []
        self.store = IndexedStore(db, path, self.warnings.append, no_progress)

    def write(self, exchanges, age=0, by=None, **fields):
        """Record them a millisecond apart, the first one `age` seconds ago."""
        start, written = time.time() - age, []
        for at, each in enumerate(exchanges):
            moment, connection = start + at / 1000, f"{by or self.recorder.name}.1"
            written.append(replace(each, started=moment, ended=moment, connection=connection, **fields))
            self.recorder.write_exchange(written[-1])
        self.store.catch_up()
        return written

    def keeper(self, limit, min_age=0):
        settings = KeepSettings(parse_keep_limit(limit), "r", min_age)
        return Keeper(self.db, self.path, self.recorder.name, settings, self.warnings.append)

    def keep(self, limit, **options):
        self.store.catch_up()
        self.keeper(limit).work(time.time(), 60, **options)
        return self.kept()

    def kept(self):
        return stored(self.path)

    def counts(self):
        counts = {table: database.read_value(self.db, f"SELECT count(*) FROM {table}") for table in TABLES}
        return {table: number for table, number in counts.items() if number}


@pytest.fixture
def rig(db, monkeypatch):
    monkeypatch.setattr(keeper_module, "FIRST_DELAY", -1)
    monkeypatch.setattr(keeper_module, "_MAX_WORK", 60)
    prepare_database(db)
    with Recorder(db, pytest.fail) as recorder, closing(database.connect(db, create=False)) as connection:
        made = Rig(db, recorder, connection)
        with closing(made.store):
            yield made


@pytest.fixture
def single_steps(monkeypatch):
    """Make each `work(now, 0)` one step, and the steps tiny."""
    clock = count(time.monotonic(), 0.06)
    monkeypatch.setattr(keeper_module, "time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    monkeypatch.setattr(keeper_module, "_DELETE_STEP", 1)
    monkeypatch.setattr(unused_rows, "_SWEEP_STEP", 5)


def test_an_episode_goes_by_its_last_turn_and_goes_whole(rig):
    long = list(episode("r", 4, seed=1))
    begun = rig.write(long[:3], age=3 * DAY)
    rig.write(episode("r", 3, seed=2), age=2 * DAY)
    continued = rig.write(long[3:], age=HOUR)
    assert rig.keep("1d") == begun + continued


def test_it_waits_for_a_merge(rig):
    old = rig.write(episode("r", 2), age=2 * DAY)
    with try_lock_merging(rig.path):
        assert rig.keep("1d") == old
    assert rig.keep("1d") == []


def test_nothing_is_left_of_what_was_deleted(rig):
    rig.recorder.write_lookup("a1", "http://u", "m", time.time() - 3 * DAY, StackInfo(name="ollama", slots=2))
    rig.recorder.write_lookup("a2", "http://u", "m", time.time() - DAY, StackInfo(name="ollama"))
    failing = turn(request=asking(user("Fail")), reply=b"oops", status=500)
    listing = Exchange(id=new_id(), run="r", method="GET", path="/v1/models", status=200)
    exchanges = [*episode("r", 3), failing, replace(failing, id=new_id()), listing]
    first, *_ = rig.write(exchanges, age=2 * DAY, by="gone", lookup="a1", request_headers=[("X-Old", "1")])
    rig.write([turn(path=ANSWER_PATH, source_turn=first.id)], age=2 * DAY, by="gone")
    save_limit(rig.db, "gone", parse_keep_limit("1d"))
    assert rig.counts().keys() >= {"awaiting", "link_keys", "lookups", "settings", "turn_verdicts", "headers"}

    assert (rig.keep("1d"), rig.counts()) == ([], {"lookups": 1})
    assert not rig.db.execute(
        "SELECT * FROM state WHERE name GLOB 'stack *' OR name GLOB '* gone'"
    ).fetchall()


def test_shared_chunks_stay_and_deleted_ones_are_stored_again(rig):
    shared = {"role": "system", "content": random.Random(0).randbytes(3000).hex()}
    old, new = (turn(request=asking(shared, user(word * 400))) for word in ("old ", "new "))
    rig.write([old], age=2 * DAY, request_headers=[("X-Old", "1")])
    kept = rig.write([new])
    assert rig.keep("1d") == kept
    kept += rig.write([replace(old, id=new_id())], request_headers=[("X-Old", "1")])
    assert rig.kept() == kept


@pytest.mark.parametrize("writer", ["indexer", "import"])
def test_each_step_leaves_a_whole_database_while_another_process_writes(rig, single_steps, writer):
    for seed in range(4):
        rig.write(episode("r", 3, seed), age=2 * DAY)
    kept, sizes = [], set()
    with closing(database.connect(rig.path, create=False)) as other:
        rig.db, indexers = other, rig.db
        keeper = rig.keeper("1d")
        for step in range(45):
            keeper.work(time.time(), 0)
            if step % 9 == 8:  # the same bodies as those that are being deleted
                again = [replace(each, run=f"new{step}") for each in episode("r", 3, step // 9)]
                if writer == "import":
                    rig.store.import_records(again)
                kept += again if writer == "import" else rig.write(again)
            found = rig.kept()
            assert len(found) % 3 == 0
            assert [each for each in found if each.run != "r"] == kept
            sizes.add(len(found) - len(kept))
        rig.db = indexers
    assert sizes >= {0, 3, 6, 9}


def test_a_successor_sweeps_what_a_killed_indexer_left(rig, single_steps):
    rig.write(episode("r", 3), age=2 * DAY)
    keeper = rig.keeper("1d")
    for _ in range(2):
        keeper.work(time.time(), 0)
    assert ("exchanges" in rig.counts(), "chunks" in rig.counts()) == (False, True)
    assert (rig.keep("1GB"), rig.counts()) == ([], {})


def delegating():
    """An agent's two turns, a title for them, and a subagent's turn between them."""
    agent, question = {"role": "system", "content": "You are an agent."}, user("Plan a day in Paris.")
    errand = "Find three museums that open on Mondays."
    call = tool_call(json.dumps({"prompt": errand}), call_id="call_1abcdefgh")
    history = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call["id"]}]
    return [
        turn(request=asking(user(f"Give this chat a title: {question['content']}"), tools=())),
        turn(request=asking(agent, question), reply=answering(None, call)),
        turn(request=asking({"role": "system", "content": "You run errands."}, user(errand))),
        turn(request=asking(agent, question, *history)),
    ]


def test_side_calls_stay_and_go_with_their_episode(rig):
    *early, last = delegating()
    kept = rig.write(early, age=2 * DAY) + rig.write([last], age=2 * HOUR)
    assert [each.purpose for each in rig.store.turns()] == ["title", "main", "subagent", "main"]
    assert rig.keep("1d") == kept
    assert rig.keep("1h") == []


def test_a_replayed_episode_stays_until_its_replay_is_pruned(rig, cli):
    source = rig.write(episode("r", 2), age=3 * DAY)
    rig.recorder.start_run("again", "replay")
    replay = rig.write([turn("again", arm="a", source_turn=source[0].id)], age=2 * DAY)
    assert rig.keep("1d") == source + replay
    cli("prune", "again")
    assert rig.keep("1d") == []


def test_only_its_own_run_and_what_had_no_larger_limit_is_deleted(rig):
    for name, limit in {"same": "1d", "less": "1h", "more": "9d", "size": "1MB"}.items():
        save_limit(rig.db, name, parse_keep_limit(limit))
    rig.recorder.start_run("study", "study")
    for age, (run, by) in enumerate(
        [("r", "none"), ("study", "same"), ("named", "none"), ("named", None), ("alice", None)]
        + [(name, name) for name in ("same", "less", "more", "size")]
    ):
        rig.write(episode(run, 1, seed=age), age=3 * DAY - age, by=by)

    assert describe_keep(rig.path, "r", parse_keep_limit("1d")) == [
        "Keeping 1 day: older episodes are deleted for good.",
        "That includes earlier episodes of 3 runs (less, same, r). Deleting begins in 5 s. Ctrl-C stops.",
        "It leaves alone 6 exchanges of 5 runs (size, more, alice, named, study). `turntap prune` deletes runs.",
    ]
    left = ["study", "named", "more", "size"]
    assert [each.run for each in rig.keep("1d")] == left
    assert [run.name for run in rig.store.runs() if run.name != "r"] == [*left[1:], "study"]


def test_an_episode_that_waits_for_a_tool_is_going_on(rig):
    calling = turn(request=asking(user("Run the tests.")), reply=answering(None, tool_call()))
    rig.write([replace(calling, id=new_id())], age=HOUR, episode_label="given up")
    rig.write(episode("r", 1), age=600)
    kept = rig.write([calling], age=500)
    assert rig.keep("1m") == kept


def test_a_request_in_flight_holds_the_episodes_that_it_may_continue(rig):
    rig.write(episode("r", 1, seed=1), age=3 * HOUR)
    first, second = episode("r", 2)
    kept = rig.write([first], age=2 * HOUR)
    rig.recorder.begin(replace(second, started=kept[0].ended + 1))
    rig.write(episode("r", 1, seed=2), age=HOUR)
    assert rig.keep("1m") == kept


def test_an_episode_stays_until_the_feed_has_seen_it(rig):
    kept = rig.write(episode("r", 2), age=3 * DAY)
    rig.write(episode("r", 1, seed=1), age=2 * DAY)
    assert rig.keep("1d", may_delete=lambda seqs: 2 not in seqs) == kept


def test_an_episode_stays_for_the_least_age_that_spans_need(rig):
    rig.write(episode("r", 1, seed=1), age=200)
    kept = rig.write(episode("r", 1), age=100)
    rig.keeper("10s", min_age=150).work(time.time(), 60)
    assert rig.kept() == kept


def test_another_running_recorder_has_an_hour_to_feed_its_subscribers(rig):
    with Recorder(rig.path, pytest.fail) as other:
        rig.write(episode("r", 1, seed=1), age=2 * HOUR, by=other.name)
        kept = rig.write(episode("r", 1), age=600, by=other.name)
        assert rig.keep("1m") == kept
    assert rig.keep("1m") == []


def test_a_lookup_stays_while_its_recorder_may_name_it_again(rig):
    for age, name in ((3 * DAY, "a1"), (2 * DAY, "a2")):
        rig.recorder.write_lookup(name, "http://u", "m", time.time() - age, StackInfo(name="ollama"))
        rig.write(episode("r", 1, seed=age), age=age, lookup=name)
    for name, asked in (("a3", time.time() - DAY), ("a4", time.time() - HOUR)):  # no turn has named these
        rig.recorder.write_lookup(name, "http://u", "m", asked, StackInfo(name="ollama"))
    rig.recorder.write_probe("http://u", "m", 1.0, StackInfo(name="ollama"))
    assert rig.keep("1d") == []
    assert [name[:5] for (name,) in rig.db.execute("SELECT id FROM lookups")] == ["a2", "a4", "probe"]


def test_a_size_is_held_by_deleting_the_oldest_and_little_more(rig):
    keeper, written = rig.keeper("1MB"), []
    for seed in range(90):
        written += rig.write(episode("r", 2, seed, size=10_000), age=DAY - seed)
        keeper.work(time.time(), 60)
    kept = rig.kept()
    assert kept == written[-len(kept) :]
    assert len(kept) % 2 == 0 < len(written) - len(kept)
    assert 750_000 < used_bytes(rig.db) < rig.path.stat().st_size <= 1_000_000
    assert rig.warnings == []


def test_a_database_far_over_its_size_is_not_cut_too_far(rig):
    rig.write([each for seed in range(150) for each in episode("r", 1, seed, size=20_000)], age=DAY)
    assert used_bytes(rig.db) > 3_000_000
    keeper = rig.keeper("1MB")
    for _ in range(12):
        keeper.work(time.time(), 60)
    assert 700_000 < used_bytes(rig.db) < 950_000


def test_a_size_that_cannot_be_met_warns_once_and_spares_what_is_going_on(rig):
    big = turn("other", request=asking(user(random.Random(0).randbytes(1_100_000).hex())))
    kept = rig.write([big, *episode("other", 4)], age=DAY, by="none") + rig.write(episode("r", 2), age=60)
    assert "count towards the limit" in describe_keep(rig.path, "r", parse_keep_limit("1MB"))[3]
    assert rig.keep("1MB") == kept
    (warning,) = rig.warnings
    assert "which is over the 1 MB of --keep" in warning


def test_a_new_limit_leaves_time_for_ctrl_c(rig, monkeypatch):
    monkeypatch.undo()
    kept, limit = rig.write(episode("r", 1), age=DAY), parse_keep_limit("30m")
    assert describe_keep(rig.path, "r", limit)[1].endswith("Deleting begins in 5 s. Ctrl-C stops.")
    rig.keeper("30m").work(time.time(), 60)
    assert rig.kept() == kept


def test_a_replay_goes_on_past_turns_that_are_deleted_meanwhile(rig, cli):
    for seed in range(4):
        rig.write(episode("r", 1, seed), age=2 * DAY)
    [kept] = rig.write(episode("r", 1, seed=4), age=HOUR)

    def delete_and_answer(_, peer):
        with closing(database.connect(rig.path, create=False)) as other:
            settings = KeepSettings(parse_keep_limit("1d"), "r")
            Keeper(other, rig.path, rig.recorder.name, settings, pytest.fail).work(time.time(), 60)
        peer.send(response(encoded(answering("Hi"))))

    with ScriptedUpstream(delete_and_answer) as upstream:
        result = cli("replay", "r", "--to", upstream.url, "--no-identify", "--concurrency", 1)
    assert kept.id in {each.source_turn for each in rig.kept()}
    assert "deleted by --keep" in " ".join((result.out + result.err).split())


def test_a_diagnosis_goes_on_without_the_request_of_a_deleted_turn(rig):
    rig.write(episode("r", 1), age=2 * DAY)
    [listed] = rig.store.turns()
    rig.keep("1d")
    assert read_exchange(rig.store, listed) is None
    assert "deleted by --keep" in rig.warnings[0]
