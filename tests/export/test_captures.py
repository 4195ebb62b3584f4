"""Importing the HAR and flow files of other programs. tests/proxy/test_mitm.py has real mitmproxy write_har some."""

import gzip
import json
from base64 import b64encode
from pathlib import Path

import brotli
import pytest

from tests.support.replies import answering, asking, chunk, encoded, sse, tool_call, user
from tests.support.servers import stored
from turntap.errors import InputError
from turntap.export.file_import import read_file

KEY = "sk-0123456789abcdef"
URL = "https://llm.example/v1/chat/completions"
CALL_REPLY = encoded(answering(None, tool_call()))


def har_headers(*lines):
    return [{"name": name, "value": value} for name, value in lines]


def har_entry(second=0, url=URL, request=None, request_headers=(), status=200, headers=(), **response):
    body = json.dumps(request or asking(user(f"Question {second}")))
    return {
        "startedDateTime": f"2026-01-02T03:04:{second:02}.000+01:00",
        "time": 250.5,
        "request": {
            "method": "POST",
            "url": url,
            "headers": har_headers(*request_headers),
            "postData": {"text": body},
        },
        "response": {
            "status": status,
            "headers": har_headers(*headers),
            "content": {"text": CALL_REPLY.decode()},
        }
        | response,
    }


def write_har(*entries, creator="WebInspector"):
    log = {"version": "1.2", "creator": {"name": creator}, "entries": entries}
    Path("chat.har").write_text(json.dumps({"log": log}, indent=2), encoding="utf-8-sig")


@pytest.mark.parametrize(
    ("changes", "outcome", "cause"),
    [
        (
            {"headers": [("content-encoding", "br")], "request_headers": [(":authority", "x")]},
            "native_call",
            None,
        ),
        ({"content": {"text": b64encode(CALL_REPLY).decode(), "encoding": "base64"}}, "native_call", None),
        (
            {"status": 0, "content": {}, "_error": "net::ERR_CONNECTION_REFUSED"},
            "server_error",
            "unreachable",
        ),
        ({"status": 0, "content": {}, "_error": "net::ERR_ABORTED"}, "timeout", "client_timeout"),
        ({"status": 0, "content": {}}, "cancelled", "not_captured"),
        ({"status": 0, "content": {}, "_error": "net::ERR_BLOCKED_BY_CLIENT"}, "cancelled", "not_captured"),
        ({"status": 0, "content": {}, "_error": "net::ERR_FAILED"}, "cancelled", "not_captured"),
        ({"status": 0, "content": {}, "_error": "net::ERR_EMPTY_RESPONSE"}, "server_error", "no_reply"),
        ({"content": {"size": 300}}, "cancelled", "not_captured"),
        ({"content": {}, "headers": [("Content-Length", "0")]}, "server_error", "unreadable_reply"),
        ({"status": 400, "content": {}}, "rejection", "not_captured"),
        ({"status": 500, "content": {}}, "server_error", "not_captured"),
        ({"status": 500, "content": {"text": "\x1f\ufffd\x08\x00"}}, "server_error", "not_captured"),
        ({"status": 500, "content": {"text": "Internal Server Error"}}, "server_error", "internal_error"),
        (
            {"status": 500, "content": {}, "headers": [("Content-Length", "0")]},
            "server_error",
            "internal_error",
        ),
        ({"status": 400, "content": {"text": "m does not support tools"}}, "rejection", "tools_unsupported"),
        ({"status": 401, "content": {}}, "rejection", "unauthorized"),
    ],
)
def test_a_browser_entry_gets_the_right_outcome_and_cause(cli, turns, db, changes, outcome, cause):
    write_har(har_entry(**changes))
    assert cli("import", "chat.har").status == 0
    assert [(turn["run"], turn["outcome"], turn["cause"]) for turn in turns()] == [("chat", outcome, cause)]
    assert stored(db)[0].request_headers == []


