"""`turntap probe`, against scripted stacks with known faults."""

import json

import pytest

from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, answering, asking, encoded, exchange, tool_call
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import free_port, response
from turntap.replay.tasks.probe import CHECKS

pytestmark = pytest.mark.server


def server(*, refuses=False, renders=True, parses=True, obeys=True):
    """A stack in miniature, whose prompt has a token for every four characters that it renders."""

    def handle(request, peer):
        body = json.loads(request.body)
        if refuses and "tools" in body:
            return peer.send(response(b'{"error": "m does not support tools"}', "400 Bad Request"))
        tools = body.get("tools") if renders else None
        shown = [message for message in body["messages"] if renders or message["role"] != "tool"]
        tokens = (len(json.dumps([shown, tools or []])) // 4, 20)
        choice = body.get("tool_choice") if obeys else None
        calls = tools and choice != "none" and (choice == "required" or "weather" in shown[0]["content"])
        if "response_format" in body and obeys:
            reply = answering('{"word": "tangerine"}', tokens=tokens)
        elif calls:
            reply = (
                answering(None, tool_call(), tokens=tokens)
                if parses
                else answering(TAGGED_CALL, tokens=tokens)
            )
        else:
            reply = answering("Hello, I cannot say.", tokens=tokens)
        return peer.send(response(encoded(reply)))

    return ScriptedUpstream(handle)


@pytest.mark.parametrize(
    ("traits", "table"),
    [
        ({}, "yes yes yes yes yes yes yes yes"),
        ({"refuses": True}, "no no no no no no yes no"),
        ({"renders": False}, "yes no ? ? no ? yes no"),
        ({"parses": False}, "yes yes no no no yes yes yes"),
        ({"obeys": False}, "yes yes yes yes no no no yes"),
    ],
)
def test_each_fault_of_a_stack_fails_the_right_checks(cli, traits, table):
    with server(**traits) as upstream:
        (probed,) = cli("probe", upstream.url, "--model", "m", "--no-identify", "--format", "json").json[
            "probes"
        ]
    answers = " ".join({True: "yes", False: "no", None: "?"}[probed[name]] for name in CHECKS)
    assert answers == f"{table} ? ? ?"  # the last three need a rendered prompt
    assert len(upstream.requests) == 8


@pytest.mark.parametrize(("finish", "cell"), [("length", "? (cut off)"), ("stop", "no (ignored)")])
def test_prose_shows_that_a_required_call_is_ignored_only_if_it_ends_by_itself(cli, finish, cell):
    reply = answering("Hello! How can I help you")
    reply["choices"][0]["finish_reason"] = finish
    with ScriptedUpstream(lambda request, peer: peer.send(response(encoded(reply)))) as upstream:
        out = cli("probe", upstream.url, "--model", "m", "--no-identify").out
    assert f"tool_choice: required {cell}" in " ".join(out.split())


def test_a_probe_stays_out_of_reports_and_informs_the_verdicts_of_its_upstream(cli, db, turns):
    with server(renders=False) as upstream:

        def apology():
            return exchange(asking(), answering("I cannot say."))

        record(db, apology(), upstream=upstream.url)
        record(db, apology(), run="elsewhere")
        assert turns("source")[0]["findings"] == []
        assert "no (dropped)" in cli("probe", upstream.url, "--model", "m", "--no-identify", "--as", "p").out
        record(db, apology(), upstream=upstream.url)
    assert [(turn["run"], turn["findings"]) for turn in turns()] == [
        ("source", ["tools_dropped"]),
        ("elsewhere", []),
        ("source", ["tools_dropped"]),
    ]
    assert "a probe found" in turns()[0]["finding_evidence"]["tools_dropped"]
    assert len(turns("p")) == 8


def test_a_dead_upstream_is_reported_and_the_others_are_still_shown(cli):
    with server() as upstream:
        dead = f"http://127.0.0.1:{free_port()}"
        result = cli("probe", dead, upstream.url, "--model", "m", "--no-identify", "--format", "markdown")
    assert (result.status, f"Nothing is listening at {dead}" in result.err) == (3, True)
    assert "| tools accepted | yes |" in result.out
    assert cli("probe", dead, "--model", "m").status == 3
    assert len(cli("runs", "--format", "jsonl").lines) == 1


def test_an_unknown_model_is_not_taken_for_a_refusal_of_tools(cli):
    missing = response(b'{"error": "model \'x\' not found"}', "404 Not Found")
    with ScriptedUpstream(lambda request, peer: peer.send(missing)) as upstream:
        result = cli("probe", upstream.url, "--model", "x", "--no-identify")
    assert (result.status, result.out, "Check --model" in result.err) == (3, "", True)


@pytest.mark.parametrize("model", ["\udcff", "", "m\x1b"])
def test_an_invalid_model_name_is_refused_before_sending(cli, model):
    with server() as upstream:
        result = cli("probe", upstream.url, "--model", model)
    assert (result.status, "not a model's name" in result.err, upstream.requests) == (2, True, [])


def test_a_probe_is_not_recorded_into_a_run_of_another_kind(db, cli, turns):
    record(db, exchange(reply=answering("Hi")))
    with server() as upstream:
        probing = ("probe", upstream.url, "--model", "m", "--no-identify", "--as")
        assert cli(*probing, "source").status == 2
        assert cli(*probing, "odd\udcff").status == 0
    assert len(turns()) == 1


def test_nothing_is_said_to_be_sent_where_the_model_must_be_named(cli):
    models = response(b'{"data": [{"id": "a"}, {"id": "b"}]}')
    with ScriptedUpstream(lambda request, peer: peer.send(models)) as upstream:
        result = cli("probe", upstream.url, "--no-identify")
    assert (result.status, "It serves: a, b." in result.err, "Sending" in result.err) == (2, True, False)


@pytest.mark.parametrize(
    ("login", "query", "flags"),
    [("", "", ["--api-key-env", "KEY"]), ("me:{key}@", "", []), ("", "/?key={key}", [])],
)
def test_a_key_that_the_server_quotes_is_not_printed(cli, monkeypatch, login, query, flags):
    key = "very-secret-0123456789"
    monkeypatch.setenv("KEY", key)
    refusal = response(encoded({"error": f"Wrong key {key}."}), "401 Unauthorized")
    with ScriptedUpstream(lambda request, peer: peer.send(refusal)) as upstream:
        url = (upstream.url.replace("://", f"://{login}") + query).format(key=key)
        result = cli("probe", url, "--model", "m", *flags)
    assert "Wrong key [redacted]." in result.err and key not in result.out + result.err
