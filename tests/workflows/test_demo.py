"""`turntap demo`, played from the recording that ships with it."""

import re

import pytest

from turntap.workflows.demo import scenario
from turntap.workflows.demo.scenario import RECORDING, TASKS


@pytest.mark.server
def test_the_demo_prints_the_rates_of_its_own_runs(cli, db):
    result = cli("demo", "--db", db)
    assert result.status == 0, result.err
    printed = " ".join(result.out.split())
    groups = {group["arm"]: group for group in cli("report", "--format", "json").json["groups"]}

    refused, dropped = groups["ollama/smol-1.7b/native"], groups["llama.cpp/smol-1.7b/native"]
    assert refused["episodes"] == refused["outcomes"]["rejection"] == len(TASKS) >= 8
    assert dropped["findings"]["tools_dropped"] == len(TASKS)
    for group in (refused, dropped):
        assert (group["fidelity"], group["naive"]["pooled"]) == (None, 0)
    for stack in ("ollama", "llama.cpp"):
        fidelity = groups[f"{stack}/smol-1.7b/repair"]["fidelity"]
        assert fidelity["pooled"] > 0.5
        assert f"in {fidelity['successes']} of {fidelity['turns']} turns" in printed
    assert "are a recording of real ollama" in printed
    assert f"turntap carried the tools in the prompt in {len(TASKS)} turns" in printed
    assert re.search(r"tools_unsupported.*Verified: --repair .*turntap serve .*--repair", printed)


@pytest.mark.server
def test_the_demo_leaves_no_file_without_db(cli, tmp_path):
    assert cli("demo").status == 0
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("word", ["/root", "/home", "/tmp", "/Users"])
def test_the_recording_holds_no_local_path(word):
    assert word not in RECORDING.read_text()


@pytest.mark.server
def test_a_recording_that_is_out_of_date_says_so(cli, monkeypatch):
    monkeypatch.setattr(scenario, "TASKS", ("Something new.",))
    result = cli("demo")
    assert (result.status, "run scripts/record_demo.py" in result.err) == (3, True)
