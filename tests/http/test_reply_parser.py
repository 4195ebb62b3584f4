"""Replies that bend or break HTTP's rules, whole and a byte at a time."""

import pytest

from turntap.http.headers import end_to_end_headers
from turntap.http.reply_parser import ReplyParser

OK = b"HTTP/1.1 200 OK\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
CHUNKS = b"\r\n2\r\nhi\r\n0\r\n\r\n"
COUNTED = b"Content-Length: 2\r\n\r\nhi"

REUSABLE = {
    "counted": OK + COUNTED,
    "chunked": OK + CHUNKED + CHUNKS,
    "no reason": b"HTTP/1.1 200\r\n" + COUNTED,
    "interim": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 Processing\r\n\r\n" + OK + COUNTED,
    "space after a chunk's size": OK + CHUNKED + b"\r\n2  \r\nhi\r\n0 \r\n\r\n",
    "chunk extension": OK + CHUNKED + b"\r\n2;a=b\r\nhi\r\n0\r\n\r\n",
}
USED_ONCE = {
    "length, then chunked": OK + b"Content-Length: 99\r\n" + CHUNKED + CHUNKS,
    "chunked, then length": OK + CHUNKED + b"Content-Length: 1\r\n" + CHUNKS,
    "length twice": OK + b"Content-Length: 2\r\n" + COUNTED,
    "length as a list": OK + b"Content-Length: 2, 2\r\n\r\nhi",
    "chunked as a list": OK + b"Transfer-Encoding: chunked, Chunked\r\n" + CHUNKS,
    "identity": OK + b"Transfer-Encoding: identity\r\n" + COUNTED,
    "LF": (OK + COUNTED).replace(b"\r", b""),
    "LF and chunked": (OK + CHUNKED).replace(b"\r", b"") + CHUNKS[1:],
    "LF once": OK + b"A: b\n" + COUNTED,
    "LF after an interim": b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200\n" + COUNTED,
    "folded": OK + b"A: b\r\n\tc\r\n" + COUNTED,
    "space before a colon": OK + b"A : b\r\n" + COUNTED,
    "control character": OK + b"A: \x1b\r\n" + COUNTED,
    "space in a name": OK + b"A B: c\r\n" + COUNTED,
    "LF in a trailer": OK + CHUNKED + CHUNKS[:-2] + b"A: b\n\n",
    "folded trailer": OK + CHUNKED + CHUNKS[:-2] + b"A: b\r\n c\r\n\r\n",
    "length as a trailer": OK + CHUNKED + CHUNKS[:-2] + b"Content-Length: 9\r\n\r\n",
    "two spaces": b"HTTP/1.1  200 OK\r\n" + COUNTED,
    "HTTP/1.0": b"HTTP/1.0 200 OK\r\n" + COUNTED,
    "second Connection": OK + b"Connection: keep-alive\r\nConnection: close\r\n" + COUNTED,
}
REFUSED = {
    "Content-Length is both 3 and 2": OK + b"Content-Length: 3\r\n" + COUNTED,
    "Content-Length is '-2'": OK + b"Content-Length: -2\r\n\r\nhi",
    "Transfer-Encoding 'gzip'": OK + b"Transfer-Encoding: gzip, chunked\r\n" + CHUNKS,
    "line 2 of its head, there is no colon": OK + b"oops\r\n" + COUNTED,
    "header 'A' has a forbidden character": OK + b"A: b\rSet-Cookie: c\r\n" + COUNTED,
    "status line is 'HTTP/1.1 OK'": b"HTTP/1.1 OK\r\n" + COUNTED,
    "status line is 'HTTP/1.1 099 X'": b"HTTP/1.1 099 X\r\n" + COUNTED,
    "switches protocols": b"HTTP/1.1 101 Switching\r\n\r\n",
    "chunked body is broken": OK + CHUNKED + b"\r\n{}",
    "body is broken": OK + CHUNKED + b"\r\n2\nhi\n0\n\n",
    "begins with 'S": b"SSH-2.0-OpenSSH",
}
whole_and_split = pytest.mark.parametrize("step", [1 << 20, 1], ids=["whole", "split"])


def parse(data, step=1 << 20, parser=None, method="POST"):
    parser, body = parser or ReplyParser(), b""
    parser.begin(method)
    for start in range(0, len(data), step):
        body += parser.feed(data[start : start + step])
        if parser.fault or parser.complete:
            break
    return parser, body


@whole_and_split
@pytest.mark.parametrize("name", [*REUSABLE, *USED_ONCE])
def test_what_clients_accept_is_read_and_keeps_one_framing(name, step):
    used, _ = parse(OK + CHUNKED + CHUNKS)
    parser, body = parse((REUSABLE | USED_ONCE)[name], step, used)
    assert (parser.fault, parser.status, body, parser.complete) == (None, 200, b"hi", True)
    assert parser.reusable == (name in REUSABLE)
    lengths = [value for key, value in end_to_end_headers(parser.headers) if key == "Content-Length"]
    assert lengths in ([], ["2"])


@whole_and_split
@pytest.mark.parametrize("reason", REFUSED)
def test_what_cannot_be_forwarded_is_explained(reason, step):
    parser, _ = parse(REFUSED[reason], step)
    assert reason in parser.fault
    assert not parser.complete


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"\x15\x03\x03\x00\x02\x02\x46", "it is TLS, so the address needs https://."),
        (b"\x00\x00\x06\x04\x00\x00\x00\x00\x00", "it is HTTP/2, as on a gRPC port."),
        (b"POST /a?key=hunter2 HTTP/1.1\r\n", "it begins with 'POST /a'."),
        (OK + b"A: " + b"b" * 300_000, "its head is over 256 KB."),
    ],
    ids=["TLS", "HTTP/2", "echo", "endless"],
)
def test_another_protocol_is_named(data, reason):
    assert parse(data)[0].fault.endswith(reason)


def test_a_folded_header_becomes_one_line():
    parser, _ = parse(USED_ONCE["folded"])
    assert (parser.reason, parser.headers) == ("OK", [("A", "b c"), ("Content-Length", "2")])


def test_a_second_reply_is_no_part_of_the_first():
    parser, body = parse((OK + COUNTED) * 2)
    assert (body, parser.complete, parser.reusable, parser.fault) == (b"hi", True, False, None)


@pytest.mark.parametrize(("method", "status"), [("HEAD", b"200"), ("GET", b"304")])
def test_an_odd_head_with_no_body_is_a_whole_reply(method, status):
    assert parse(b"HTTP/1.1 %b X\nContent-Length: 2\n\n" % status, method=method)[0].complete


def test_only_a_reply_with_no_framing_ends_by_closing():
    assert parse(OK + b"Transfer-Encoding: identity\r\n\r\nhi")[0].ends_by_closing()
    assert not parse(USED_ONCE["length twice"][:-1])[0].ends_by_closing()
