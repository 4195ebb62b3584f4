"""--repair acts on the look-up, and forgets its plans when the server changes."""

import asyncio
import json
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.support.replies import TAGGED_CALL, answering, asking, encoded, sse, tool_call
from tests.support.replies import chunk as delta
from tests.support.servers import ScriptedUpstream, stored
from tests.support.sockets import CHAT, PATIENCE, STREAM_HEAD, ask, chunk, request, response, wait_for
from turntap.channels.caps import EpisodeCaps
from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.http import client
from turntap.proxy import repair_hook, server_watch
from turntap.proxy.channel_hooks import RewriteConfig
from turntap.proxy.proxy import ProxySettings, proxy_in_thread
from turntap.stacks import lookups
from turntap.stacks.upstream import parse_url

pytestmark = pytest.mark.server

TAKES_TOOLS = StackInfo(name="llama.cpp", takes_tools=True, template_hash="a", context_size=8192)
DROPS_TOOLS = replace(TAKES_TOOLS, takes_tools=False, template_hash="b")
REFUSAL = response(encoded({"error": "m does not support tools"}), "400 Bad Request")


class Server:
    """A scripted server, with what its look-up says."""

    def __init__(self, upstream):
        self.upstream, upstream.handler = upstream, self.answer
        self.stack, self.lookups = TAKES_TOOLS, 0
        self.with_tools = response(encoded(answering(None, tool_call())))
        self.may_answer_lookup = threading.Event()
        self.may_answer_lookup.set()

    def answer(self, asked, peer):
        peer.send(self.with_tools if b'"tools":' in asked.body else response(encoded(answering(TAGGED_CALL))))

    def tools_sent(self):
        """Return whether each request since the last call had `tools`."""
        sent = ["tools" in json.loads(each.body) for each in self.upstream.requests if each.path == CHAT]
        self.upstream.requests.clear()
        return sent


@pytest.fixture
def server(monkeypatch):
    async def identify(_, model):
        while not made.may_answer_lookup.is_set():
            await asyncio.sleep(0.005)
        made.lookups += 1
        return made.stack

    for module in (server_watch, lookups):
        monkeypatch.setattr(module, "identify", identify)
    with ScriptedUpstream() as upstream:
        yield (made := Server(upstream))


@contextmanager
def repairing(server, db, model=None, caps=None, **more):
    config = RewriteConfig("repair", Wording(), None, caps or EpisodeCaps())
    upstream = replace(parse_url(server.upstream.url), model=model)
    settings = ProxySettings(
        database=db, upstream=upstream, run="r", print_turns=False, rewrite_config=config, **more
    )
    with proxy_in_thread(settings, print) as url:
        yield lambda *messages, **fields: ask(
            parse_url(url).port, request(encoded(asking(*messages, **fields)))
        )


def has_call(reply):
    return b'"tool_calls"' in reply.body and b"<tool_call>" not in reply.body


def test_a_named_model_that_drops_tools_costs_no_request_until_it_is_replaced(server, db, monkeypatch):
    server.stack = DROPS_TOOLS
    with repairing(server, db, model="m") as post:
        wait_for(lambda: server.lookups)
        assert has_call(post())
        server.stack = TAKES_TOOLS  # as `ollama create` does, with no restart
        monkeypatch.setattr(server_watch, "MAX_AGE", 0)
        assert has_call(post())
    assert server.tools_sent() == [False, True]


def test_a_late_look_up_has_the_turn_sent_again_before_its_first_byte(server, db):
    def read_prompt_slowly(asked, peer):
        server.upstream.handler = server.answer
        peer.send(STREAM_HEAD + chunk(sse(delta(role="assistant"), done=False)))
        server.may_answer_lookup.set()
        peer.released.wait(PATIENCE)

    server.stack, server.upstream.handler = DROPS_TOOLS, read_prompt_slowly
    server.may_answer_lookup.clear()
    with repairing(server, db) as post:
        assert has_call(post(stream=True))
    dropped, used = stored(db)
    assert (dropped.ending, used.notes["repair_of"]) == ("stopped", dropped.id)


