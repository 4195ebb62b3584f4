"""A credential that a reply quotes is redacted, however the reply is escaped, compressed and split."""

import gzip
import json
import random
import zlib
from base64 import b64encode
from html import escape
from urllib.parse import quote, quote_plus

import brotli
import pytest
import zstandard

from tests.support.servers import stored
from turntap.store import database
from turntap.store.echoes import EchoFilter
from turntap.store.recorder import Recorder
from turntap.store.spool import spool_folder
from turntap.wire.encoding import MAX_BODY, decompress
from turntap.wire.exchange import Exchange

KEY = "sk-Ab3/x9+Qr7&Zt5Lm2Vw8"
BEARER = [("Authorization", f"Bearer {KEY}")]
CODINGS = {
    "identity": bytes,
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda body: brotli.compress(body, quality=1),
    "zstd": zstandard.compress,
    "gzip, br": lambda body: brotli.compress(gzip.compress(body), quality=1),
}
SPELLINGS = [
    KEY,
    KEY.replace("/", "\\/"),
    KEY.replace("/", "\\\\\\/"),
    KEY.replace("&", "\\u0026").replace("+", "\\u002B"),
    "".join(f"\\u{ord(each):04x}" for each in KEY),
    quote(KEY, safe=""),
    quote(quote(KEY, safe="")),
    escape(KEY),
]


def store(pieces, coding="identity", status=200, request_headers=BEARER):
    """Return the exchange, the plain bytes that end up stored, and each piece that was given out."""
    headers = [("Content-Encoding", coding)]
    exchange = Exchange(path="/", request_headers=request_headers, status=status, response_headers=headers)
    echoes = EchoFilter()
    given = [
        echoes.redact(exchange, piece, ended=number == len(pieces)) for number, piece in enumerate(pieces, 1)
    ]
    body = given[-1].body if given[-1].replaces_earlier else b"".join(piece.body for piece in given)
    return exchange, body, given


def split(body, rng):
    cuts = sorted(rng.sample(range(len(body)), rng.choice([0, 1, 5, len(body)])))
    return [body[start:end] for start, end in zip([0, *cuts], [*cuts, len(body)], strict=True)]


@pytest.mark.parametrize("coding", CODINGS)
def test_a_quoted_key_is_in_no_piece(coding):
    rng = random.Random(1)
    for spelling in SPELLINGS * 4:
        template = f'{{"input": "{rng.randbytes(200).hex()}", "error": "bad key %s."}}'
        _, body, given = store(split(CODINGS[coding]((template % spelling).encode()), rng), coding)
        assert decompress(body, given[-1].headers).decode() == template % "[redacted]"
        assert not any(piece.replaces_earlier for piece in given)


@pytest.mark.parametrize("coding", CODINGS)
def test_a_reply_that_quotes_nothing_is_stored_as_sent(coding):
    rng, stream = random.Random(2), b'data: {"text": "sk-Ab3 is 100%41"}\n\ndata: [DONE]\n\n'
    for _ in range(8):
        sent = CODINGS[coding](stream)
        _, body, given = store([*split(sent, rng), b""], coding)
        assert (body, given[-1].headers) == (sent, [("Content-Encoding", coding)])
        # A recorder that is killed before the connection closes has the last event.
        assert decompress(b"".join(piece.body for piece in given[:-1]), given[-2].headers) == stream


@pytest.mark.parametrize(
    "sent", [gzip.compress(KEY.encode())[:-8] + bytes(8), KEY.encode()], ids=["gzip", "plain"]
)
def test_a_corrupt_body_loses_its_key(sent):
    assert store([sent], "gzip")[1] == b"[redacted]"


def test_what_is_too_big_to_search_is_not_kept():
    exchange, body, _ = store([zstandard.compress(bytes(MAX_BODY + 2**24) + KEY.encode())], "zstd")
    assert exchange.notes == {"reply_truncated": True} and not body.strip(b"\0")


@pytest.mark.parametrize(
    ("password", "status", "hidden"),
    [('pä ss"w0rd', 200, True), ("hunter2", 500, True), ("admin", 401, True), ("admin", 200, False)],
)
def test_a_decoded_password_is_redacted_unless_it_may_be_a_word_of_the_answer(password, status, hidden):
    login = [("Authorization", "Basic " + b64encode(f"bob:{password}".encode()).decode())]
    for spelling in (password, json.dumps(password)[1:-1], quote_plus(password)):
        _, body, _ = store([f"<{spelling}> <bob:{spelling}>".encode()], status=status, request_headers=login)
        assert body.decode() == f"<{'[redacted]' if hidden else spelling}> <[redacted]>"


@pytest.mark.parametrize("text", [KEY, "no key"])
def test_neither_the_spool_nor_the_database_gets_a_key_from_a_compressed_reply(db, text):
    sent = gzip.compress(json.dumps({"error": text}).encode(), compresslevel=0)  # so a search would find it
    exchange = Exchange(id="e", run="r", path="/v1/chat/completions", request_headers=BEARER, status=200)
    exchange.response_headers = [("Content-Encoding", "gzip")]
    database.connect(db, create=True).close()
    with Recorder(db, print) as recorder:
        recorder.start_run("r")
        recorder.begin(exchange)
        recorder.progress(exchange, sent[:-12])
        recorder.end(exchange, sent[-12:])
    assert not any(KEY[:8].encode() in file.read_bytes() for file in spool_folder(db).iterdir())
    assert stored(db)[0].response_body == (b'{"error": "[redacted]"}' if text == KEY else sent)
