"""Reasoning must get back to the model within a task, and need not once the user has spoken again."""

import json

import pytest

from tests.support.histories import Call, Result, Said, calling, episode
from tests.support.labelled import diagnose_episode

PLAN = "First open one file, then the other, and compare them line by line. " * 5
A, B = Call("id-a"), Call("id-b", "b.txt")
FIRST, SECOND, DONE = calling(A, reasoning=PLAN), calling(B, reasoning=PLAN), Said(text="They are the same.")
DROPPED, WRONG_FIELD = [("reasoning_dropped", "harness")], [("reasoning_wrong_field", "harness")]
ONE_STEP = [FIRST], [calling(A), Result(A.id), DONE]
TWO_STEPS = (
    [FIRST],
    [calling(A), Result(A.id), SECOND],
    [calling(A), Result(A.id), calling(B), Result(B.id), DONE],
)


@pytest.mark.parametrize("model", ["MiniMax-M2.1", "gpt-oss:20b", "zai-org/GLM-4.7"])
def test_a_model_that_needs_its_reasoning_loses_it(diagnose, api, model):
    [found] = diagnose(api, *ONE_STEP, model=model)
    assert (found["reason"], found["guess"]) == ("reasoning_dropped", False)
    assert found["where"] == ("input[1]" if api == "responses" else "messages[1]")


def test_for_any_other_model_a_second_drop_is_a_guess(diagnose, api):
    [found] = diagnose(api, *TWO_STEPS)
    assert (found["reason"], found["guess"], found["turns"]) == ("reasoning_dropped", True, 1)


def test_a_drop_explains_an_empty_reply(reasons, api):
    assert reasons(api, [FIRST], [calling(A), Result(A.id), Said()]) == DROPPED


def test_one_drop_in_a_task_that_ends_well_is_healthy(reasons, api):
    assert reasons(api, *ONE_STEP) == []


def test_a_model_whose_template_shows_no_reasoning_needs_none(reasons):
    assert reasons("chat", *TWO_STEPS, model="deepseek-r1:32b") == []


@pytest.mark.parametrize(
    "history",
    [
        [FIRST, Result(A.id)],
        [calling(A, text=f"<think>{PLAN}</think>"), Result(A.id)],
        [calling(A), Result(A.id), "Stop there, and tell me what you found."],
    ],
)
def test_reasoning_that_is_returned_or_no_longer_needed_is_healthy(reasons, api, history):
    assert reasons(api, [FIRST], [*history, DONE], model="MiniMax-M2") == []


def test_encrypted_reasoning_counts_as_returned(tmp_path):
    written = episode("responses", *ONE_STEP, model="gpt-oss-20b")
    written["exchanges"][1]["request"]["input"].insert(1, {"type": "reasoning", "encrypted_content": "gAAA"})
    assert diagnose_episode(tmp_path / "turntap.db", written) == []


@pytest.mark.parametrize(
    ("stack", "api", "ignored", "read"),
    [
        ("ollama", "chat", "reasoning_content", "reasoning"),
        ("ollama", "ollama", "reasoning", "thinking"),
        ("llama.cpp", "chat", "reasoning", "reasoning_content"),
        ("vllm", "chat", "reasoning_content", "reasoning"),
    ],
)
def test_each_stack_reads_its_own_field(tmp_path, stack, api, ignored, read):
    written = episode(api, [FIRST._replace(field=ignored), Result(A.id), DONE], stack=stack, model="gpt-oss")
    [found] = diagnose_episode(tmp_path / "wrong.db", written)
    assert (found["reason"], found["where"]) == ("reasoning_wrong_field", f"messages[1].{ignored}")
    assert f"reads `{read}`" in found["evidence"]
    written["exchanges"][0]["request"]["messages"][1][read] = PLAN
    assert diagnose_episode(tmp_path / "both.db", written) == []


@pytest.mark.parametrize(("reply", "expected"), [(DONE, []), (calling(A._replace(id="again")), WRONG_FIELD)])
def test_for_other_models_a_wrong_field_counts_only_if_they_stumble(reasons, reply, expected):
    turn = [FIRST._replace(field="reasoning_content"), Result(A.id), reply]
    assert reasons("chat", turn, stack="ollama") == expected


@pytest.mark.parametrize("version", ["0.15.1", "0.22.0", "dev"])
def test_other_versions_of_vllm_are_not_blamed(tmp_path, version):
    written = episode(
        "chat", [FIRST._replace(field="reasoning_content"), Result(A.id), DONE], stack="vllm", model="gpt-oss"
    )
    written["lookups"] = written["lookups"] | {"/version": {"version": version}}
    assert diagnose_episode(tmp_path / "turntap.db", written) == []


@pytest.mark.parametrize(
    ("field", "tokens", "expected"),
    [("reasoning_content", 231, WRONG_FIELD), ("reasoning_content", 312, []), ("reasoning", 231, [])],
)
def test_on_an_unknown_stack_the_token_count_shows_a_wrong_field(reasons, field, tokens, expected):
    second = [FIRST._replace(field=field), Result(A.id), DONE._replace(prompt_tokens=tokens)]
    assert reasons("chat", [FIRST._replace(prompt_tokens=203)], second) == expected


@pytest.mark.parametrize(("count", "expected"), [(120, ["reasoning_wrong_field"]), (200, [])])
def test_the_prompt_s_growth_shows_a_wrong_field_on_ollama_s_own_api(db, count, expected):
    said = calling(Call("c1"), reasoning="Read the first file. " * 10)
    back = said._replace(field="reasoning_content")
    written = episode("ollama", [said], [back, Result("c1"), Said(text="They differ.")])
    for exchange, tokens in zip(written["exchanges"], (100, count), strict=True):
        exchange["response"] = json.dumps(json.loads(exchange["response"]) | {"prompt_eval_count": tokens})
    assert [each["reason"] for each in diagnose_episode(db, written)] == expected
