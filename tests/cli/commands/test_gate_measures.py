"""`turntap gate` on validity, loops, executed calls, sweeps and studies, and with the files of the first release."""

import itertools
import json
import re
import tomllib
from pathlib import Path

import pytest

from tests.support.oracle import oracle
from tests.support.recordings import record, spool
from tests.support.replies import answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from tests.support.studies import calls, play, store_study
from tests.support.turns import recorded
from turntap.replay.tasks.sweep.catalogues import BUILT_IN_CASES

RELEASED = Path(__file__).parents[2] / "analysis/gate/formats"
"""Files that the first release wrote with --save-reference and --suggest."""
INVALID = answering(None, tool_call('{"city": 7}'))


@pytest.fixture
def gate(cli):
    """Returns the gate's JSON, with its exit status and each row's verdict."""

    def run(candidate, *flags, reference="first", manifest="gate.toml"):
        against = ["--reference", reference] if reference else []
        result = cli("gate", candidate, *against, "--manifest", manifest, "--format", "json", *flags)
        assert result.status < 2, result.err
        verdicts = {row["name"]: row["verdict"] for row in result.json["rows"]}
        failed = {name for name, verdict in verdicts.items() if verdict == "fail"}
        return result.json | {"status": result.status, "verdicts": verdicts, "failed": failed}

    return run


@pytest.fixture
def suggest(cli):
    """Saves `first` as first.json, writes gate.toml from it and `second`, and returns the budgets."""

    def run(*flags, second="first"):
        assert cli("gate", "first", "--save-reference", "first.json", *flags).status == 0
        result = cli("gate", second, "--reference", "first.json", "--suggest", *flags)
        assert result.status == 0, result.err
        Path("gate.toml").write_text(result.out)
        return tomllib.loads(result.out)["budgets"]

    return run


@pytest.fixture
def send(cli):
    """Runs a command that sends requests, against a scripted server."""
    with ScriptedUpstream() as upstream:

        def run(name, handler, *words):
            upstream.handler = handler
            result = cli(*words, "--to", upstream.url, "--model", "m", "--no-identify", "--as", name)
            assert result.status == 0, result.err

        yield run


def always(reply):
    return lambda _, peer: peer.send(response(encoded(reply)))


def agent(db, run, repeats, answers, episodes=8):
    """Record episodes that make one call `repeats` times."""
    turns = []
    for episode in range(episodes):
        messages = [user(f"Weather in Oslo on day {episode}?")]
        for step in range(repeats + answers):
            call = tool_call() | {"id": f"call-{episode}-{step}"}
            reply = answering(None, call) if step < repeats else answering("It is sunny.")
            turns.append(exchange(asking(*messages), reply, episode_label=f"e{episode}"))
            messages += [
                reply["choices"][0]["message"],
                {"role": "tool", "tool_call_id": call["id"], "content": "Sun"},
            ]
    record(db, *turns, run=run)


def test_a_loop_fails_and_its_repair_passes(db, suggest, gate):
    for run, repeats, answers in (("first", 1, 1), ("again", 1, 1), ("looping", 12, 0), ("chatty", 0, 1)):
        agent(db, run, repeats, answers)
    assert list(suggest(second="again")) == ["serving_failures", "healthy", "call_validity", "tool_use"]
    assert gate("again")["status"] == 0
    assert gate("looping")["failed"] == {"healthy"}
    assert gate("first", reference="looping")["status"] == 0
    assert gate("chatty")["failed"] == {"tool_use"}

    Path("gate.toml").write_text("[budgets]\nfidelity = 5\nserving_failures = 5\n")
    assert "If a loop has ended, budget healthy" in gate("first", reference="looping")["rows"][0]["reason"]


