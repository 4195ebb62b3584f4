"""When the proxy looks a server up, with which credentials, and what it stores."""

import asyncio
import json
import threading
from types import SimpleNamespace

import pytest

from tests.support.captures import by_route, captured, routes_of
from tests.support.corpus import BY_NAME
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import CHAT, PATIENCE, ask, request, response, wait_for
from turntap.http.client import Client
from turntap.stacks import lookups
from turntap.stacks.upstream import parse_url
from turntap.wire.exchange import Exchange

pytestmark = pytest.mark.server

DROPPED = "llama.cpp/chat-tools-silently-dropped"
LLAMA_CPP = routes_of(
    "llama.cpp/models", "llama.cpp/props-no-tools", "llama.cpp/apply-template-tools-dropped", DROPPED
)
ONE_LOOKUP = ["/v1/models", "/props", "/apply-template"]


@pytest.fixture
def routes():
    return dict(LLAMA_CPP)


@pytest.fixture
def upstream(routes):
    with ScriptedUpstream(by_route(routes)) as scripted:
        yield scripted


def chat(proxy, model="m", headers=()):
    body = json.dumps(BY_NAME[DROPPED]["request"]["body"] | {"model": model})
    reply = ask(proxy.port, request(body.encode(), headers=headers))
    assert reply.body.decode() == BY_NAME[DROPPED]["response"]["body"]


def lookup_paths(upstream):
    return [each.path for each in upstream.requests if each.path != CHAT]


def test_a_server_is_asked_once_for_each_model(upstream, db, turns):
    with serving(upstream.url, db, identify=True) as proxy:
        for model in "aababa":
            chat(proxy, model)
    assert sorted(lookup_paths(upstream)) == sorted(ONE_LOOKUP * 2)
    assert len(upstream.requests) == 6 + len(ONE_LOOKUP) * 2
    assert [(turn["stack"], turn["context_size"]) for turn in turns()] == [("llama.cpp", 2048)] * 6


def test_a_server_is_asked_again_after_a_restart(upstream, routes, db, turns):
    with serving(upstream.url, db, identify=True) as proxy:
        chat(proxy)
        wait_for(lambda: turns()[0]["context_size"])
        upstream.hang_up()
        routes["/props"] = captured("llama.cpp/props-no-tools", build_info="b2-abcdef0")
        chat(proxy)
    assert lookup_paths(upstream) == ONE_LOOKUP * 2
    assert [turn["stack_version"] for turn in turns()] == ["b1-3c585b3", "b2-abcdef0"]


def test_no_identify_sends_nothing(upstream, db, turns):
    with serving(upstream.url, db, identify=False) as proxy:
        chat(proxy)
    assert (lookup_paths(upstream), len(upstream.peers)) == ([], 1)
    assert [turn["takes_tools"] for turn in turns()] == [None]