def test_a_missing_body_gets_a_warning(cli):
    write_har(har_entry(content={}))
    assert "lacks a body for 1 model request" in cli("import", "chat.har").err


def test_importing_again_adds_only_the_new_entries(cli, turns):
    write_har(har_entry(1), har_entry(1))
    cli("import", "chat.har", "--run", "mine")
    write_har(har_entry(0), har_entry(1), har_entry(1))
    assert "Added 1 exchange" in cli("import", "chat.har", "--run", "mine").err
    assert "Nothing was added" in cli("import", "chat.har").err
    assert [turn["run"] for turn in turns()] == ["mine"] * 3


def test_credentials_are_not_stored(cli, db):
    write_har(
        har_entry(
            0,
            request_headers=[("Authorization", f"Bearer {KEY}")],
            status=401,
            content={"text": f"Bad key {KEY}"},
        ),
        har_entry(
            1, f"https://me:{KEY}@llm.example/v1/messages?key={KEY}#{KEY}", headers=[("set-cookie", KEY)]
        ),
        har_entry(2, f"{URL}?code={KEY}", request_headers=[("Referer", f"https://app.example/share/{KEY}")]),
    )
    assert "Added 3 exchanges" in cli("import", "chat.har").err
    assert KEY not in repr(stored(db))


def test_only_requests_to_a_model_are_imported(cli, db):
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
    write_har(
        *(
            har_entry(1, url, {"password": KEY}, request_headers=[("X-Session", KEY)], content={"text": KEY})
            for url in others
        ),
        har_entry(2, "https://llm.example/openai/responses", {"input": "Hello"}),
        har_entry(3, "https://llm.example/v1/messages", {"model": "m", "messages": 7}, status=400),
    )
    assert "Left out 9 requests in chat.har" in cli("import", "chat.har").err
    assert [each.path for each in stored(db)] == ["/openai/responses", "/v1/messages"]


def test_a_har_file_cut_at_any_byte_is_reported_as_cut(tmp_path):
    whole = '{"log": {"a": [true, -1.5e+3, null], "b": "é\\u00e9\\n", "entries": []}}'.encode()
    cut = tmp_path / "a"
    for size in range(1, len(whole)):
        cut.write_bytes(whole[:size])
        with pytest.raises(InputError, match=f"a breaks off after {size} bytes"):
            list(read_file(cut, None, print))


def test_run_and_episode_labels_are_read_from_headers(cli, turns):
    write_har(
        *(
            har_entry(at, request_headers=[("X-Turntap-Run", "ünï"), ("X-Turntap-Episode", "one")])
            for at in range(2)
        )
    )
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


def test_a_flow_file_is_imported_without_its_credentials(cli, turns, db):
    Path("flows").write_bytes(netstring({"type": "dns"}) + netstring(flow()))
    assert cli("import", "flows").status == 0
    assert [(turn["upstream"], turn["cause"]) for turn in turns()] == [("https://[::1]:8443", "stream_cut")]
    assert KEY not in repr(stored(db))


@pytest.mark.parametrize(
    "second",
    [netstring(flow())[:-9], b"99999999999:", b"4:1:a,?", b"junk", netstring({"type": "http"}), b"0:~"],
)
def test_the_error_gives_the_number_of_a_broken_flow(cli, db, second):
    Path("flows").write_bytes(netstring(flow()) + second)
    result = cli("import", "flows")
    assert result.status == 2 and result.err.startswith("flows, flow 2: ") and not db.exists()


def base64_text(data):
    return b64encode(data).decode()


def polly_pieces(data, encode):
    return json.dumps([encode(data[:10]), encode(data[10:])])


GZIPPED = gzip.compress(CALL_REPLY)
STREAM = sse(*(chunk(content=str(7919**power)) for power in range(40)), chunk("stop"))