@pytest.mark.server
def test_a_replay_whose_calls_became_invalid_fails_and_names_its_episodes(db, send, suggest, gate, cli):
    agent(db, "source", 1, 0)
    valid = answering(None, tool_call())
    for name, reply in (("first", valid), ("invalid", INVALID)):
        send(name, always(reply), "replay", "source")
    assert list(suggest()) == ["fidelity", "serving_failures", "healthy", "call_validity"]
    assert gate("first", reference="first.json")["status"] == 0
    decision = gate("invalid", reference="first.json")
    assert decision["failed"] == {"healthy", "call_validity"}
    broken = decision["rows"][-1]["broken_cases"]
    assert (len(broken), cli("show", broken[0]).status) == (8, 0)

    replies = itertools.cycle([valid, answering("Sun.")])
    agent(db, "elsewhere", 1, 0, episodes=2)
    send("half", lambda *sent: always(next(replies))(*sent), "replay", "elsewhere", "--repeat", 2)
    Path("floor.toml").write_text("[floors]\ntool_use = 51\n")
    assert gate("half", reference=None, manifest="floor.toml")["rows"][0]["candidate"] == 0.5
    assert [each["code"] for each in gate("half")["warnings"]] == ["other_source", "other_repeats"]


@pytest.mark.server
def test_a_replay_that_ends_a_loop_passes_and_compare_says_why_fidelity_fell(db, send, suggest, gate, cli):
    def finishing(request, peer):
        has_result = json.loads(request.body)["messages"][-1]["role"] == "tool"
        always(answering("Sun.") if has_result else answering(None, tool_call()))(request, peer)

    agent(db, "source", 4, 0, episodes=6)
    send("first", always(answering(None, tool_call())), "replay", "source")
    send("repaired", finishing, "replay", "source")
    assert "fidelity" not in suggest()
    assert gate("repaired", reference="first.json")["status"] == 0
    [compared] = cli("compare", "first", "repaired", "--format", "json").json["comparisons"]
    details = {each["code"]: each["detail"] for each in compared["warnings"]}
    assert details["more_calls"] == "fidelity is worse, and healthy is better"


def test_a_released_manifest_decides_as_it_did_and_says_what_it_leaves_unchecked(db, gate, cli):
    runs = {"first": None, "invalid": INVALID, "chatty": answering("Sun.")}
    spool(
        db,
        [recorded(run=run, episode=f"e{n}", reply=reply) for run, reply in runs.items() for n in range(10)],
    )
    files = {"reference": RELEASED / "recording-1.json", "manifest": RELEASED / "recording-1.toml"}
    assert gate("chatty", **files)["failed"] == {"fidelity"}
    decision = gate("invalid", **files)
    assert (decision["status"], decision["verdicts"]) == (0, {"fidelity": "pass", "serving_failures": "pass"})
    assert [(each["code"], each["subject"], each["detail"]) for each in decision["warnings"]] == [
        ("not_checked", "healthy", "now 0%"),
        ("not_checked", "call_validity", "now 0%"),
    ]
    printed = cli("gate", "invalid", "--reference", "first", "--manifest", files["manifest"]).out
    omitted = "and not checked: healthy (now 0.0%), call_validity (now 0.0%)."
    assert " ".join(printed.split()).endswith(f"Worse, {omitted}")
    flags = ("--reference", files["reference"], "--manifest", files["manifest"], "--format", "junit")
    assert cli("gate", "invalid", *flags).err == f"Not in the reference, {omitted}\n"
    assert cli("gate", "first", *flags).err == ""

    Path("gate.toml").write_text("[budgets]\nhealthy = 5\n")
    assert gate("first", reference=files["reference"])["rows"][0]["reason"].endswith("Save it again.")
    Path("gate.toml").write_text("[budgets]\nhealthy = 5\n[floors]\nhealthy = 50\n")
    assert gate("invalid", reference=files["reference"])["failed"] == {"healthy"}
    suggested = cli("gate", "first", "--reference", files["reference"], "--suggest")
    Path("gate.toml").write_text(suggested.out)
    failed = {run: gate(run, reference=files["reference"])["failed"] for run in runs}
    assert failed == {"first": set(), "invalid": {"healthy", "call_validity"}, "chatty": {"tool_use"}}
    assert "The reference lacks healthy, call_validity, tool_use" in suggested.err


