"""A call that is written otherwise than the prompt shows."""

import pytest

from tests.support.replies import answering, asking, exchange, user
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

INTRO = "You have access to the following tools:\nread(path: str): Read a file.\nWrite a call so:\n"
JSON = '{"name": "read", "arguments": {"path": "a"}}'
FORMATS = {  # as a prompt shows it, and as a model writes it
    "tool tag": ("<read>\n<path>FILE</path>\n</read>", "<read>\n<path>a</path>\n</read>"),
    "function": (
        "<function=NAME>...</function>",
        "<function=read>\n<parameter=path>a</parameter>\n</function>",
    ),
    "tagged": (
        '<tool_call>\n{"name": <name>, "arguments": <json>}\n</tool_call>',
        f"<tool_call>{JSON}</tool_call>",
    ),
    "react": ("Action: NAME\nAction Input: JSON", 'Action: read\nAction Input: {"path": "a"}'),
    "json": ('{"name": NAME, "arguments": ARGUMENTS}', f"```json\n{JSON}\n```"),
}


def found(shown, written, *history, **fields):
    request = asking({"role": "system", "content": INTRO + shown}, user("Read a."), *history, tools=())
    verdict = classify_exchange(exchange(request, answering(written), **fields), STACK_RULES).verdict
    assert verdict.outcome == "text_call"
    return [(each.code, each.where, each.guess) for each in verdict.findings]


@pytest.mark.parametrize("shown", FORMATS)
@pytest.mark.parametrize("written", FORMATS)
def test_only_the_shown_format_will_do(shown, written):
    expected = [] if shown == written else [("call_not_in_prompted_format", "messages[0]", True)]
    assert found(FORMATS[shown][0], FORMATS[written][1]) == expected


def test_the_harness_s_answer_settles_it():
    shown, earlier = FORMATS["react"][0], {"role": "assistant", "content": JSON}
    assert found(shown, JSON, earlier, user("Observation: Error: no such file")) == []
    assert found(shown, JSON, earlier, user("<tool_response>text</tool_response>")) == []
    assert found(shown, JSON, earlier, user("Invalid format.")) == [
        ("call_not_in_prompted_format", "messages[0]", False)
    ]


def test_any_format_will_do_where_none_is_shown_or_a_channel_reads_it():
    assert found("as you like", JSON) == found(FORMATS["react"][0], JSON, channel="text") == []