@pytest.mark.parametrize(
    ("coding", "content", "cause"),
    [
        ("gzip", {"text": polly_pieces(GZIPPED, base64_text), "encoding": "base64"}, None),
        ("br", {"text": polly_pieces(brotli.compress(CALL_REPLY), base64_text), "encoding": "base64"}, None),
        ("gzip", {"text": polly_pieces(GZIPPED, bytes.hex), "_isBinary": True}, None),
        ("gzip", {"text": polly_pieces(GZIPPED, bytes.hex)}, None),
        ("gzip", {"text": base64_text(GZIPPED), "encoding": "base64"}, None),
        ("gzip", {"text": base64_text(CALL_REPLY), "encoding": "base64"}, None),
        (None, {"text": CALL_REPLY.hex(), "_isBinary": True}, None),
        ("gzip", {"text": polly_pieces(GZIPPED[20:], base64_text), "encoding": "base64"}, "not_captured"),
        ("gzip", {"text": GZIPPED.decode(errors="replace")}, "not_captured"),
        (None, {"text": "é", "encoding": "base64"}, "not_captured"),
        (
            "gzip",
            {"text": base64_text(gzip.compress(STREAM, 0)[:2000]), "encoding": "base64"},
            "not_captured",
        ),
        (None, {"text": STREAM[:2000].decode()}, "not_captured"),
        (None, {"text": "[body removed]"}, "not_captured"),
        (None, {"text": sse(chunk(content="Hi"), done=False).decode(), "size": 9000}, "not_captured"),
        (None, {"text": sse(chunk(content="Hi"), done=False).decode()}, "stream_cut"),
    ],
)
def test_a_saved_reply_is_decoded_or_put_down_to_the_capture(cli, turns, db, coding, content, cause):
    headers = [("content-encoding", coding)] if coding else [("vary", ["a", "b"])]
    write_har(har_entry(headers=headers, content=content), creator="Polly.JS")
    assert ("may be at fault" in cli("import", "chat.har").err) == (cause == "not_captured")
    (turn,) = turns()
    assert turn["cause"] == cause and (cause or turn["outcome"] == "native_call")


def test_an_unreadable_reply_of_the_declared_length_is_the_servers(cli, turns, db):
    write_har(har_entry(headers=[("Content-Length", "6")], content={"text": "<html>"}))
    cli("import", "chat.har")
    assert turns()[0]["cause"] == "unreadable_reply"


def test_a_sign_in_at_a_models_path_leaves_no_grant(cli, db):
    back, form = (
        f"https://app.example/back?code={KEY}",
        har_entry(1, status=400, content={"text": f"bad {KEY}"}),
    )
    form["request"]["postData"]["text"] = f"grant_type=authorization_code&code={KEY}"
    write_har(
        form,
        har_entry(2, request={"grant_type": "authorization_code", "code": KEY}),
        har_entry(3, content={"text": json.dumps({"access_token": KEY, "token_type": "bearer"})}),
        har_entry(4, content={"text": f"refresh_token={KEY}&scope=a"}),
        har_entry(5, status=302, headers=[("Location", back)], content={"text": f'<a href="{back}">'}),
        har_entry(6, request_headers=[("Referer", back)], status=403, content={"text": f"not from {back}"}),
        har_entry(7, status=0, content={}, _error=f"Failed to load {back}"),
        har_entry(8, url=URL.replace("//", f"//me:{KEY}@"), status=401, content={"text": KEY}),
        har_entry(9, url=f"{URL}?code={KEY}"),
    )
    assert cli("import", "chat.har").status == 0
    assert len(stored(db)) == 9 and KEY not in repr(stored(db))


@pytest.mark.parametrize("lines", ['{"prompt": "a"}\r\n{"prompt": "b"}\r\n', '{"prompt": "a"}\n'])
def test_json_lines_of_another_kind_are_told_what_they_lack(cli, db, lines):
    Path("other.jsonl").write_text(lines)
    message = cli("import", "other.jsonl").err
    assert '{"turntap": 1}' in message and "lacks" in message and "not JSON" not in message