@pytest.mark.server
def test_a_released_reference_of_a_suite_still_fits_it(send, gate):
    files = {"reference": RELEASED / "suite-1.json", "manifest": RELEASED / "suite-1.toml"}
    for name, answer in (("same", "right"), ("worse", "prose")):
        send(name, oracle(lambda *_, answer=answer: answer, lambda _: 701), "bench", BUILT_IN_CASES)
    same = gate("same", **files)
    assert (same["status"], same["warnings"], same["unchecked"]) == (0, [], [])
    assert gate("worse", **files)["verdict"] == "fail"


PROVIDER = """
def weather(**more):
    properties = {"city": {"type": "string"}, **more}
    return [{"name": "get_weather", "parameters": {"type": "object", "properties": properties, "required": ["city"]}}]

class Good:
    tools = weather()
    def simulate(self, call):
        return call["arguments"]["city"]

class Wider(Good):
    tools = weather(unit={"type": "string"})

class Renamed(Good):
    tools = [weather()[0] | {"name": "forecast"}]
"""


def write_weather_suite():
    Path("weather.py").write_text(PROVIDER)
    parameters = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    expect = [{"name": "get_weather", "arguments": {"city": "Oslo"}}]
    cases = [{"id": f"c{n}", "prompt": f"Day {n}?", "expect": expect} for n in range(8)]
    Path("suite.json").write_text(
        json.dumps([{"tools": [{"name": "get_weather", "parameters": parameters}]}, *cases])
    )


@pytest.mark.server
def test_calls_that_no_longer_run_fail(send, suggest, gate, cli):
    write_weather_suite()
    good, wider, renamed = (("--provider", f"weather.py:{name}") for name in ("Good", "Wider", "Renamed"))
    for name, city in (("first", "Oslo"), ("lower", "oslo")):
        send(
            name, always(answering(None, tool_call(json.dumps({"city": city})))), "bench", "suite.json", *good
        )
    assert list(suggest(*good)) == ["simple", "executable_score"]
    assert gate("first", *good, reference="first.json")["status"] == 0
    assert gate("lower", *good, reference="first.json")["failed"] == {"executable_score"}

    # Against a run, both sides score 0% with this provider, so no budget can fail.
    for reference, failed in (("first", set()), ("first.json", {"executable_score"})):
        drifted = gate("first", *renamed, reference=reference)
        codes = {each["code"] for each in drifted["doubts"] if each["verdict"] == "fail"}
        assert (drifted["verdict"], drifted["failed"], "catalog_or_provider" in codes) == (
            "fail",
            failed,
            True,
        )
    assert [each["code"] for each in gate("first", *wider, reference="first.json")["doubts"]] == [
        "catalog_drift"
    ]
    accepted = gate("first", *wider)
    assert (accepted["status"], [each["code"] for each in accepted["warnings"]]) == (0, ["catalog_drift"])
    assert [each["code"] for each in gate("lower", *wider, reference="lower")["doubts"]] == ["catalog_drift"]

    # A user who never gives the gate --provider is told to, and gets no pass.
    assert list(suggest()) == ["simple", "executable_score"]
    assert gate("lower")["rows"][1]["reason"] == "No call was executed. Give --provider."
    for flags, warned in (((), True), (good, False)):
        assert ("No call was executed" in cli("compare", "first", "lower", *flags).out) is warned
    Path("gate.toml").write_text("[budgets]\nsimple = 25\n")
    assert [each["code"] for each in gate("lower")["warnings"]] == ["not_executed"]
    assert gate("lower", *good)["verdicts"]["executable_score"] == "too_little_data"


