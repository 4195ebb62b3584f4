"""How a call may end: at a stop sequence, by closing itself, with a tag or a bracket left out, or not at all."""

import re

import pytest

from tests.wire.dialects.writer import EXAMPLES, write
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.dialects.table import DIALECTS

TOOLS = {"get_weather": {"properties": {"city": {"type": "string"}, "days": {"type": "integer"}}}, "now": {}}
PARIS = ("get_weather", {"city": "Paris"})
NOW = ("now", {})
BARE = '{"name": "get_weather", "arguments": {"city": "Paris"}}'
CLOSERS = {row.name: row.closers.splitlines() for row in DIALECTS}
CLOSING_TAG = re.compile(r"(?:\]<\]minimax\[>\[)?</[^<>]+>|<\|close\|>\w+<\|sep\|>")
VALUE_END = re.compile(rf"(?<=Paris)\n?({CLOSING_TAG.pattern})")


def read(text, **ending):
    found = read_text_calls(text, TOOLS, **ending)
    repairs = [repair for call in found.calls for repair in call.repairs]
    return [(call.name, call.arguments) for call in found.calls], repairs, found.broken


def one_call(dialect):
    """Return a text whose last call is PARIS, and all of its calls."""
    calls = [NOW, PARIS][-len(EXAMPLES[dialect]["calls"]) :]
    return write(dialect, calls)


TAGGED = [dialect for dialect in EXAMPLES if VALUE_END.search(one_call(dialect)[0])]


@pytest.mark.parametrize("dialect", EXAMPLES)
def test_a_stop_sequence_may_be_any_part_of_a_closing_marker(dialect):
    text, calls = one_call(dialect)
    value_end = VALUE_END.search(text)
    start = value_end.end() if value_end else text.index("Paris")
    for marker in {*CLOSERS.get(dialect, ()), *CLOSING_TAG.findall(text, start)}:
        at = text.rfind(marker, start)
        for kept, stop in [(0, marker), (0, marker[:-1]), (2, marker[2:]), (0, f"{marker}\n")] * (at > 0):
            assert read(text[: at + kept], ended=True, stop=["Observation:", stop]) == (calls, [], None), stop


@pytest.mark.parametrize("dialect", EXAMPLES)
def test_a_stop_sequence_completes_no_value(dialect):
    text, calls = one_call(dialect)
    for stop in {"is", *CLOSERS.get(dialect, ()), *CLOSING_TAG.findall(text)}:
        read_calls, _, broken = read(text[: text.index("Paris") + 3], ended=True, stop=[stop])
        assert (read_calls, bool(broken)) == (calls[:-1], True), stop


OPEN_CALL = "<function=get_weather>\n<parameter=city>Paris</parameter>\n"


@pytest.mark.parametrize(
    ("text", "stop", "call"),
    [
        (OPEN_CALL, "</function", PARIS),
        (OPEN_CALL.rstrip(), "\n</function>\n</tool_call>", PARIS),
        (f"{OPEN_CALL}</function", "</function", PARIS),
        ("<function=now>\n", "</function", NOW),
        ("<tool_call>now", "</tool_call>", NOW),
        ("<get_weather>\n<city>Paris</city>\n", "</get_weather>", PARIS),
        ("<get_weather>\n<city>Paris</city>\n</", "get_weather>", PARIS),
        ('<tool_call name="get_weather" city="Paris">', "</tool_call>", None),
        ("<tool_call><name>now</name><arguments>{}", "</arguments>", NOW),
        ('[get_weather(city="Paris")', "]", PARIS),
    ],
)
def test_a_stop_sequence_closes_a_harness_s_own_form(text, stop, call):
    calls, repairs, broken = read(text, ended=True, stop=[stop])
    assert (calls, repairs, broken) == ([call or PARIS], [] if call else ["flat_arguments"], None)


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        (OPEN_CALL, {"ended": True}),
        (OPEN_CALL, {"ended": False, "stop": ["</function"]}),
        (OPEN_CALL, {"ended": True, "stop": ["\n\n", "<parameter=days>"]}),
        (f"<think>{OPEN_CALL}</think>", {"ended": True, "stop": ["</function"]}),
        ("<function=get_weather><parameter=city>a </function> b", {"ended": True, "stop": ["\n\n"]}),
        ("<function=get_weather><parameter=city>a </function>", {"ended": False}),
        ("<get_weather><city>Par", {"ended": True, "stop": ["</get_weather>"]}),
        ("<get_weather><city>a </get_weather>", {"ended": False}),
        (f"<tool_call>{BARE[:-1]}", {"ended": True, "stop": ["</tool_call>"]}),
    ],
)
def test_a_call_that_may_go_on_stays_broken(text, ending):
    calls, _, broken = read(text, **ending)
    assert (calls, bool(broken)) == ([], True)


@pytest.mark.parametrize("dialect", TAGGED)
@pytest.mark.parametrize("after", ["", "\nDone."])
def test_the_last_value_may_lack_its_closing_tag(dialect, after):
    text, calls = one_call(dialect)
    assert read(VALUE_END.sub("", text) + after, ended=True) == (calls, ["missing_closer"], None)


@pytest.mark.parametrize(
    "text",
    [
        "<get_weather>\n<days>3</days>\n<city>Paris\n</get_weather>",
        "<get_weather><city>Paris<days>3</days></get_weather>",
        '<invoke name="get_weather"><parameter name="days">3</parameter><parameter name="city">Paris</invoke>',
    ],
)
def test_a_value_ends_at_the_next_tag_of_its_call(text):
    assert read(text, ended=True)[0] == [("get_weather", {"city": "Paris", "days": 3})]


