"""Comparing two runs of a suite, case by case."""

import csv
import json
from itertools import product

import pytest

from tests.support.pupil import calling, write_lines
from tests.support.recordings import spool
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from turntap.store.recorder import new_id
from turntap.suites.answer_key import ANSWER_KEY_NOTE, AnswerKey
from turntap.suites.files import read_suite

PARIS = {"name": "get_weather", "arguments": {"city": "Paris"}}
RIGHT, WRONG = calling(("get_weather", {"city": "Paris"})), calling(("get_weather", {"city": "Rome"}))
REFUSAL = {"error": {"message": "m does not support tools"}}
PROVIDER = f"""
class Weather:
    tools = [{WEATHER["function"]!r}]

    def simulate(self, call):
        return "rain" if call["arguments"]["city"] == "Paris" else "sun"


class Renamed(Weather):
    tools = [Weather.tools[0] | {{"name": "forecast"}}]
"""


def case(number, **fields):
    return {"id": f"c{number}", "prompt": str(number), "tools": [WEATHER], "expect": [PARIS], **fields}


@pytest.fixture
def bench(cli, tmp_path):
    """Return a function that makes a run, given the model's reply to each case's number."""
    with ScriptedUpstream(None) as upstream:

        def run(name, reply=lambda number: RIGHT, *flags, cases=None):
            def handle(request, peer):
                last = json.loads(request.body)["messages"][-1]
                body = reply(int(last["content"])) if last["role"] == "user" else answering("Done.")
                peer.send(response(encoded(body), "400 Bad Request" if body is REFUSAL else "200 OK"))

            upstream.handler = handle
            suite = write_lines(tmp_path / "suite.jsonl", *(cases or map(case, range(16))))
            result = cli(
                "bench", suite, "--to", upstream.url, "--model", "m", "--no-identify", "--as", name, *flags
            )
            assert result.status == 0, result.err

        run.url = upstream.url
        yield run


@pytest.fixture
def stored(db, tmp_path):
    """Return a function that stores such a run of single-turn cases without sending it, which is quicker."""

    def store(name, reply=lambda number: RIGHT, *, repeats=1, cases=None):
        suite = write_lines(tmp_path / "suite.jsonl", *(cases or map(case, range(16))))
        exchanges = []
        for each, repeat in product(read_suite(str(suite)).cases, range(1, repeats + 1)):
            question = each.messages[-1]["content"]
            body = reply(int(question))
            sent = exchange(
                asking(user(question), temperature=0), body, status=400 if body is REFUSAL else 200
            )
            sent.id, sent.run, sent.arm, sent.upstream = new_id(), name, "one/m/native", "one"
            sent.episode_label, sent.repeat = each.id, repeat
            sent.started = sent.ended = 1_700_000_000 + len(exchanges)
            sent.notes[ANSWER_KEY_NOTE] = AnswerKey.from_case(each, 1).as_note()
            exchanges.append(sent)
        spool(db, exchanges, **{name: "bench"})

    return store


def compared(cli, *arguments):
    [comparison] = cli("compare", *arguments, "--format", "json").json["comparisons"]
    return comparison


def values(change, *fields):
    return tuple(change[field] for field in fields)


def warnings(comparison):
    return {each["code"]: (each["subject"], each["detail"]) for each in comparison["warnings"]}


@pytest.mark.server
def test_valid_calls_with_wrong_arguments_are_a_worse_score_in_every_format(cli, bench):
    bench("good")
    bench("half", lambda number: WRONG if number % 2 else RIGHT)
    found = compared(cli, "good", "half")
    assert values(found, "pairing", "paired_cases", "executable_score") == ("same_case", 16, None)
    for rate in ("score", "native_score"):
        assert values(found[rate], "a", "b", "broken", "fixed", "verdict") == (1, 0.5, 8, 0, "worse")
    assert (found["fidelity"]["change"], found["healthy"]["change"]) == (0, 0)
    assert found["agreement"] == {"both_called": 16, "same_tools": 16, "same_calls": 8}
    assert (found["differences"], list(warnings(found))) == ({}, ["few_episodes"])

    table, markdown = (cli("compare", "good", "half", "--format", form).out for form in ("table", "md"))
    for out in (table, markdown):
        [line] = [each for each in out.splitlines() if each.strip("| ").startswith("score")]
        assert ("-50.0" in line, "worse" in line, "Paired by case: 16 cases" in out) == (True, True, True)
        assert ("task success" in out, "executable" in out) == (False, False)
    assert max(map(len, table.splitlines())) <= 80
    [row] = csv.DictReader(cli("compare", "good", "half", "--format", "csv").out.splitlines())
    assert values(row, "score_change", "score_verdict", "task_success_change") == ("-0.5", "worse", "")


def test_a_call_left_in_text_costs_the_native_score_and_health_and_not_the_score(cli, stored):
    stored("good")
    stored("text", lambda number: answering(TAGGED_CALL))
    found = compared(cli, "good", "text")
    assert [found[rate]["change"] for rate in ("score", "native_score", "healthy")] == [0, -1, -1]