@pytest.mark.server
def test_a_sweep_is_gated_on_its_limit(send, suggest, gate, cli):
    def sweep(name, limit, *flags):
        model = oracle(lambda _, tools: "right" if len(tools) <= limit else "wrong")
        send(name, model, "sweep", "--sizes", "2,4,8", "--repeat", 1, *flags)

    for name, limit in (("first", 4), ("worse", 2)):
        sweep(name, limit, "--sample", 8)
    assert suggest() == {"tool_limit": 0}
    assert gate("first", reference="first.json")["status"] == 0
    [row] = gate("worse", reference="first.json")["rows"]
    assert (row["reason"], row["candidate"], row["unit"]) == (
        "2 tools worse, and the budget is 0.",
        2,
        "tools",
    )

    Path("lenient.json").write_text(re.sub(r'"hold": [\d.]+', '"hold": 0.5', Path("first.json").read_text()))
    assert "in 50% of requests" in gate("first", reference="lenient.json")["rows"][0]["reason"]
    sweep("two", 4, "--sample", 2, "--position", "first", "--position", "last")
    Path("gate.toml").write_text("[floors]\ntool_limit = 150\n")
    assert cli("gate", "two", "--manifest", "gate.toml").err.endswith("RUN:ARM: two:first, two:last.\n")
    assert "4 tools is below the floor of 150." in cli("gate", "two:last", "--manifest", "gate.toml").out


def test_a_study_is_gated_on_task_success_and_a_missing_play_does_not_pass(db, suggest, gate):
    def study(run, failing=0, tasks=8, skipped=None):
        cells = [(task, repeat) for task in range(tasks) for repeat in (1, 2) if (task, repeat) != skipped]
        return [play(f"t{task}", repeat, calls(), int(task < failing), run=run) for task, repeat in cells]

    runs = [
        study("first"),
        study("again"),
        study("worse", 6),
        study("cut", skipped=(3, 2)),
        study("few", tasks=7),
    ]
    store_study(db, *(each for plays in runs for each in plays))
    assert list(suggest(second="again")) == [
        "task_success",
        "serving_failures",
        "healthy",
        "call_validity",
        "tool_use",
    ]
    assert gate("again", reference="first.json")["status"] == 0
    worse = gate("worse", reference="first.json")
    assert (worse["failed"], worse["rows"][0]["change_points"]) == ({"task_success"}, -75)
    assert worse["rows"][0]["broken_cases"] == [f"t{n}" for n in range(6)]
    assert {row["reason"] for row in gate("cut")["rows"]} == {"The candidate left 1 task unfinished."}
    assert {row["reason"] for row in gate("few")["rows"]} == {"The two sides ran different tasks."}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--reference", "first", "--suggest", "--false-alarms", "1"], "at most 1% of"),
        (["--reference", "first", "--suggest", "--false-alarms", "0.5%"], "at most 0.5% of"),
        *(
            (["--reference", "first", "--suggest", "--false-alarms", wrong], "Write it as 5% or 0.5%")
            for wrong in ("0.1", "0", "nan", "90", "five")
        ),
        (["--manifest", "gate.toml", "--false-alarms", "5"], "Add --suggest"),
        (["--manifest", "gate.toml"], "--reference is missing"),
        (["--suggest"], "--reference is missing"),
    ],
)
def test_the_rate_of_false_alarms_is_a_percentage_and_budgets_need_a_reference(db, cli, flags, message):
    spool(db, [recorded(run="first")])
    Path("gate.toml").write_text("[budgets]\nhealthy = 5\n")
    result = cli("gate", "first", *flags)
    assert (result.status, message in result.out + result.err) == (0 if "at most" in message else 2, True)


@pytest.mark.server
def test_a_sweep_that_rests_on_execution_does_not_pass_without_it(send, gate, cli):
    write_weather_suite()
    good, renamed = (("--provider", f"weather.py:{name}") for name in ("Good", "Renamed"))
    flags = ("sweep", "--suite", "suite.json", "--sizes", "2,3", "--sample", 2, "--repeat", 1)
    for name, city in (("first", "Oslo"), ("lower", "oslo")):
        send(name, always(answering(None, tool_call(json.dumps({"city": city})))), *flags, *good)
    Path("gate.toml").write_text("[budgets]\ntool_limit = 0\n")
    assert (gate("first", *good)["status"], gate("lower", *good)["failed"]) == (0, {"tool_limit"})
    assert gate("lower")["verdict"] == "too_little_data"
    assert gate("first", *renamed)["verdict"] == "fail"
