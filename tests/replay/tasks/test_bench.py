"""`turntap bench`, on the local engine, and the scores of what it sent."""

import json
from dataclasses import replace

import pytest
import uvloop

from tests.support.pupil import calling, reciting, right_answers, write_lines
from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import Process, ScriptedUpstream
from tests.support.sockets import free_port, response, wait_for
from turntap.analysis.scoring import score_case_run, score_run
from turntap.index.open_store import open_store
from turntap.replay.plan import Matrix
from turntap.replay.tasks.bench import BenchRun
from turntap.stacks.config import Config
from turntap.suites.answer_key import ANSWER_KEY_NOTE
from turntap.suites.case import suite_hash
from turntap.suites.case_run import collect_case_runs
from turntap.suites.files import read_suite

pytestmark = pytest.mark.server

STARTER = read_suite("starter").cases
PARIS = {"name": "get_weather", "arguments": {"city": "Paris"}}
WORDY = {"function": WEATHER["function"] | {"description": "Gets the weather in a city. " * 40}}
CASES = [
    {"id": "call", "prompt": "Weather?", "tools": [WEATHER], "expect": [PARIS], "labels": {"team": "x"}},
    {"id": "none", "prompt": "Hello.", "tools": [WEATHER], "expect": []},
]
CHAT = {
    "id": "chat",
    "tools": [WEATHER],
    "turns": [
        {"prompt": "Weather?", "expect": [PARIS | {"result": {"sky": "rain"}}]},
        {"prompt": "Bye.", "expect": []},
    ],
}


@pytest.fixture
def upstream():
    with ScriptedUpstream(reciting(right_answers(STARTER))) as scripted:
        yield scripted


@pytest.fixture
def flags(upstream):
    return "--to", upstream.url, "--model", "m", "--no-identify"


@pytest.fixture
def scored(cli, flags, tmp_path):
    """Return a function that runs cases and returns their scores."""

    def run(cases, *more):
        result = cli("bench", write_lines(tmp_path / "suite.jsonl", *cases), *flags, "--as", "b", *more)
        assert result.status == 0, result.err
        (tmp_path / "suite.jsonl").unlink()  # scoring needs no suite
        return cli("score", "b", "--format", "jsonl").lines

    return run


def always(reply, status="200 OK"):
    return lambda request, peer: peer.send(response(encoded(reply), status))


def bodies(upstream):
    return [json.loads(request.body) for request in upstream.requests]


def test_a_model_that_is_always_right_passes_the_starter_suite(cli, flags, upstream, turns):
    assert cli("bench", "starter", *flags, "--as", "b", "--repeat", 2, "--max-tokens", 99).status == 0
    scores = cli("score", "b", "--format", "json").json
    assert [row["passed"] for row in scores["cases"]] == [True] * 2 * len(STARTER)
    assert (scores["suite"], scores["missing"]) == (suite_hash(STARTER), [])
    total = scores["groups"][-1]["score"]
    assert (total["episodes"], total["turns"], total["ci_low"] < 1) == (len(STARTER), 2 * len(STARTER), True)
    assert len({turn["episode"] for turn in turns("b")}) == len(STARTER)
    assert {(body["temperature"], body["max_tokens"]) for body in bodies(upstream)} == {(0, 99)}


@pytest.mark.parametrize(
    ("handler", "why"),
    [
        (always({"error": {"message": "m does not support tools"}}, "400 Bad Request"), "rejection"),
        (always({"error": "boom"}, "500 Internal Server Error"), "server_error"),
        (always(answering("")), "empty"),
        (always(answering("I have no tools.", tokens=(9, 5))), "tools_dropped"),
    ],
)
def test_what_the_model_did_not_answer_neither_passes_nor_fails(scored, upstream, cli, handler, why):
    upstream.handler = handler
    rows = scored([case | {"tools": [WORDY]} for case in CASES])
    assert [(row["passed"], row["failures"], row["unanswered"]) for row in rows] == [(None, [], why)] * 2
    assert {group["score"] for group in cli("score", "b", "--format", "json").json["groups"]} == {None}
    assert f"2 {why}" in cli("score", "b").out


@pytest.mark.parametrize(
    ("reply", "failures"),
    [
        (answering('<tool_call>{"name": "get_weather", "arguments": {"ci'), ["missing_call"]),
        (answering(None, tool_call('{"city": ')), ["missing_call"]),
        (answering(TAGGED_CALL + '<tool_call>{"name": "get_weather", "arguments": {"ci'), ["extra_call"]),
    ],
)
def test_a_malformed_call_fails_also_where_no_call_is_wanted(scored, upstream, reply, failures):
    upstream.handler = always(reply)
    assert [(row["passed"], row["failures"]) for row in scored(CASES)] == [
        (False, failures),
        (False, ["unwanted_call"]),
    ]


