"""Files of other programs. tests/proxy/test_mitm.py has real mitmproxy write some."""

import json
from base64 import b64encode
from pathlib import Path

import pytest

from tests.support.replies import answering, asking, chunk, encoded, sse, tool_call, user
from tests.support.servers import stored
from turntap.errors import InputError
from turntap.export.importing import read_file

KEY = "sk-0123456789abcdef"
URL = "https://llm.example/v1/chat/completions"
CALLING = encoded(answering(None, tool_call()))


def pairs(*lines):
    return [{"name": name, "value": value} for name, value in lines]


def entry(second=0, url=URL, request=None, sent=(), status=200, headers=(), **response):
    body = json.dumps(request or asking(user(f"Question {second}")))
    return {
        "startedDateTime": f"2026-01-02T03:04:{second:02}.000+01:00",
        "time": 250.5,
        "request": {"method": "POST", "url": url, "headers": pairs(*sent), "postData": {"text": body}},
        "response": {"status": status, "headers": pairs(*headers), "content": {"text": CALLING.decode()}}
        | response,
    }


def write(*entries, creator="WebInspector"):
    log = {"version": "1.2", "creator": {"name": creator}, "entries": entries}
    Path("chat.har").write_text(json.dumps({"log": log}, indent=2), encoding="utf-8-sig")


@pytest.mark.parametrize(
    ("changes", "outcome", "cause"),
    [
        ({"headers": [("content-encoding", "br")], "sent": [(":authority", "x")]}, "native_call", None),
        ({"content": {"text": b64encode(CALLING).decode(), "encoding": "base64"}}, "native_call", None),
        (
            {"status": 0, "content": {}, "_error": "net::ERR_CONNECTION_REFUSED"},
            "server_error",
            "unreachable",
        ),
        ({"status": 0, "content": {}, "_error": "net::ERR_ABORTED"}, "timeout", "client_timeout"),
        ({"status": 0, "content": {}}, "cancelled", "not_captured"),
        ({"status": 0, "content": {}, "_error": "net::ERR_BLOCKED_BY_CLIENT"}, "cancelled", "not_captured"),
        ({"content": {"size": 300}}, "cancelled", "not_captured"),
        ({"content": {}, "headers": [("Content-Length", "0")]}, "server_error", "unreadable_reply"),
        ({"status": 401, "content": {}}, "rejection", "unauthorized"),
    ],
)
def test_a_browsers_entry(cli, turns, db, changes, outcome, cause):
    write(entry(**changes))
    assert cli("import", "chat.har").status == 0
    assert [(turn["run"], turn["outcome"], turn["cause"]) for turn in turns()] == [("chat", outcome, cause)]
    assert stored(db)[0].request_headers == []


def test_a_missing_body_is_told(cli):
    write(entry(content={}))
    assert "lacks a body for 1 model request" in cli("import", "chat.har").err


def test_ids_come_from_content(cli, turns):
    write(entry(1), entry(1))
    cli("import", "chat.har", "--run", "mine")
    write(entry(0), entry(1), entry(1))
    assert "Added 1 exchange" in cli("import", "chat.har", "--run", "mine").err
    assert "Nothing was added" in cli("import", "chat.har").err
    assert [turn["run"] for turn in turns()] == ["mine"] * 3


def test_credentials_stay_out(cli, db):
    write(
        entry(0, sent=[("Authorization", f"Bearer {KEY}")], status=401, content={"text": f"Bad key {KEY}"}),
        entry(1, f"https://me:{KEY}@llm.example/v1/messages?key={KEY}#{KEY}", headers=[("set-cookie", KEY)]),
        entry(2, f"{URL}?code={KEY}", sent=[("Referer", f"https://app.example/share/{KEY}")]),
    )
    assert "Added 3 exchanges" in cli("import", "chat.har").err
    assert KEY not in repr(stored(db))


def test_only_requests_to_a_model_are_taken(cli, db):
    paths = (
        "login",
        f"reset/{KEY}",
        "channels/1/messages",
        "forms/1/responses",
        "v1/messages",
        "completions",
    )
    others = [
        *(f"https://app.example/{path}" for path in (*paths, "api/chat", "api/generate")),
        f"data:,{KEY}",
    ]
    write(
        *(
            entry(1, url, {"password": KEY}, sent=[("X-Session", KEY)], content={"text": KEY})
            for url in others
        ),
        entry(2, "https://llm.example/openai/responses", {"input": "Hello"}),
        entry(3, "https://llm.example/v1/messages", {"model": "m", "messages": 7}, status=400),
    )
    assert "Left out 9 requests in chat.har" in cli("import", "chat.har").err
    assert [each.path for each in stored(db)] == ["/openai/responses", "/v1/messages"]


def test_a_har_cut_anywhere_is_said_to_break_off(tmp_path):
    whole, cut = (
        '{"log": {"a": [true, -1.5e+3, null], "b": "é\\u00e9\\n", "entries": []}}'.encode(),
        tmp_path / "a",
    )
    for size in range(1, len(whole)):
        cut.write_bytes(whole[:size])
        with pytest.raises(InputError, match=f"a breaks off after {size} bytes"):
            list(read_file(cut, None, print))


def test_labels_in_headers(cli, turns):
    write(*(entry(at, sent=[("X-Turntap-Run", "ünï"), ("X-Turntap-Episode", "one")]) for at in range(2)))
    cli("import", "chat.har")
    assert len({turn["episode"] for turn in turns("ünï")}) == 1


def netstring(value):
    if isinstance(value, dict):
        data, tag = b"".join(netstring(key) + netstring(inner) for key, inner in value.items()), b"}"
    elif isinstance(value, list):
        data, tag = b"".join(map(netstring, value)), b"]"
    elif isinstance(value, bytes | None):
        data, tag = value or b"", b"~" if value is None else b","
    else:
        data, tag = str(value).encode(), {str: b";", int: b"#", float: b"^"}[type(value)]
    return b"%d:%b%b" % (len(data), data, tag)


def flow():
    times = {"timestamp_start": 5.0, "timestamp_end": 6.0, "headers": [[b"X-Api-Key", KEY.encode()]]}
    target = {
        "method": b"POST",
        "scheme": b"https",
        "host": "::1",
        "port": 8443,
        "path": b"/v1/chat/completions",
    }
    return {
        "type": "http",
        "client_conn": {"id": "c"},
        "error": {"msg": "peer closed connection", "timestamp": 7.0},
        "request": times | target | {"content": encoded(asking())},
        "response": times | {"status_code": 200, "content": sse(chunk(content="Hel"), done=False)},
    }


def test_a_flow_file(cli, turns, db):
    Path("flows").write_bytes(netstring({"type": "dns"}) + netstring(flow()))
    assert cli("import", "flows").status == 0
    assert [(turn["upstream"], turn["cause"]) for turn in turns()] == [("https://[::1]:8443", "stream_cut")]
    assert KEY not in repr(stored(db))


@pytest.mark.parametrize(
    "second",
    [netstring(flow())[:-9], b"99999999999:", b"4:1:a,?", b"junk", netstring({"type": "http"}), b"0:~"],
)
def test_a_broken_flow_is_named(cli, db, second):
    Path("flows").write_bytes(netstring(flow()) + second)
    result = cli("import", "flows")
    assert result.status == 2 and result.err.startswith("flows, flow 2: ") and not db.exists()
