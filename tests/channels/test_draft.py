"""What a look-up changes in a channel's request: the form of a call, and the place of the instructions."""

import json

import pytest

from tests.support.channels import AFTER_A_CALL, rewritten, sent
from tests.support.replies import answering, asking, exchange, user
from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.wire.dialects.markers import BETWEEN_CALLS
from turntap.wire.types import Api

DROPPING = StackInfo(name="ollama", drops_system=True)
WITH_PARSER = StackInfo(name="ollama", tool_parser="qwen3-coder")
SYSTEM = {"role": "system", "content": "Be brief."}


@pytest.mark.parametrize("channel", ["hint", "text", "constrained"])
@pytest.mark.parametrize("options", [{"stack": DROPPING}, {"system_in_user": True}])
def test_a_system_prompt_that_would_be_dropped_opens_the_first_user_message(channel, options):
    body = AFTER_A_CALL | {"messages": [SYSTEM, *AFTER_A_CALL["messages"]]}
    system, question, *rest = sent(body, channel)["messages"]
    assert system["content"].startswith("Be brief.") and "get_weather" in system["content"]
    moved = user(f"{system['content']}\n\n{question['content']}")
    assert sent(body, channel, **options)["messages"] == [moved, *rest]


def test_moving_the_system_prompt_keeps_an_image_and_a_greeting():
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    (message,) = sent(asking(user([image])), "text", stack=DROPPING)["messages"]
    assert message["role"] == "user" and message["content"][1:] == [image]
    greeted = asking({"role": "assistant", "content": "Hello"}, user("Hi"))
    roles = [each["role"] for each in sent(greeted, "text", stack=DROPPING)["messages"]]
    assert roles == ["user", "assistant", "user"]


@pytest.mark.parametrize("options", [{"stack": WITH_PARSER}, {"untagged": True}])
def test_a_built_in_parser_gets_no_call_tag_in_the_instructions_or_the_history(options):
    untagged = rewritten(AFTER_A_CALL, "text", **options)
    assert b"tool_call>" not in untagged.body
    assert (
        '{"name": "get_weather", "arguments": {"city": "Paris"}}'
        in json.loads(untagged.body)["messages"][2]["content"]
    )
    assert untagged.notes["wording"] != rewritten(AFTER_A_CALL, "text").notes["wording"]


def test_a_parser_that_needs_tools_changes_nothing():
    stack = StackInfo(name="sglang", tool_parser="qwen")
    assert sent(AFTER_A_CALL, "text", stack=stack) == sent(AFTER_A_CALL, "text")


@pytest.mark.parametrize(
    ("form", "written"),
    [("<a>[{calls}]</a>", "<a>[CALL, CALL]</a>"), ("<a>{call}</a>", "<a>CALL</a>\n<a>CALL</a>")],
)
def test_a_user_s_own_form_of_calls_is_kept(form, written):
    question, assistant, result = AFTER_A_CALL["messages"]
    body = asking(question, assistant | {"tool_calls": assistant["tool_calls"] * 2}, result)
    messages = sent(body, "text", stack=WITH_PARSER, wording=Wording.from_config({"calls": form}))["messages"]
    assert messages[2]["content"] == written.replace(
        "CALL", '{"name": "get_weather", "arguments": {"city": "Paris"}}'
    )


def test_one_call_adds_a_stop_sequence_to_the_request_s_own():
    assert sent(asking(stop="END"), "text", one_call=True)["stop"] == ["END", BETWEEN_CALLS]
    body = asking(options={"num_ctx": 512})
    options = sent(body, "text", Api.OLLAMA_CHAT, one_call=True)["options"]
    assert options == {"num_ctx": 512, "stop": [BETWEEN_CALLS]}


@pytest.mark.parametrize(
    ("body", "options"),
    [
        (asking(), {"stack": StackInfo(name="ollama", has_own_stops=True)}),
        (asking(), {"untagged": True}),
        (asking(stop=list("abcd")), {}),
        (asking(tool_choice="none"), {}),
    ],
)
def test_no_stop_sequence_is_added_where_it_would_harm_or_not_help(body, options):
    assert sent(body, "text", one_call=True, **options).get("stop") == body.get("stop")


@pytest.mark.parametrize(
    ("text", "outcome"),
    [('<tool_call>\n{"name": "get_weather", "arguments": {"city": "Paris"}}\n', "text_call"), ("", "empty")],
)
def test_that_stop_sequence_is_never_said_to_have_cut_the_reply(text, outcome):
    sent_body = rewritten(asking(), "text", one_call=True).body
    turn = exchange(asking(), answering(text), sent_body=sent_body, channel="text")
    verdict = classify_exchange(turn, STACK_RULES).verdict
    assert verdict.outcome == outcome and "stop sequence" not in verdict.evidence
