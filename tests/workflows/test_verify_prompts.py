"""`diagnose --verify` and `probe` on a server that renders prompts."""

import pytest

from tests.support.rendering import RenderingOllama, record_sent
from tests.support.replies import TAGGED_CALL, answering, asking, tool_call, user
from tests.support.servers import ScriptedUpstream

pytestmark = pytest.mark.server

EARLIER = [
    user(" ".join(f"w{number}" for number in range(3000))),
    {"role": "assistant", "content": "I have read it."},
]


@pytest.fixture
def ollama():
    """The model writes its call as text, which only the text channel reads. The server gives no token counts."""
    with ScriptedUpstream(
        RenderingOllama(lambda body: answering(TAGGED_CALL), counts_tokens=False)
    ) as upstream:
        yield upstream


def questions(count, *earlier):
    return [asking(*earlier, user(f"What is the weather in town {number}?")) for number in range(count)]


def test_a_few_prompts_are_asked_for_first_and_change_the_diagnosis(ollama, db, cli):
    record_sent(db, ollama, *questions(5, *EARLIER))
    cli("diagnose", "--verify", "--dry-run")
    assert ollama.handler.renderings == 0
    found = cli("diagnose", "--verify", "--channel", "text", "--format", "json").json
    assert [each["lost"][0]["where"] for each in found["prompts"]] == ["messages[0]"] * 3
    assert (found["diagnoses"][0]["cause"], found["diagnoses"][0]["guess"]) == ("prompt_truncated", False)
    (text,) = found["verification"]["channels"]
    assert (text["good"], text["cut"], found["verification"]["winner"]) == (0, 5, None)
    for format_ in ("table", "markdown"):
        assert (
            "lacks: message messages" in cli("diagnose", "--verify", "--sample", 1, "--format", format_).out
        )


@pytest.mark.parametrize("cut", [0, 1])
def test_a_channel_whose_prompt_is_cut_is_not_verified(ollama, db, cli, cut):
    record_sent(db, ollama, *questions(12), *questions(cut, *EARLIER))
    shown = " ".join(cli("diagnose", "--verify", "--channel", "text").out.split())
    assert "was rendered with nothing lost" in shown and "text channel fixes 12" in shown
    assert ("Verified" in shown, "cuts its prompt too, in 1 turn" in shown) == (not cut, bool(cut))


@pytest.mark.parametrize("sees_tools", [True, False])
def test_valid_calls_from_a_prompt_without_the_tools_are_not_verified(ollama, db, cli, sees_tools):
    """A grammar forces a valid call even from a model whose template drops the instructions."""
    envelope = '{"tool_calls": [{"name": "get_weather", "arguments": {"city": "Paris"}}]}'
    record_sent(db, ollama, *questions(8))
    ollama.handler = RenderingOllama(
        lambda body: answering(TAGGED_CALL if "tools" in body else envelope),
        counts_tokens=False,
        template="{{ .System }}{{ .Tools }}",  # so that the look-up does not show the loss
        leaves_out=() if sees_tools else ("system",),
    )
    found = cli("diagnose", "--verify", "--channel", "constrained", "--format", "json").json["verification"]
    assert (found["conclusion"] == "channel_helps", found["channels"][0]["saw_tools"]) == (sees_tools,) * 2


def test_a_server_that_gives_no_prompt_is_still_tried(ollama, db, cli):
    ollama.handler.version = "0.9.0"
    record_sent(db, ollama, *questions(2))
    found = cli("diagnose", "--verify", "--channel", "text", "--format", "json").json
    (prompt,) = found["prompts"]
    assert "cannot show a prompt" in prompt["error"] and found["verification"]["candidate"] == "text"


@pytest.mark.parametrize(
    ("settings", "failed"),
    [
        ({}, ["schema_keywords_survive"]),
        ({"keeps_keywords": True}, []),
        ({"keeps_keywords": True, "leaves_out": ("tool",)}, ["tool_result_survives"]),
        ({"keeps_keywords": True, "leaves_out": ("calls",)}, ["calls_survive"]),
        ({"keeps_keywords": True, "leaves_out": ("reasoning",)}, ["reasoning_survives"]),
        ({"leaves_out": ("tools",)}, ["tools_reach_prompt", "schema_keywords_survive"]),
    ],
)
def test_probe_says_what_reaches_the_model(ollama, cli, settings, failed):
    ollama.handler = RenderingOllama(
        lambda body: answering(None, tool_call()), counts_tokens=False, **settings
    )
    (row,) = cli("probe", ollama.url, "--format", "json").json["probes"]
    checks = [name for name in row if "surviv" in name or name == "tools_reach_prompt"]
    assert {name: row[name] for name in checks} == {name: name not in failed for name in checks}
    if not settings:
        assert row["evidence"]["schema_keywords_survive"].endswith("lacks pattern, minimum, $ref.")
