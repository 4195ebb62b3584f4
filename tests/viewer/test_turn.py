"""The endpoints for one turn: its attempts, changes, raw bytes, curl command and replays."""

import json
import subprocess

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import ScriptedUpstream
from tests.viewer.client import fetch, get_json, turn_ids

pytestmark = pytest.mark.server


def test_each_attempt_has_its_own_reply(long_run):
    turn = turn_ids(long_run)[27]
    attempts = get_json(long_run, "turn", id=turn)["attempts"]
    assert [each["outcome"] for each in attempts] == ["server_error", "timeout", "native_call"]
    assert "unexpectedly stopped" in get_json(long_run, "conversation", id=turn, attempt=1)["reply"]["error"]
    assert get_json(long_run, "conversation", id=turn)["reply"]["calls"][0]["name"] == "read_file"
    assert get_json(long_run, "changes", id=turn, attempt=2)["changes"] == []
    added = get_json(long_run, "changes", id=turn)["changes"]
    assert [(each["path"], each["kind"]) for each in added] == [
        ("messages[54]", "added"),
        ("messages[55]", "added"),
    ]


def test_arguments_and_bytes_are_shown_as_written(db, start_ui):
    calls = tool_call('{"city": "Oslo", "days": 9007199254740993}'), tool_call('{"city": ', call_id="call_2")
    good, junk = record(
        db, exchange(reply=answering(None, *calls)), exchange(b"\xff{", b"\x00\xfe", status=400)
    )
    ui = start_ui()
    exact, broken = get_json(ui, "turn", id=good)["calls"]
    assert exact["fields"][1]["text"] == "9007199254740993"
    assert (broken["raw"], broken["errors"]) == ('{"city": ', ["unparseable_arguments"])
    assert fetch(ui, f"/api/body?id={junk}&part=response").body == b"\x00\xfe"
    assert [part["text"] for part in get_json(ui, "raw", id=junk)["parts"]] == ["\\xff{", "\\x00\\xfe"]
    assert "\\0377{" in get_json(ui, "curl", id=junk)["command"]


def test_the_curl_command_sends_what_the_stack_got(db, start_ui, tmp_path):
    sent = asking(user("It's $(echo HOME) and `echo this`"), tools=())
    [turn] = record(
        db, exchange(reply=answering("Hi"), channel="text", sent_body=encoded(sent)), upstream="box"
    )
    assert "--config" in get_json(start_ui(), "curl", 400, id=turn)["error"]["message"]
    with ScriptedUpstream() as upstream:
        (tmp_path / "turntap.toml").write_text(f'[upstreams.box]\nurl = "{upstream.url}"')
        command = get_json(start_ui(), "curl", id=turn)["command"]
        subprocess.run(["sh", "-c", f"{command} --noproxy '*'"], check=True, capture_output=True)
    [got] = upstream.requests
    assert (got.path, json.loads(got.body)) == ("/v1/chat/completions", sent)


def test_replays_are_listed_with_their_source_even_after_it_is_pruned(db, start_ui, cli):
    [source] = record(db, exchange(reply=answering("No.")))
    ids = record(
        db, *(exchange(reply=answering("Hi"), source_turn=source, arm=arm) for arm in "ab"), run="again"
    )
    ui = start_ui()
    for turn in (source, ids[1]):
        found = get_json(ui, "replays", id=turn)
        assert (found["source"]["id"], [each["id"] for each in found["replays"]]) == (source, ids)
    assert cli("prune", "source").status == 0
    assert get_json(ui, "replays", id=ids[0])["source"] is None