@pytest.mark.server
def test_an_unanswered_case_is_left_out_of_the_score_and_that_is_said(cli, bench, stored):
    stored("good", lambda number: RIGHT if number < 14 else WRONG)
    bench("refusing", lambda number: REFUSAL if number < 10 else RIGHT)
    found = compared(cli, "good", "refusing")
    assert values(found["score"], "a", "b", "episodes", "left_out", "broken") == (4 / 6, 1, 6, 10, 0)
    assert values(found["healthy"], "broken", "verdict") == (10, "worse")
    assert warnings(found)["unanswered"] == ("B", "10 of 16 cases (10 rejection)")
    assert "out 10 of 16 cases" in " ".join(cli("compare", "good", "refusing").out.split())
    assert "10 rejection" in cli("compare", "good", "refusing", "--format", "csv").err

    bench("refusing", lambda number: RIGHT, "--ask-again")
    again = compared(cli, "good", "refusing")
    assert (again["score"]["left_out"], again["healthy"]["broken"]) == (0, 10)
    assert (warnings(again)["asked_again"], "unanswered" in warnings(again)) == (("B", "10 requests"), False)


def test_with_no_answer_on_either_side_the_score_is_shown_as_not_measured(cli, stored):
    for name in ("a", "b"):
        stored(name, lambda number: REFUSAL, cases=[case(1)])
    assert "score - - - not measured" in " ".join(cli("compare", "a", "b").out.split())


def test_repeats_are_averaged_inside_a_case_and_agree_with_score(cli, stored):
    replies = iter([RIGHT, RIGHT, WRONG] * 4)
    stored("once", cases=[case(n) for n in range(4)])
    stored("thrice", lambda _: next(replies), repeats=3, cases=[case(n) for n in range(4)])
    found = compared(cli, "once", "thrice")
    own = cli("score", "thrice", "--format", "json").json["groups"][-1]["score"]
    assert values(found["score"], "b", "episodes") == (pytest.approx(2 / 3), 4)
    assert found["b"]["rates"]["score"] == pytest.approx(own["episode_mean"])
    assert (found["b"]["episodes"], found["b"]["turns"], found["b"]["noise"]["repeats"]) == (4, 12, 3)


def test_a_case_on_one_side_only_is_left_out_and_a_changed_one_is_named(cli, stored):
    stored("old", lambda number: RIGHT if number < 4 else WRONG, cases=[case(n) for n in range(5)])
    stored("new", cases=[case(0, system="Be brief."), *map(case, (1, 2, 3, 8, 9))])
    found = compared(cli, "old", "new")
    assert values(found["score"], "a", "change", "episodes") == (1, 0, 4)
    assert (found["a"]["unpaired"], found["b"]["unpaired"]) == (1, 2)
    details = [(each["code"], each["detail"]) for each in found["warnings"]]
    assert details[:3] == [
        ("one_sided", "1 case: c4"),
        ("one_sided", "2 cases: c8, c9"),
        ("changed_cases", "1 of 4 cases: c0"),
    ]


def test_suites_that_share_few_cases_are_compared_as_groups(cli, stored):
    stored("one", cases=[case(n) for n in range(4)])
    stored("other", lambda number: WRONG, repeats=2, cases=[case(n) for n in range(3, 7)])
    found = compared(cli, "one", "other")
    assert (found["pairing"], "unpaired" in warnings(found)) == (None, True)
    assert values(found["score"], "change", "method", "episodes", "fixed") == (-1, "mover", 4, None)
    assert found["b"]["episodes"] == 4  # a repeat is no further case


@pytest.mark.server
def test_only_the_first_turns_of_a_multi_turn_case_are_paired(cli, bench):
    chat = {"id": "chat", "tools": [WEATHER], "turns": [{"prompt": "1", "expect": [PARIS]}] * 2}
    bench("good", cases=[chat])
    bench("silent", lambda number: answering("No."), cases=[chat])
    found = compared(cli, "good", "silent")
    assert found["transitions"] == [{"a": "native_call", "b": "no_call", "count": 1}]
    assert (found["score"]["change"], found["a"]["turns"]) == (-1, 4)
    out = cli("compare", "good", "silent").out
    assert ("first turn of each case" in out, "Outcomes" in out) == (True, True)


def test_a_provider_adds_the_executable_score_and_its_drift_is_named(cli, stored, tmp_path):
    (tmp_path / "weather.py").write_text(PROVIDER)
    stored("good")
    stored("half", lambda number: WRONG if number % 2 else RIGHT)
    found = compared(cli, "good", "half", "--provider", "weather.py:Weather")
    assert values(found["executable_score"], "a", "b", "verdict") == (1, 0.5, "worse")
    assert "catalog_drift" not in warnings(found)
    drifted = compared(cli, "good", "half", "--provider", "weather.py:Renamed")
    assert "get_weather" in warnings(drifted)["catalog_drift"][1]


@pytest.mark.server
def test_two_channels_of_one_run_pair_and_a_prompted_one_has_no_native_score(cli, bench):
    bench("both", lambda number: RIGHT, "--channel", "native", "--channel", "text", cases=[case(1), case(2)])
    found = compared(cli, "both:native", "both:text")
    assert (found["score"]["episodes"], found["native_score"]) == (2, None)
    assert (found["a"]["rates"]["native_score"], found["b"]["rates"]["native_score"]) == (1, None)

    assert "redacted" not in warnings(found)
    assert cli("export", "both", "--redact", "Paris", "-o", "shared.jsonl").status == 0
    assert cli("import", "shared.jsonl", "--db", "other.db").status == 0
    assert "redacted" in warnings(compared(cli, "both:native", "both:text", "--db", "other.db"))


@pytest.mark.server
def test_a_bench_and_its_replay_pair_by_turn_and_only_the_bench_has_a_score(cli, bench):
    bench("good", cases=[case(1), case(2)])
    assert cli("replay", "good", "--to", bench.url, "--no-identify", "--as", "again").status == 0
    found = compared(cli, "good", "again")
    assert values(found, "pairing", "paired_turns", "score") == ("b_replays_a", 2, None)
    assert found["a"]["rates"]["score"] == 1
