"""The endpoints of an episode's page: its outline and its transcript."""

import json
import sqlite3
from contextlib import closing
from urllib.parse import urlencode

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, chunk, exchange, sse, tool_call, user
from tests.viewer import coding_session as session
from tests.viewer.long_episode import long_episode
from turntap.index.open_store import open_store
from turntap.viewer import transcript
from turntap.viewer.outline import get_outline
from turntap.viewer.query import QueryParams
from turntap.viewer.transcript import get_transcript


def ask(db, endpoint, turn_id, **params):
    with open_store(db, print) as store:
        return endpoint(store, QueryParams(urlencode({"id": turn_id, **params})))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    db = tmp_path_factory.mktemp("episode") / "session.db"
    return db, session.record_session(db)


def test_each_message_comes_once_whatever_the_size_of_a_piece(recorded):
    turns = ask(recorded[0], get_transcript, recorded[1])["turns"]
    pieces = [ask(recorded[0], get_transcript, recorded[1], start=at, count=7) for at in range(0, 49, 7)]
    assert [turn for piece in pieces for turn in piece["turns"]] == turns
    assert len(turns) == 40
    assert [message["text"] for turn in turns for message in turn["messages"]].count(session.TASK) == 1
    assert json.dumps(turns).count("RATE_5_0 =") == 1
    for turn in turns:
        assert list(turn["results"]) == [str(position) for position in range(len(turn["reply"]["calls"]))]
    assert "1 failed" in turns[0]["results"]["0"]["text"]
    assert turns[0]["results"]["1"]["text"].startswith("def total")


def test_what_happened_is_marked_on_its_turn(recorded):
    turns = dict(enumerate(ask(recorded[0], get_transcript, recorded[1])["turns"], 1))

    def having(name):
        return {number: turn[name] for number, turn in turns.items() if turn[name]}

    assert list(having("attempts")) == [session.RETRIED]
    assert having("repairs") == {session.REPAIRED: ["handed over a call that was left in text"]}
    assert having("side_call") == {session.COMPACTION: "compaction"}
    assert list(having("dropped")) == [session.COMPACTION + 1]
    sides = {number: [side["purpose"] for side in each] for number, each in having("sides").items()}
    assert sides == {1: ["title"], session.SUBAGENT: ["subagent"]}
    assert [fault["code"] for fault in turns[session.INVALID]["faults"]] == ["wrong_arg_type"]
    assert not turns[session.REPAIRED]["faults"]


def test_the_outline_names_the_faults_and_the_times(recorded):
    outline = ask(recorded[0], get_outline, recorded[1])
    assert outline["task"] == session.TASK
    assert [fault["code"] for fault in outline["faults"]] == ["wrong_arg_type", "prompt_prefix_changes"]
    assert outline["faults"][0]["position"] == session.INVALID - 1
    first, retried = outline["turns"][0], outline["turns"][session.RETRIED - 1]
    assert first["context"] == 32_768
    assert first["times"] == pytest.approx([first["prompt"] * 0.0007, 65 * 0.035, 0.02, 0], abs=0.001)
    assert retried["times"][3] == pytest.approx(4.6)


def test_a_time_that_the_server_did_not_split_is_not_passed_off_as_its_own(db):
    times = {"started": 10, "first_byte": 13, "ended": 14}
    streamed = exchange(asking(user("A")), sse(chunk(content="Hi"), chunk("stop")), **times)
    whole = exchange(asking(user("B")), answering("Hi"), **times)
    failed = exchange(asking(user("C")), {"error": "No"}, status=500, **times)
    turns = [ask(db, get_outline, each)["turns"][0] for each in record(db, streamed, whole, failed)]
    assert [(turn["times"], turn["estimated"]) for turn in turns] == [
        ([3, 1, 0, 0], True),
        ([0, 0, 4, 0], False),
        ([0, 0, 0, 4], False),
    ]
    assert turns[0]["cached"] is None


def test_a_fault_in_a_subagent_shows_in_its_parent(db):
    task = "Look up the weather of three cities in France."
    parent, _ = record(
        db,
        exchange(reply=answering(None, tool_call(json.dumps({"city": task})))),
        exchange(asking(user(task)), answering(None, tool_call(name="no_such_tool"))),
    )
    outline = ask(db, get_outline, parent)
    assert [(each["code"], each["in_side_calls"]) for each in outline["faults"]] == [("hallucinated_tool", 1)]
    assert outline["turns"][0]["faulty"]


def test_a_second_branch_shows_only_the_results_that_differ(db):
    reply = answering(None, tool_call(call_id="call_abcdefgh"))
    history = [user("Weather?"), reply["choices"][0]["message"]]

    def going_on(result, text):
        answer = {"role": "tool", "tool_call_id": "call_abcdefgh", "content": result}
        return exchange(asking(*history, answer, user(text)), answering(f"About {text}"))

    later = [going_on("Sunny", "one"), going_on("Sunny", "two"), going_on("Rain", "three")]
    first, *_ = record(db, exchange(asking(history[0]), reply), *later)
    turns = ask(db, get_transcript, first)["turns"]
    assert turns[0]["results"]["0"]["text"] == "Sunny"
    shown = [(turn["continues"], [each["text"] for each in turn["messages"]]) for turn in turns[1:]]
    assert shown == [(None, ["one"]), (0, ["two"]), (0, ["Rain", "three"])]


def test_a_piece_reads_only_the_requests_around_it(db, monkeypatch):
    first, *_ = record(db, *long_episode(60))
    parsed, parse = [], transcript.parse_exchange
    monkeypatch.setattr(transcript, "parse_exchange", lambda each: parsed.append(each) or parse(each))
    assert len(ask(db, get_transcript, first, start=30, count=5)["turns"]) == 5
    assert len(parsed) == 7


def test_a_damaged_turn_says_so_and_the_others_are_shown(db):
    ids = record(db, *long_episode(6))
    ask(db, get_outline, ids[0])
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE exchanges SET notes = '{' WHERE id = ?", (ids[4],))
    turns = ask(db, get_transcript, ids[0])["turns"]
    assert "is damaged" in turns[4]["unread"]
    assert not turns[1]["unread"]
    assert "part 1" in turns[1]["results"]["0"]["text"]


def test_the_task_is_found_among_the_harness_s_notes(db):
    openings = [
        [user("<system-reminder>Be brief.</system-reminder>\nFix it.\n\n# Rules")],
        [user("Fix it."), user("[SYSTEM] Call submit when done.")],
        [user("[SYSTEM] Only this.")],
    ]
    ids = record(db, *(exchange(asking(*each), answering("No.")) for each in openings))
    assert [ask(db, get_outline, each)["task"] for each in ids] == [
        "Fix it.",
        "Fix it.",
        "[SYSTEM] Only this.",
    ]


def test_a_replay_says_so_and_misses_no_result(db):
    (source,) = record(db, exchange(reply=answering(None, tool_call())))
    again = exchange(reply=answering(None, tool_call()), source_turn=source, repeat=1, arm="one/m/native")
    (replay,) = record(db, again, run="again")
    assert [ask(db, get_outline, each)["replayed"] for each in (source, replay)] == [False, True]
    missing = [ask(db, get_transcript, each)["turns"][0]["no_result"] for each in (source, replay)]
    assert missing == ["No later request was recorded.", False]
