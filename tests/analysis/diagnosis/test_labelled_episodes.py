"""`diagnose` names the root cause of each labelled episode, and leaves the healthy ones alone."""

import json
import lzma
import os
from pathlib import Path

import pytest

from tests.support.labelled import EPISODES, assert_as_labelled, diagnose_episode, diagnoses

AGENT_TRACES = os.environ.get("TURNTAP_AGENT_TRACES")
LABELS = Path(AGENT_TRACES, "labels.jsonl").read_text().splitlines() if AGENT_TRACES else []


@pytest.mark.parametrize("name", EPISODES)
def test_a_short_episode_gets_its_root_cause(db, name):
    assert_as_labelled(diagnose_episode(db, EPISODES[name]), EPISODES[name]["expect"])


@pytest.mark.agent_traces
@pytest.mark.parametrize("label", [json.loads(line) for line in LABELS], ids=lambda label: label["name"])
def test_a_real_agent_s_session_gets_its_root_cause(cli, db, tmp_path, label):
    export = tmp_path / "export.jsonl"
    export.write_bytes(lzma.decompress(Path(AGENT_TRACES, f"{label['name']}.jsonl.xz").read_bytes()))
    cli("import", export, "--db", db)
    assert_as_labelled(diagnoses(db), label["expect"])