@pytest.mark.parametrize(("prompt_tokens", "advised"), [(900, True), (9, False)])
def test_more_tokens_are_advised_only_for_cases_that_were_scored(
    scored, upstream, cli, prompt_tokens, advised
):
    upstream.handler = always(answering("Let me", finish="length", tokens=(prompt_tokens, 2)))
    rows = scored([case | {"tools": [WORDY]} for case in CASES])
    assert any(row["passed"] is False for row in rows) is advised
    assert ("Raise --max-tokens" in cli("score", "b").out) is advised


def test_a_call_left_in_text_passes_but_not_natively(scored, upstream, cli):
    upstream.handler = always(
        answering("<tool_call>{'name': 'get_weather', 'arguments': {'city': 'Paris'}}</tool_call>")
    )
    native, text = scored(CASES[:1], "--channel", "native", "--channel", "text")
    assert (native["passed"], native["passed_native"], text["passed"], text["passed_native"]) == (
        True,
        False,
        True,
        None,
    )
    assert (bool(native["repairs"]), native["labels"]) == (True, {"team": "x"})
    assert "0% native, 100% with them recovered" in cli("score", "b:native").out


@pytest.mark.parametrize(
    "reply",
    [
        calling(("geo_find_", {"code": "5"})),
        answering('geo.find(code="5")'),
        answering("<tool_call><function=geo.find><parameter=code>5</parameter></function></tool_call>"),
    ],
)
def test_a_dotted_name_is_mapped_and_either_spelling_matches(scored, upstream, reply):
    upstream.handler = always(reply)
    tools = [
        {"name": "geo.find", "parameters": {"properties": {"code": {"type": "string"}}}},
        {"name": "geo_find"},
    ]
    (row,) = scored(
        [{"prompt": "Find 5", "tools": tools, "expect": [{"name": "geo.find", "arguments": {"code": "5"}}]}]
    )
    assert [tool["function"]["name"] for tool in bodies(upstream)[0]["tools"]] == ["geo_find_", "geo_find"]
    assert row["passed"]


def test_a_multi_turn_case_gets_its_scripted_results(scored, upstream):
    steps = [answering(TAGGED_CALL), answering("<think>Hm.</think>Rain.")]
    upstream.handler = reciting({"Weather?": steps, "Bye.": [calling(("get_weather", {"city": "Rome"}))]})
    (row,) = scored([CHAT])
    history = bodies(upstream)[-1]["messages"]
    assert [each["content"] for each in history[:6]] == [
        "Weather?",
        "",
        '{"sky":"rain"}',
        "Rain.",
        "Bye.",
        "",
    ]
    assert history[1]["tool_calls"][0]["id"] == history[2]["tool_call_id"]
    assert (row["turns"], row["evidence"]) == (4, ["turn 2: get_weather was called, and none was wanted"])


def test_a_model_that_never_stops_calling_meets_the_step_limit(scored, upstream):
    upstream.handler = always(answering(None, tool_call()))
    (row,) = scored([CHAT], "--max-steps", 3)
    assert (len(upstream.requests), row["passed"], row["failures"]) == (3, False, ["extra_call"])
    assert "limit of 3 steps" in row["evidence"][-1]


def test_a_killed_run_says_what_it_lacks_and_resumes_inside_a_case(cli, flags, upstream):
    recite = upstream.handler
    upstream.handler = lambda request, peer: (
        peer.wait_closed() if len(upstream.requests) == 3 else recite(request, peer)
    )
    command = "bench", "starter", "--category", "multi_turn", *flags
    first = Process(*command)
    wait_for(lambda: len(upstream.requests) == 3)
    first.kill()
    (run,) = cli("runs", "--format", "json").json["runs"]
    scores = cli("score", run["run"], "--format", "json").json
    assert ([row["unanswered"] for row in scores["cases"]], len(scores["missing"])) == (["unfinished"], 3)

    assert "as the rest of" in cli(*command).err
    assert bodies(upstream)[3] == bodies(upstream)[2]
    assert [row["passed"] for row in cli("score", run["run"], "--format", "jsonl").lines] == [True] * 4


def test_an_unanswered_case_is_a_result_and_a_further_repeat_scores_it(scored, upstream, cli):
    upstream.handler = always({"error": "out of memory"}, "500 Internal Server Error")
    scored(CASES[:1])
    upstream.handler = always(calling(PARIS.values()))
    assert [row["passed"] for row in scored(CASES[:1])] == [None]
    assert [row["passed"] for row in scored(CASES[:1], "--repeat", 2)] == [None, True]
    assert cli("score", "b", "--format", "json").json["groups"][-1]["score"]["episode_mean"] == 1


def test_a_run_takes_more_cases_but_no_changed_ones(scored, upstream, cli, flags, tmp_path):
    upstream.handler = always(answering("Hi."))
    scored(CASES[:1])
    assert ([row["case"] for row in scored(CASES)], len(upstream.requests)) == (["call", "none"], 2)
    changed = write_lines(tmp_path / "changed.jsonl", CASES[0] | {"prompt": "Rain?"})
    assert "Case call has changed" in cli("bench", changed, *flags, "--as", "b").err
    assert "another temperature" in cli("bench", "starter", *flags, "--as", "b", "--temperature", 1).err