@pytest.mark.parametrize(
    "call",
    [
        "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Paris</arg_value>|</tool_call>",
        '<invoke name="get_weather"><parameter name="city">Paris</parameter>|</invoke>',
        f"{OPEN_CALL}|</function>",
    ],
)
def test_a_call_may_end_where_the_next_begins(call):
    calls, repairs, broken = read(call.partition("|")[0] + call.replace("|", ""))
    assert (calls, "missing_closer" in repairs, broken) == ([PARIS, PARIS], True, None)


@pytest.mark.parametrize("dialect", [each for each in TAGGED if each != "minimax_m3"])  # its tags are tokens
def test_a_value_may_quote_the_end_of_its_call(dialect):
    text, _ = one_call(dialect)
    end = text[VALUE_END.search(text).start(1) :]
    for value in [f"End with {end} and stop.", f"{CLOSING_TAG.findall(end)[-1]} ends <function=f> here."]:
        quoting, calls = write(dialect, [("get_weather", {"city": value})] * 2)
        assert read(quoting, ended=True) == (calls, [], None), value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (
            '<function name="get_weather"><param name="city"><![CDATA[{}]]></param></function>',
            "</param></function>",
        ),
        ("<get_weather><city><![CDATA[{}]]></city></get_weather>", "</city><days>"),
        ("<get_weather><city>{}</city></get_weather>", "a</city></list>"),
    ],
)
def test_a_value_may_end_in_tags(text, value):
    assert read(text.format(value)) == ([("get_weather", {"city": value})], [], None)


@pytest.mark.parametrize(
    "text",
    [
        '<｜DSML｜tool_calls>\n<｜DSML｜invoke name="now"/>\n</｜DSML｜tool_calls>',
        '<｜DSML｜ calls><｜DSML｜ invoke name="now" /></｜DSML｜ calls>',
        '<function_calls><invoke name="now"/></function_calls>',
        '<atem:function_calls><atem:invoke name="now"/></atem:function_calls>',
        ']<]minimax[>[<tool_call>]<]minimax[>[<invoke name="now"/>]<]minimax[>[</tool_call>',
        "<tool_call><function=now/></tool_call>",
        '<tool_call><function name="now"/></tool_call>',
        "<tool_call><name>now</name><arguments/></tool_call>",
        '<tool_call name="now"><arguments/></tool_call>',
        "<now/>",
    ],
)
def test_a_call_with_no_arguments_may_close_itself(text):
    assert read(f"{text}\n{text}") == ([NOW, NOW], [], None)
    assert read_text_calls(text, TOOLS).prose == ""


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('<function name="get_weather"/>', {}),
        ('<invoke name="get_weather"><parameter name="city"/></invoke>', {"city": ""}),
        ("<get_weather><city/><days>3</days></get_weather>", {"city": "", "days": 3}),
    ],
)
def test_optional_arguments_may_be_absent_or_empty(text, arguments):
    assert read(text)[0] == [("get_weather", arguments)]


@pytest.mark.parametrize(
    "text", [f"[{BARE}", f"[TOOL_CALLS][{BARE}", f'{{"tool_calls": [{BARE}', '[get_weather(city="Paris")']
)
def test_a_list_of_whole_calls_may_lack_its_bracket(text):
    assert read(text, ended=True) == read(f"{text}\nThat is all.") == ([PARIS], ["missing_bracket"], None)
    for cut in (read_text_calls(text, TOOLS), read_text_calls(f"{text}, ", TOOLS, ended=True)):
        assert (len(cut.calls), cut.cut, cut.outside_call) == (1, True, True)
    another = read_text_calls(f"{text}, {text[text.index('[') :][-30:-20]}", TOOLS, ended=True)
    assert (len(another.calls), bool(another.broken), another.outside_call) == (1, True, False)


@pytest.mark.parametrize(
    ("text", "repair"),
    [
        (f'{{"tool_calls": [{BARE}]', "missing_bracket"),
        (f"[{BARE}}}]", "extra_bracket"),
        (f"<tool_call>{{{BARE} }}</tool_call>", "doubled_braces"),
        (f"<TOOLCALL>[{{ {BARE}\n}}]</TOOLCALL>", "doubled_braces"),
    ],
)
def test_a_slip_in_brackets_leaves_nothing_unread(text, repair):
    assert read(text, ended=True) == ([PARIS], [repair], None)
    assert read_text_calls(text, TOOLS, ended=True).prose == ""


@pytest.mark.parametrize("dialect", [each for each in TAGGED if each != "beam"])  # its call has no end tag
def test_a_stop_sequence_may_close_the_last_value_together_with_its_call(dialect):
    text, calls = one_call(dialect)
    at = VALUE_END.search(text).start(1)
    assert read(text[:at], ended=True, stop=[text[at:], "<|im_end|>"]) == (calls, [], None)
    assert read(text[:at], ended=True, stop=[text[at:], "\n\n"])[2]  # the other may have cut the value
    assert read(text[:at], ended=False, stop=[text[at:]])[2]


def test_a_self_closing_tag_within_a_sentence_is_no_call():
    assert read("Use the <now/> tag for the time.")[0] == []
    assert read("Let me look. <now/>")[0] == [NOW]
