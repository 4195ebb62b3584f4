"""A database that holds a run of every kind, shared by the tests of output formats."""

import io
import json
from contextlib import redirect_stdout

import pytest

from tests.support.oracle import oracle
from tests.support.recordings import record
from tests.support.replies import answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from tests.support.studies import calls, play, refusal, store_study
from turntap.cli.app import app

REFUSAL = {"error": {"message": "m does not support tools"}}
ENVELOPE = '{"tool_calls": [{"name": "get_weather", "arguments": {"city": "Paris"}}]}'


def refusing_tools(request, peer):
    if "tools" in json.loads(request.body or "{}"):
        return peer.send(response(encoded(REFUSAL), "400 Bad Request"))
    return peer.send(response(encoded(answering(ENVELOPE, tokens=(90, 20)))))


@pytest.fixture(scope="session")
def showcase(tmp_path_factory):
    """Map each command that prints data to arguments that give it something to print."""
    folder = tmp_path_factory.mktemp("showcase")
    db, manifest = folder / "showcase.db", folder / "gate.toml"
    manifest.write_text("[budgets]\nsimple = 100\nunheard_of = 5")

    def run(*words):
        with redirect_stdout(io.StringIO()):
            app([*map(str, words), "--db", str(db)], standalone_mode=False)

    with ScriptedUpstream(oracle()) as upstream:
        to = ("--to", upstream.url, "--model", "m", "--no-identify")
        run("sweep", *to, "--sizes", "5,10", "--sample", 2, "--repeat", 1, "--as", "sweep")
        upstream.handler = refusing_tools
        replies = [(answering(None, tool_call(), tokens=(90, 20)), 200), (REFUSAL, 400)]
        asked = (exchange(asking(user(f"Weather {n}?")), reply, status=n) for reply, n in replies)
        called, refused = record(db, *asked, upstream=upstream.url)
        refusals = (
            exchange(asking(user(f"Weather in Paris on day {n}?")), REFUSAL, status=400) for n in range(8)
        )
        record(db, *refusals, run="refusals", upstream=upstream.url)
        record(db, exchange(reply=answering("It is", finish="length")), run="cut")
        store_study(db, play("a", 1, calls(), output="done"), play("b", 1, refusal(), 1, "refused"))
        run("replay", "source", *to, "--channel", "constrained", "--repeat", 2, "--as", "again")
        for name, channel in (("good", "constrained"), ("refused", "native")):
            run("bench", "starter", *to, "--channel", channel, "--sample", 7, "--as", name)
        words = {
            "runs": [],
            "turns": ["source", "again", "cut"],
            "show": [called],
            "plays": ["paper", "--full"],
            "report": ["source", "again", "cut", "paper"],
            "diagnose": ["source"],
            "diagnose --verify": ["source", "--channel", "constrained", "--no-identify"],
            "diagnose refusals": ["--verify", "--channel", "repair", "--no-identify"],
            "compare": ["source", "again"],
            "score": ["good"],
            "gate": ["refused", "--reference", "good", "--manifest", manifest],
            "gate good": ["--reference", "good", "--manifest", manifest],
            "gate source": ["--reference", "good", "--manifest", manifest],
            "sweep": ["sweep"],
            "probe": to[1:],
            "shrink": [refused, "--budget", 4, "--no-identify"],
        }
        yield {name: [*name.split(), *rest, "--db", db] for name, rest in words.items()}