def test_a_cases_variant_is_appended_to_its_arms_name(db, upstream):
    cases = [replace(STARTER[0], variant=step) for step in ("5", "10")]
    with open_store(db, print, create=True) as store:
        uvloop.run(
            BenchRun(store, cases, Matrix(to=upstream.url, model="m"), Config(), "b", identify=False).run()
        )
        store.catch_up()
        scores = score_run(store, store.select("b"))
    assert ([row.arm.partition("/")[2] for row in scores.case_scores], scores.missing) == (
        ["m/native/5", "m/native/10"],
        [],
    )


def test_a_dead_server_scores_nothing(cli, flags):
    result = cli(
        "bench", "starter", "--sample", 2, *flags, "--to", f"http://127.0.0.1:{free_port()}", "--as", "b"
    )
    assert (result.status, "Some cases were never sent" in result.err) == (3, True)
    assert cli("score", "b", "--format", "json").json["groups"][-1]["score"] is None


def test_a_recording_becomes_a_suite(db, cli, scored, upstream):
    asked = [
        (user("Weather?"), tool_call()),
        (user("Weather?"), tool_call()),
        (user("Other?"), tool_call("{}")),
    ]
    record(db, *(exchange(asking(message), answering(None, call)) for message, call in asked))
    assert "no expected calls" in cli("score", "source").err
    made = cli("suite", "source")
    assert (
        "Wrote 1 case. Left out: 1 turn with an earlier turn's question, 1 turn with no valid call."
        in made.err
    )
    upstream.handler = always(answering(None, tool_call()))
    assert [row["passed"] for row in scored(made.lines)] == [True]
    assert (bodies(upstream)[0]["messages"], bodies(upstream)[0]["tools"]) == ([user("Weather?")], [WEATHER])


def test_a_dry_run_and_wrong_input_send_nothing(cli, flags, upstream, tmp_path):
    assert (
        "Would ask 18 questions from 6 cases"
        in cli("bench", "starter", *flags, "--category", "irrelevance", "--repeat", 3, "--dry-run").err
    )
    bad = cli("bench", write_lines(tmp_path / "bad.jsonl", *CASES, {"prompt": "?"}), *flags)
    assert (bad.status, "bad.jsonl, line 3" in bad.err) == (2, True)
    assert "with --model" in cli("bench", "starter", "--to", upstream.url).err
    assert not upstream.requests
    assert not list(tmp_path.glob("turntap.db*"))


@pytest.mark.parametrize("carry", [["import", "b.jsonl"], ["merge", "turntap.db"]])
def test_scores_survive_a_move_to_another_database(scored, upstream, cli, carry):
    upstream.handler = reciting({"Weather?": [calling(PARIS.values())], "Hello.": [], "Bye.": []})
    rows = scored([*CASES, CHAT])
    cli("export", "b", "--output", "b.jsonl")
    assert cli(*carry, "--db", "other.db").status == 0
    assert cli("score", "b", "--format", "jsonl", "--db", "other.db").lines == rows
    assert [row["passed"] for row in rows] == [True] * 3


def test_merged_runs_of_one_case_that_overlap_in_time_are_scored_separately(cli, upstream, flags, tmp_path):
    upstream.handler = reciting({"Weather?": [calling(PARIS.values())], "Bye.": []})
    suite = write_lines(tmp_path / "suite.jsonl", CHAT)
    for host in ("one.db", "two.db"):
        cli("bench", suite, *flags, "--as", "b", "--db", host)
    cli("merge", "one.db", "two.db")
    with open_store(tmp_path / "turntap.db", print) as store:
        notes = store.notes("b", ANSWER_KEY_NOTE)
        turns = sorted(
            store.turns([store.select("b")]), key=lambda t: (notes[t.id]["round"], notes[t.id]["step"])
        )
        case_runs = collect_case_runs(turns, notes)
    assert [score_case_run(each, "").passed for each in case_runs] == [True, True]


def test_a_turn_that_was_never_reached_does_not_pass_executable_scoring(scored, upstream, cli, tmp_path):
    upstream.handler = always(calling(PARIS.values()))
    scored([CHAT], "--max-steps", 2)
    (tmp_path / "sky.py").write_text(
        f"class Sky:\n tools = [{WEATHER}]\n def simulate(self, call): return 'rain'"
    )
    [row] = cli("score", "b", "--provider", "sky.py:Sky", "--format", "jsonl").lines
    assert (row["passed_executable"], row["executable_evidence"]) == (False, "turn 2 was never reached")


def test_every_format_keeps_a_models_text_as_text(scored, upstream, cli):
    upstream.handler = always(calling(("get_weather", {"city": "\x1b[2J|" + "very far " * 20})))
    scored(CASES)
    table = cli("score", "b").out
    assert ("wrong_arg_value" in table, "\x1b" in table, max(map(len, table.splitlines())) <= 80) == (
        True,
        False,
        True,
    )
    assert "2J\\|" in cli("score", "b", "--format", "markdown").out
    assert cli("score", "b", "--format", "csv").out.startswith("case,category,")