@pytest.mark.parametrize("stream", [False, True])
def test_prose_that_outruns_the_first_look_up_waits_for_it(server, db, monkeypatch, stream):
    def apologise(asked, peer):
        server.upstream.handler = server.answer
        opening = STREAM_HEAD + chunk(sse(delta(content="Sorry, I cannot do that."), done=False))
        peer.send(opening if stream else response(encoded(answering("Sorry, I cannot do that."))))
        time.sleep(0.1)
        server.may_answer_lookup.set()

    monkeypatch.setattr(repair_hook, "_FIRST_LOOKUP_TIME", PATIENCE)
    server.stack, server.upstream.handler = DROPS_TOOLS, apologise
    server.may_answer_lookup.clear()
    with repairing(server, db) as post:
        assert has_call(post(stream=stream))


def test_a_pause_is_no_restart_while_the_server_still_listens(server, db, monkeypatch):
    now = [time.monotonic()]
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(server_watch, "PROBE_INTERVAL", 0.005)
    server.with_tools, peers = REFUSAL, server.upstream.peers
    with repairing(server, db, identify=False) as post:
        assert has_call(post())
        assert has_call(post())
        now[0] += 5
        for peer in list(peers):  # as uvicorn does with an idle connection
            peer.shut()
        for _ in range(5):
            wait_for(lambda seen=len(peers): len(peers) > seen + 1)  # noqa: B008
            now[0] += 1
        assert has_call(post())
    assert server.tools_sent() == [True, False, False, False]


def test_a_server_that_was_down_may_have_new_flags_that_its_look_up_does_not_show(server, db, monkeypatch):
    healthy, server.with_tools, refused = server.with_tools, REFUSAL, threading.Event()

    async def refuse(*_):
        refused.set()
        raise ConnectionRefusedError

    monkeypatch.setattr(server_watch, "PROBE_INTERVAL", 0.005)
    with repairing(server, db) as post:
        assert has_call(post())
        assert has_call(post())
        with monkeypatch.context() as down:
            down.setattr(client, "open_transport", refuse)
            server.upstream.hang_up()
            assert refused.wait(PATIENCE)
        server.with_tools = healthy
        assert has_call(post())
    assert server.tools_sent() == [True, False, False, True]


def test_a_healthy_turn_does_not_wait_for_the_look_up(server, db, monkeypatch):
    monkeypatch.setattr(server_watch, "PATIENCE", 2 * PATIENCE)
    server.may_answer_lookup.clear()
    with repairing(server, db, model="m") as post:
        assert has_call(post())
        server.may_answer_lookup.set()


@pytest.mark.parametrize(
    ("before", "after", "is_forgotten"),
    [
        (TAKES_TOOLS, TAKES_TOOLS, False),  # llama.cpp closes each connection that is idle for 5 s
        (TAKES_TOOLS, replace(TAKES_TOOLS, version="2"), True),
        (StackInfo(), StackInfo(), True),
        (None, None, True),
    ],
    ids=["same", "upgraded", "unknown", "not asked"],
)
def test_a_possible_restart_ends_a_plan_unless_the_look_up_shows_no_change(
    server, db, monkeypatch, before, after, is_forgotten
):
    server.stack, server.with_tools, generation = before, REFUSAL, [0]
    monkeypatch.setattr(client.Client, "generation", lambda _: generation[0])
    with repairing(server, db, identify=before is not None) as post:
        assert has_call(post())
        assert has_call(post())
        assert server.tools_sent() == [True, False, False]
        server.stack, generation[0] = after, 1
        assert has_call(post())
    assert server.tools_sent() == [True] * is_forgotten + [False]


def test_the_caps_the_timeout_and_declared_tools_hold_under_repair(server, db):
    server.upstream.handler = lambda asked, peer: peer.send(REFUSAL if b'"tools":' in asked.body else b"")
    with repairing(server, db, caps=EpisodeCaps(turns=1), timeout=1.0, declared_tools=b"[]") as post:
        assert post().header("x-turntap-error") == "timeout"
        assert post({"role": "assistant", "content": "Hm"}).header("x-turntap-error") == "turn_cap"
    kept = stored(db)
    assert (kept[-2].ending, kept[-1].ending) == ("deadline", "refused")
    assert {(each.channel, each.declared_tools) for each in kept} == {("repair", b"[]")}
