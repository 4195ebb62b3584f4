"""Programs depend on these names. Add to them, and take nothing out."""

import inspect
import re
from dataclasses import fields
from pathlib import Path

import pytest

import turntap

DOCS = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
FUNCTIONS = {
    "record": "(upstream=None, *, run=None, db=None, tools=None, timeout=None, identify=True, "
    "repair=False, accept_quoted_calls=False, channel=None, template=None, max_turns=None, max_repeats=None, "
    "max_body=128, host='127.0.0.1', port=0, token=None, no_token=False, allow_host=(), quiet=True, config=None)",
    "judge": "(request, reply, *, status=200, path='/v1/chat/completions')",
    "turns": "(*runs, db=None)",
    "report": "(*runs, by=(), interval=None, db=None)",
}
VERDICT = "outcome cause blame calls valid findings evidence guess"
RECORDS = {
    "Recording": "url openai_url run db",
    "FixtureRecording": "url openai_url file playing",
    "Call": "name arguments errors repairs problems",
    "Problem": "path expected got message",
    "Verdict": VERDICT,
    "Turn": f"""{VERDICT} id run arm episode model stack stack_version channel attempts attempt_outcomes
        source_turn counted started latency prompt_tokens output_tokens purpose parent_episode cached_tokens
        prefill_seconds decode_seconds live_repairs episode_label play""",
    "Group": """name run arm model stack stack_version channel episode tool episodes turns outcomes causes
        findings fidelity fidelity_ci_low fidelity_ci_high fidelity_pooled fidelity_worst_case call_validity
        call_validity_ci_low call_validity_ci_high call_validity_pooled call_validity_worst_case healthy
        healthy_ci_low healthy_ci_high healthy_pooled healthy_worst_case episode_label task task_success
        task_success_ci_low task_success_ci_high task_success_pooled endings failed_plays""",
}


def test_the_names():
    assert sorted(turntap.__all__) == sorted([*FUNCTIONS, *RECORDS, "TurntapError"])
    assert set(dir(turntap)) == {*turntap.__all__, "__version__"}


@pytest.mark.parametrize(("name", "expected"), FUNCTIONS.items())
def test_the_signatures(name, expected):
    parameters = inspect.signature(getattr(turntap, name)).parameters.values()
    assert str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters])) == expected


@pytest.mark.parametrize(("name", "expected"), RECORDS.items())
def test_the_records_have_their_documented_fields(name, expected):
    found = fields(getattr(turntap, name))
    assert [field.name for field in found] == expected.split()
    assert all(field.kw_only for field in found)
    documented = re.findall(r"`(\w+)`", DOCS.partition("## Records")[2])
    assert {
        re.sub(r"^(healthy|fidelity|call_validity|task_success)_", "_", field.name) for field in found
    } <= set(documented)
