"""`turntap bench` on BFCL's multi-turn sets and in its Prompt mode, and the order and repeating of its requests."""

import json

import pytest

from tests.support.bfcl import DATA, bfcl_installed
from tests.support.pupil import calling, reciting, right_answers, write_lines
from tests.support.replies import WEATHER, answering, encoded, tool_call
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from turntap.suites import bfcl_package
from turntap.suites.bfcl_prompt import is_call_list
from turntap.suites.files import load_cases

pytestmark = pytest.mark.server

READ, CLOSE = calling(("read_ticket", {"number": 1})), calling(("close_ticket", {"number": 1}))
CUBE, DONE = calling(("power", {"base": 2, "exponent": 3})), answering("Done.")
BASE = ("--case", "multi_turn_base_0")


@pytest.fixture
def upstream():
    with ScriptedUpstream(in_order()) as scripted:
        yield scripted


@pytest.fixture
def bench(cli, upstream):
    """Return a function that runs `bench` with the stand-in installed, and returns the scores."""

    def run(*more, suite=DATA):
        with bfcl_installed():
            result = cli(
                "bench", suite, "--to", upstream.url, "--model", "m", "--no-identify", "--as", "b", *more
            )
            assert result.status == 0, result.err
            run.summary = " ".join(result.err.split())
            return cli("score", "b", "--format", "json").json

    return run


def in_order(*replies):
    """A handler that gives these replies in turn. None is a server error."""
    waiting = list(replies)

    def handle(request, peer):
        reply = waiting.pop(0)
        status = "200 OK" if reply else "500 Internal Server Error"
        peer.send(response(encoded(reply or {"error": "boom"}), status))

    return handle


def bodies(upstream):
    return [json.loads(request.body) for request in upstream.requests]


def tool_names(body):
    return [tool["function"]["name"] for tool in body["tools"]]


