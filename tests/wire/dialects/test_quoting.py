"""Text that is escaped, markers that are quoted, and answers that only look like calls."""

import pytest

from turntap.wire.dialects.reader import read_text_calls, split_thinking

TOOLS = {"search": {"properties": {"q": {"type": "string"}, "n": {"type": "integer"}}, "required": ["q"]}}
CALL = '<tool_call>{"name": "search", "arguments": {"q": "run `ls`"}}</tool_call>'


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (
            '<|open|>call tool="search"<|sep|><|open|>argument key="a&amp;&quot;b\'" type="string"<|sep|>&amp;'
            "<|close|>argument<|sep|><|close|>call<|sep|>",
            {"a&\"b'": "&amp;"},
        ),
        ('<invoke name="search"><parameter name="a&amp;b">&lt;</parameter></invoke>', {"a&b": "&lt;"}),
        ('<function name="search"><param name="q">a &lt; b &amp;lt;</param></function>', {"q": "a < b &lt;"}),
        ('<function name="search"><param name="q"><![CDATA[&lt;]]></param></function>', {"q": "&lt;"}),
        ("""<tool_call name="search" arguments='{"q": "it&apos;s"}'/>""", {"q": "it's"}),
        ("""<tool_call name="search" arguments='{"q": "a && b &lt;"}'/>""", {"q": "a && b &lt;"}),
        (r'<tool_call name="search" arguments="{ \"q\": \"a\" }"/>', {"q": "a"}),
        (r'<tool_call name="search" q="say \"hi\" now" n="2"/>', {"q": 'say "hi" now', "n": 2}),
        (r'<tool_call name="search" q="C:\" n="2"/>', {"q": "C:\\", "n": 2}),
    ],
)
def test_escapes_are_decoded_where_the_dialect_has_them(text, arguments):
    [call] = read_text_calls(text, TOOLS).calls
    assert (call.name, call.arguments) == ("search", arguments)


@pytest.mark.parametrize(
    "prose",
    [
        "` marks come first, and then a `<think>` tag.\n",
        "The `input lacks a tag (`<think>`).\n",
        "The `input lacks a `</think>` tag.\n",
        "It lacks this: <think>. I will look.\n",
        "It lacks **<think>** tags.\n",
        "Let`s look. ",
        "A `stray one. ",
    ],
)
def test_stray_backticks_and_quoted_think_tags_hide_no_call(prose):
    found = read_text_calls(prose + CALL, TOOLS)
    assert (len(found.calls), found.in_thinking, found.prose) == (1, False, prose.strip())
    assert split_thinking(prose + CALL)[0] == ""


def test_thinking_after_prose_is_still_thinking():
    assert read_text_calls(f"Well.\n<think>Perhaps {CALL}", TOOLS).calls == ()
    assert read_text_calls(f"Well.<think>Perhaps {CALL}</think>No.", TOOLS).calls == ()


@pytest.mark.parametrize(
    ("text", "is_call"),
    [
        ('{"name": "search"}', False),
        ('{"name": "search", "n": 3}', False),
        ('{"search": {}}', False),
        ('{"name": "Plato", "arguments": {"for": "forms"}}', False),
        ('{"tool": "none", "arguments": {}}', False),
        ('{"name": "FinalAnswer", "arguments": {"text": "42"}}', False),
        ('{"action": "finish", "action_input": {"answer": "42"}}', False),
        ('{"name": "search", "q": "a"}', True),
        ('{"tool": "search"}', True),
        ('<tool_call>{"name": "search"}</tool_call>', True),
        ('{"name": "Search", "arguments": {"query": "a"}}', True),
        ('{"name": "Lookup", "arguments": {"q": "a"}}', True),
        ('{"name": "finish", "arguments": {"answer": "42"}}', True),
    ],
)
def test_an_answer_in_json_is_told_from_a_bad_call(text, is_call):
    found = read_text_calls(text, TOOLS, ended=True)
    assert (bool(found.calls), found.broken) == (is_call, None)


def test_solar_open_s_messages_are_framing_and_thinking():
    call = '<|tool_call:begin|>a1b2<|tool_call:name|>search<|tool_call:args|>{"q": "a"}<|tool_call:end|>'
    text = f"<|think|>Look.<|end|><|begin|>assistant<|tool_calls|>{call}{call}<|calls|>"
    found = read_text_calls(text, TOOLS)
    assert (found.dialect, [each.repairs for each in found.calls], found.prose) == (
        "solar_open",
        [(), ()],
        "",
    )
    assert split_thinking("<|think|>Look.<|end|><|begin|>assistant<|content|>Yes.") == ("Look.", "Yes.")


@pytest.mark.parametrize(
    "text",
    [
        "<think>Hm.</think>Yes.",
        "[THINK]Hm.[/THINK]Yes.",
        "Hm.[/THINK]Yes.",
        "◁think▷Hm.◁/think▷Yes.",
        "analysisHm.assistantfinalYes.",
    ],
)
def test_thinking_is_split_off_whatever_its_marker_begins_with(text):
    assert split_thinking(text) == ("Hm.", "Yes.")
