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
    "max_body=128, host='127.0.0.1', port=0, token=None, no_token=False, allow_host=(), metrics_port=None, keep=None, "
    "otlp=None, otlp_content=False, quiet=True, config=None)",
    "judge": "(request, reply, *, status=200, path='/v1/chat/completions')",
    "turns": "(*runs, since=None, until=None, episode=(), last=False, model=(), search=None, db=None)",
    "report": "(*runs, since=None, until=None, episode=(), last=False, by=(), interval=None, db=None)",
    "diagnose": (
        "(*runs, since=None, until=None, episode=(), last=False, "
        "verify=False, to=None, model=None, channel=(), budget=None, sample=None, timeout=None, "
        "template=None, api_key_env=None, identify=True, config=None, db=None)"
    ),
    "bench": (
        "(suite=None, *, to=None, model=None, channel=None, name=None, category=None, case=None, "
        "sample=None, seed=None, max_tokens=None, temperature=None, provider=None, max_steps=None, "
        "repeat=None, ask_again=None, concurrency=None, stream=None, timeout=None, template=None, "
        "api_key_env=None, ray=None, matrix=None, identify=None, interval=None, progress=None, "
        "config=None, db=None)"
    ),
    "score": ("(run, *, provider=None, interval=None, db=None)"),
    "compare": ("(a, b, *, provider=None, interval=None, db=None)"),
}
VERDICT = "outcome cause blame calls valid findings evidence guess"
RECORDS = {
    "Recording": "url openai_url run db metrics_url",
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
        task_success_ci_low task_success_ci_high task_success_pooled endings failed_plays day agent""",
    "DiagnoseResult": ("nothing_wrong diagnoses turns missing tasks notes verification server_changes"),
    "ServerChange": """headline evidence changed run arm upstream model before after change ci_low ci_high causes
        changed_again fix""",
    "ServerPeriod": """stack stack_version template_hash healthy healthy_ci_low healthy_ci_high episodes turns turn
        started""",
    "CauseDiagnosis": (
        "cause reason blame turns headline evidence guess fix examples origin where symptoms repaired "
        "notes runs upstream model stack stack_version dialect"
    ),
    "TaskFailures": ("run arm plays failed evidence examples"),
    "VerifyResult": ("run requests conclusion winner command candidate next_budget control channels notes"),
    "ChannelTrial": ("channel failing good passing still_passing unchecked faults change"),
    "ScoreResult": ("run suite arms categories cases warnings"),
    "CategoryScore": (
        "arm category cases missing unanswered asked_again failures score score_ci_low score_ci_high "
        "native_score native_score_ci_low native_score_ci_high executable_score executable_score_ci_low "
        "executable_score_ci_high name_match name_match_ci_low name_match_ci_high argument_match "
        "argument_match_ci_low argument_match_ci_high"
    ),
    "CaseResult": (
        "case category arm repeat outcome passed unanswered asked_again failures evidence passed_native "
        "passed_executable executable_failure executable_evidence repairs turn turns labels"
    ),
    "ArmComparison": (
        "a b pairing paired_turns paired_cases paired_tasks task_success score native_score "
        "executable_score healthy fidelity call_validity naive a_rates b_rates transitions differences "
        "warnings"
    ),
    "RateDifference": (
        "a b change ci_low ci_high method verdict note p_value episodes fixed broken left_out"
    ),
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
        re.sub(r"^\w+?(?=_(ci_low|ci_high|pooled|worst_case)$)", "", field.name) for field in found
    } <= set(documented)