def test_a_model_that_is_always_right_passes_and_sees_the_simulators(
    bench, upstream, cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(bfcl_package, "installed_version", lambda: "1.0")
    with bfcl_installed():
        upstream.handler = reciting(right_answers(load_cases(DATA, ["multi_turn"]).cases))
    rows = bench("--category", "multi_turn")["cases"]
    assert [(row["passed"], row["passed_native"], row["turns"]) for row in rows] == [
        (True, True, turns) for turns in (5, 2, 3)
    ]
    sent = bodies(upstream)
    assert sent[1]["messages"][-1]["content"] == '{"title": "Jammed printer", "open": true}'
    withheld, offered = sent[-3:-1]
    assert tool_names(offered) == [*tool_names(withheld), "close_ticket"]
    assert offered["messages"][-1] == {"role": "user", "content": "Try with these."}

    # Without the simulators a case is not measured, which is no zero.
    scores = cli("score", "b", "--format", "json").json
    assert {(row["passed"], row["unanswered"]) for row in scores["cases"]} == {(None, "not_simulated")}
    shown = " ".join(cli("score", "b").out.split())
    assert "pip install --no-deps bfcl-eval" in shown
    assert "gave no answer" not in shown

    monkeypatch.setattr(bfcl_package, "installed_version", lambda: "2.0")
    with bfcl_installed():
        assert "The run used 1.0, and 2.0 is installed" in cli("score", "b").out
        for flags, passed in (((), True), (("--strip-text",), None)):
            export, other = tmp_path / f"{passed}.jsonl", ("--db", tmp_path / f"{passed}.db")
            assert cli("export", "b", "--output", export, *flags).status == 0
            assert cli("import", export, *other).status == 0
            assert {row["passed"] for row in cli("score", "b", "--format", "jsonl", *other).lines} == {passed}
    assert "Jammed" not in export.read_text()


def test_a_call_that_cannot_be_read_ends_the_turn_with_nothing_run(bench, upstream):
    broken = answering(None, tool_call('{"number": 1}', "close_ticket"), tool_call('{"numb', "read_ticket"))
    upstream.handler = in_order(broken, CUBE, DONE)
    [row] = bench(*BASE)["cases"]
    assert (row["passed"], row["failures"], row["turns"]) == (False, ["missing_call"], 3)


def test_a_model_that_never_stops_calling_fails_at_bfcls_limit(bench, upstream):
    upstream.handler = in_order(READ, *[CLOSE] * 20)
    [row] = bench(*BASE)["cases"]
    assert (row["passed"], row["evidence"]) == (False, ["still calling at the limit of 21 steps"])


def test_asking_again_goes_on_from_the_request_that_failed(bench, upstream, turns):
    upstream.handler = in_order(READ, None, None, CLOSE, DONE, CUBE, DONE)
    assert [row["unanswered"] for row in bench(*BASE)["cases"]] == ["server_error"]
    assert "--as b --ask-again" in bench.summary
    bench(*BASE)
    assert len(upstream.requests) == 2
    [row] = bench(*BASE, "--ask-again")["cases"]
    assert (row["unanswered"], row["asked_again"]) == ("server_error", ["server_error"])
    scores = bench(*BASE, "--ask-again")
    assert [(row["passed"], row["turns"]) for row in scores["cases"]] == [(True, 5)]
    assert scores["groups"][-1]["asked_again"] == {"server_error": 2}
    assert "were asked again 2 server_error" in bench.summary
    sent = bodies(upstream)
    assert sent[1] == sent[2] == sent[3]
    assert [turn["outcome"] for turn in turns("b")].count("server_error") == 2


def test_cases_are_interleaved_and_only_unanswered_ones_are_asked_again(bench, upstream, tmp_path, cli):
    ids = ["a1", "a2", "a3", "b1", "c1", "c2"]
    cases = ({"id": n, "category": n[0], "prompt": n, "tools": [WEATHER], "expect": []} for n in ids)
    suite = write_lines(tmp_path / "suite.jsonl", *cases)
    result = cli("bench", suite, "--to", upstream.url, "--model", "m", "--as", "b", "--ask-again")
    assert (result.status, "needs a run that exists" in result.err) == (2, True)
    wrong = calling(("get_weather", {"city": "Oslo"}))
    upstream.handler = in_order(wrong, None, DONE, DONE, DONE, DONE, DONE)
    bench(suite=suite)
    rows = bench("--ask-again", suite=suite)["cases"]
    asked = [body["messages"][0]["content"] for body in bodies(upstream)]
    assert asked == ["a1", "b1", "c1", "a2", "c2", "a3", "b1"]
    assert [(row["case"], row["passed"]) for row in rows] == [(name, name != "a1") for name in ids]


def test_prompt_mode_sends_the_packages_prompt_and_tells_its_form_from_others(bench, upstream, turns):
    tagged = '<tool_call>{"name": "math.gcd", "arguments": {"a": 4, "b": 6}}</tool_call>'
    upstream.handler = in_order(answering("[math.gcd(a=4, b=6)]"), answering(tagged))
    rows = bench("--channel", "bfcl-prompt", "--repeat", 2)["cases"]
    assert [(row["passed"], row["passed_native"]) for row in rows] == [(True, True), (True, False)]
    assert "a form that BFCL's Prompt mode does not read" in bench.summary
    assert [turn["valid"] for turn in turns("b")] == [True, True]
    [written] = json.loads((DATA / "BFCL_v4_simple_python.json").read_text())["function"]
    listing = json.dumps([written | {"description": f"{written['description']} (Python)"}], indent=4)
    system = f"Be useful. Write [f(x=1)]. Tools, as json: {listing}\n\nBe brief."
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "The gcd of 4 and 6?"}]
    assert bodies(upstream)[0] == {"model": "m", "messages": messages, "temperature": 0}


def test_prompt_mode_gives_results_and_new_tools_as_the_users_words(bench, upstream):
    upstream.handler = in_order(answering("I cannot."), answering("[close_ticket( number=2)]"), DONE)
    [row] = bench("--channel", "bfcl-prompt", "--case", "multi_turn_miss_func_0")["cases"]
    assert (row["passed"], row["passed_native"]) == (True, True)
    system, _, _, more, call, result = (each["content"] for each in bodies(upstream)[-1]["messages"])
    assert "close_ticket" not in system
    assert more.startswith("[{'name': 'close_ticket', 'description': 'Closes a ticket.',")
    assert call == "[close_ticket( number=2)]"
    assert result == """[{'role': 'tool', 'name': 'close_ticket(number=2)', 'content': '{"closed": 2}'}]"""


def test_prompt_mode_without_the_package_is_refused_before_anything_is_sent(cli, upstream):
    flags = ("--to", upstream.url, "--model", "m", "--channel", "native", "--channel", "bfcl-prompt")
    result = cli("bench", "starter", *flags)
    assert (result.status, "pip install" in result.err, upstream.requests) == (2, True, [])


@pytest.mark.parametrize(
    ("reply", "is_read"),
    [
        ("f(a=1), g()", True),
        ("```\n[a.f(x='\\d')]\n```", True),
        ("```python\n[f(a=1)]\n```", False),
        ("Here:\n[f(a=1)]", False),
        ("[f(1)]", False),
        ('{"name": "f", "arguments": {}}', False),
    ],
)
def test_prompt_mode_reads_only_a_bare_list_of_calls(reply, is_read):
    assert is_call_list(reply) is is_read