FAULTS = {
    "hangs": lambda peer: peer.wait_closed(),
    "resets": lambda peer: peer.reset(),
    "fails": lambda peer: peer.send(response(b"{}", "500 Internal Server Error")),
    "is not JSON": lambda peer: peer.send(response(b"<html>")),
    "is not HTTP": lambda peer: peer.send(b"\x00\x01 nonsense\r\n\r\n"),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
def test_a_failed_look_up_harms_nothing(fault, upstream, db, turns):
    answer = upstream.handler
    upstream.handler = lambda request, peer: answer(request, peer) if request.path == CHAT else fault(peer)
    with serving(upstream.url, db, identify=True) as proxy:
        chat(proxy)
        chat(proxy)
    assert lookup_paths(upstream)
    assert proxy.popen.returncode == 0
    # The reply's own fingerprint still names the stack.
    found = [(turn["outcome"], turn["stack"], turn["takes_tools"]) for turn in turns()]
    assert found == [("no_call", "llama.cpp", None)] * 2


def test_a_late_answer_revises_the_verdict(upstream, routes, db, turns):
    released = threading.Event()
    routes["/v1/models"] = lambda _: released.wait(PATIENCE) and LLAMA_CPP["/v1/models"]
    with serving(upstream.url, db, identify=True) as proxy:
        chat(proxy)
        (before,) = turns()
        released.set()
    (after,) = turns()
    assert (before["takes_tools"], after["takes_tools"]) == (None, False)
    assert "/apply-template" not in before["finding_evidence"].get("tools_dropped", "")
    assert "/apply-template" in after["finding_evidence"]["tools_dropped"]
    assert (after["id"], after["guess"], after["counted"]) == (before["id"], False, False)


ROUTES_WITH_SECRETS = {
    "sglang": routes_of(
        "sglang/v0.5.9_default_identity_v1_models", "sglang/v0.5.9_qwen25_identity_server_info"
    ),
    "ollama": routes_of("ollama/models", "ollama/api-version", "ollama/api-show-tools"),
    "llama.cpp": {"/props": captured("llama.cpp/props-tools", model_path="/srv/private/smol-Q8_0.gguf")},
}
SECRETS = (b"lab-key", b"lib/tools.jinja", b"MODELS/blobs", b"/srv/private")


@pytest.mark.parametrize("credential", ["Authorization: Bearer lab-key", "X-Api-Key: lab-key"])
@pytest.mark.parametrize("stack", ROUTES_WITH_SECRETS)
def test_the_client_s_key_is_used_and_no_key_or_path_is_stored(
    stack, credential, upstream, routes, db, turns
):
    routes |= ROUTES_WITH_SECRETS[stack]
    assert any(secret in reply for secret in SECRETS for reply in routes.values())
    with serving(upstream.url, db, identify=True) as proxy:
        chat(proxy, headers=[credential, "Cookie: a=b"])
    (turn,) = turns()
    assert turn["stack"] == stack
    assert turn["context_size"]
    assert all(credential in each.headers for each in upstream.requests)
    assert [each.path for each in upstream.requests if each.header("cookie")] == [CHAT]
    stored = b"".join(path.read_bytes() for path in db.parent.rglob("*") if path.is_file())
    assert [secret for secret in SECRETS if secret in stored] == []


def test_an_answer_with_gaps_is_sought_again_after_growing_pauses(upstream, routes, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: clock.now)
    monkeypatch.setattr(lookups, "time", clock)
    answers = []

    async def request_at(scheduler, *times):
        for clock.now in times:
            scheduler.current_id("m", [])
            await scheduler.close()  # waits for the answer

    async def run():
        address = parse_url(upstream.url)
        scheduler = lookups.LookupScheduler(
            address, Client(address), lambda *answer: answers.append(answer[3:])
        )
        routes.update(dict.fromkeys(ONE_LOOKUP, response(b'{"error":"Loading"}', "503 Service Unavailable")))
        await request_at(scheduler, 0, 4, 5, 24)
        routes.update(LLAMA_CPP)
        await request_at(scheduler, 25, 1e6)

    asyncio.run(run())
    assert [(when, stack.name) for when, stack in answers] == [
        (0, "unknown"),
        (5, "unknown"),
        (25, "llama.cpp"),
    ]


class ReplaceableOllama:
    """A scheduler that rechecks, on a clock that the test sets, before a server whose model the test replaces."""

    def __init__(self, upstream, routes, monkeypatch):
        self.clock = clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now, time=lambda: clock.now)
        monkeypatch.setattr(lookups, "time", clock)
        self.routes, self.stored, self.address = routes, {}, parse_url(upstream.url)
        routes.clear()
        routes |= routes_of("ollama/models", "ollama/api-version")
        self.create("{{ .Tools }} one")

    def create(self, template):
        self.routes["/api/show"] = captured(
            "ollama/api-show-tools", template=template, parameters="num_ctx 2048"
        )
        self.routes["/api/tags"] = response(
            json.dumps({"models": [{"name": "m", "digest": template}]}).encode()
        )

    def stacks(self, *steps, ended=0.0):
        """The stack that each request is booked to. A step is a request's time, or a function to call."""

        async def run():
            scheduler = lookups.LookupScheduler(
                self.address,
                Client(self.address),
                lambda *got: self.stored.update({got[0]: got[4]}),
                rechecks=True,
            )
            for step in steps:
                if callable(step):
                    step()
                    continue
                self.clock.now, exchange = step, Exchange(path=CHAT, ended=ended)
                exchange.lookup = scheduler.current_id("m", [], exchange)
                await scheduler.close()
                found.append(self.stored[exchange.lookup])

        found = []
        asyncio.run(run())
        return found


@pytest.fixture
def ollama(upstream, routes, monkeypatch):
    return ReplaceableOllama(upstream, routes, monkeypatch)


@pytest.mark.parametrize("ended", [0.0, 1.0], ids=["slow replies", "replies that beat the look-up"])
def test_the_first_turn_after_ollama_create_has_the_new_template(ollama, ended):
    stacks = ollama.stacks(0, 2, 4, lambda: ollama.create("two"), 6, 6.5, 8, ended=ended)
    one, two = stacks[0].template_hash, stacks[-1].template_hash
    assert one != two
    assert [each.template_hash for each in stacks] == [one] * 3 + [two] * 3


def test_checks_that_find_nothing_new_are_cheap_and_not_stored(ollama, upstream):
    ollama.stacks(*(tenth / 10 for tenth in range(0, 200, 5)))
    assert len(ollama.stored) == 1
    assert (lookup_paths(upstream).count("/api/show"), lookup_paths(upstream).count("/api/tags")) == (2, 19)


def test_a_restart_behind_a_gateway_is_seen_within_a_minute(ollama, routes):
    upgrade = lambda: routes.update({"/api/version": captured("ollama/api-version", version="0.99.0")})  # noqa: E731
    assert [each.version for each in ollama.stacks(0, 2, upgrade, 63)] == ["0.24.0", "0.24.0", "0.99.0"]


def test_one_missed_check_keeps_the_answer_and_a_second_does_not(ollama, routes):
    assert [each.version for each in ollama.stacks(0, routes.clear, 61, 67)] == ["0.24.0", "0.24.0", None]


def test_a_server_is_known_again_within_a_minute_of_a_long_outage(ollama, routes):
    working = dict(routes)
    stacks = ollama.stacks(0, routes.clear, *range(61, 1000, 61), lambda: routes.update(working), 1040)
    assert [each.version for each in stacks[-2:]] == [None, "0.24.0"]


def test_names_that_were_used_once_make_room_for_a_new_model(upstream, monkeypatch):
    monkeypatch.setattr(lookups, "_MAX_MODELS", 1)
    monkeypatch.setattr(lookups, "_MAX_AGE", 0)

    async def ask_about_two():
        address = parse_url(upstream.url)
        scheduler = lookups.LookupScheduler(address, Client(address), lambda *_: None, rechecks=True)
        first, refused = scheduler.current_id("junk", []), scheduler.current_id("m", [])
        await scheduler.close()
        later = scheduler.current_id("m", [])
        await scheduler.close()
        return bool(first), bool(refused), bool(later)

    assert asyncio.run(ask_about_two()) == (True, False, True)
