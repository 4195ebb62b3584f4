"""`diagnose` names the root cause of each labelled episode, and leaves the healthy ones alone."""

import json
import lzma
import os
import shutil
from pathlib import Path

import pytest

from tests.support.labelled import EPISODES, assert_as_labelled, diagnose_episode, diagnoses

FOLDER = os.environ.get("TURNTAP_AGENT_TRACES")
AGENT_TRACES = FOLDER and Path(FOLDER).absolute()  # each test runs in a folder of its own
LABELS = (AGENT_TRACES / "labels.jsonl").read_text().splitlines() if AGENT_TRACES else []


@pytest.mark.parametrize("name", EPISODES)
def test_a_short_episode_gets_its_root_cause(db, name):
    assert_as_labelled(diagnose_episode(db, EPISODES[name]), EPISODES[name]["expect"])


def test_a_database_of_the_first_release_gains_the_new_findings(cli, db):
    """That release wrote this file, and had each of its episodes wrong."""
    shutil.copy(Path(__file__).with_name("released.db"), db)
    names = [run["run"] for run in cli("runs", "--format", "json").json["runs"]]
    assert len(names) == 6
    for name in names:
        assert_as_labelled(
            cli("diagnose", name, "--format", "json").json["diagnoses"], EPISODES[name]["expect"]
        )


@pytest.mark.agent_traces
@pytest.mark.parametrize("label", [json.loads(line) for line in LABELS], ids=lambda label: label["name"])
def test_a_real_agent_s_session_gets_its_root_cause(cli, db, tmp_path, label):
    export = tmp_path / "export.jsonl"
    export.write_bytes(lzma.decompress(Path(AGENT_TRACES, f"{label['name']}.jsonl.xz").read_bytes()))
    cli("import", export, "--db", db)
    assert_as_labelled(diagnoses(db), label["expect"])
