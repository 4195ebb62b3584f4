"""An invalid call's problems reach every place that shows a call, and no redacted export leaks through them."""

import json

import pytest

import turntap
from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call

REPLY = answering(None, tool_call('{"city": "Oslo", "days": "hunter2"}'))
MESSAGE = 'days: "hunter2" is not an integer'
PROBLEM = {"path": "days", "expected": "an integer", "got": '"hunter2"', "message": MESSAGE}


def test_turns_show_diagnose_and_the_python_api_say_which_argument(cli, db, turns):
    [turn] = record(db, exchange(reply=REPLY))
    assert turns()[0]["calls"][0]["problems"] == [PROBLEM]
    assert cli("show", turn, "--format", "json").json["calls"][0]["problems"] == [PROBLEM]
    assert f"problem: {MESSAGE}" in cli("show", turn).out
    [found] = cli("diagnose", "--format", "json").json["diagnoses"]
    assert found["where"] == "tools[0].function.parameters.properties.days.type"
    assert found["evidence"].endswith(f"In get_weather, {MESSAGE}.")
    for verdict in (turntap.judge(asking(), REPLY), *turntap.turns(db=db)):
        assert verdict.calls[0].problems == (turntap.Problem(**PROBLEM),)


def test_the_diagnosis_of_a_wrong_name_suggests_the_right_one(cli, db):
    record(db, exchange(reply=answering(None, tool_call(name="getWeather"))))
    [found] = cli("diagnose", "--format", "json").json["diagnoses"]
    assert found["evidence"].endswith('"getWeather" is not an offered tool; did you mean "get_weather"?')


@pytest.mark.parametrize("flags", [["--strip-text"], ["--redact", r"hunter\d"]])
def test_a_redacted_export_holds_no_problem_s_value(cli, db, tmp_path, flags):
    record(db, exchange(reply=REPLY))
    exported = cli("export", "-o", "out.jsonl", *flags)
    cli("import", "out.jsonl", "--db", "other.db")
    [turn] = cli("turns", "--db", "other.db", "--format", "json").json["turns"]
    assert turn["calls"][0]["problems"][0]["path"] == "days"
    assert "hunter2" not in (tmp_path / "out.jsonl").read_text() + exported.out + exported.err + json.dumps(
        turn
    )
