"""A compressed request gets the look-up of its model, and does not wait for it."""

import gzip
import json
import threading
import zlib

import brotli
import pytest
import zstandard

from tests.support.captures import by_route, routes_of
from tests.support.corpus import BY_NAME
from tests.support.servers import ScriptedUpstream, serving, stored
from tests.support.sockets import CHAT, PATIENCE, ask, request, wait_for
from turntap.proxy import lookup_hook
from turntap.proxy.proxy import ProxySettings, proxy_in_thread
from turntap.stacks.upstream import parse_url

pytestmark = pytest.mark.server

DROPPED = "llama.cpp/chat-tools-silently-dropped"
ROUTES = routes_of(
    "llama.cpp/models", "llama.cpp/props-no-tools", "llama.cpp/apply-template-tools-dropped", DROPPED
)
BODY = json.dumps(BY_NAME[DROPPED]["request"]["body"] | {"model": "m"}).encode()
ENCODERS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
}
GZIPPED = request(gzip.compress(BODY), headers=["Content-Encoding: gzip"])


def models_looked_up(upstream):
    return [
        json.loads(each.body).get("model") for each in upstream.requests if each.path == "/apply-template"
    ]


def test_every_coding_shares_the_look_up_of_a_plain_request(db, turns):
    with ScriptedUpstream(by_route(ROUTES)) as upstream, serving(upstream.url, db, identify=True) as proxy:
        for coding, encode in ENCODERS.items():
            ask(proxy.port, request(encode(BODY), headers=[f"Content-Encoding: {coding}"]))
        ask(proxy.port, request(BODY))
    assert models_looked_up(upstream) == ["m"]
    assert [(turn["takes_tools"], turn["findings"][0]) for turn in turns()] == [(False, "tools_dropped")] * 5


def test_a_corrupt_request_is_forwarded_all_the_same(db):
    with ScriptedUpstream(by_route(ROUTES)) as upstream, serving(upstream.url, db, identify=True) as proxy:
        assert ask(proxy.port, request(b"not gzip", headers=["Content-Encoding: gzip"])).status == 200


def open_proxy(upstream, db):
    settings = ProxySettings(database=db, upstream=parse_url(upstream.url), run="r", print_turns=False)
    return proxy_in_thread(settings, print)


def test_a_turn_that_ends_before_it_is_unpacked_gets_its_look_up(db, turns, monkeypatch):
    answered, decompress = threading.Event(), lookup_hook.decompress
    monkeypatch.setattr(
        lookup_hook, "decompress", lambda *sent: answered.wait(PATIENCE) and decompress(*sent)
    )
    with ScriptedUpstream(by_route(ROUTES)) as upstream, open_proxy(upstream, db) as url:
        assert ask(int(url.rpartition(":")[2]), GZIPPED).status == 200
        answered.set()
    assert [turn["takes_tools"] for turn in turns()] == [False]


def test_slower_turns_store_one_look_up_between_them(db):
    def answer_after_lookup(sent, peer):
        if sent.path == CHAT:
            wait_for(lambda: models_looked_up(upstream))
        by_route(ROUTES)(sent, peer)

    with ScriptedUpstream(answer_after_lookup) as upstream, open_proxy(upstream, db) as url:
        for sent in (GZIPPED, request(BODY)):
            ask(int(url.rpartition(":")[2]), sent)
    assert len({kept.lookup for kept in stored(db)}) == 1
