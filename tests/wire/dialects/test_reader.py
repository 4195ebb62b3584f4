"""Which texts are calls, broken calls or prose, and which repairs each call needs."""

import pytest

from turntap.wire.dialects.cursor import MAX_DEPTH
from turntap.wire.dialects.reader import read_text_calls, split_thinking

TOOLS = {
    "weather": {
        "properties": {"city": {"type": "string"}, "days": {"type": "integer"}},
        "required": ["city"],
    },
    "now": {},
}
PARIS = [("weather", {"city": "Paris"})]
ARGS = '{"city": "Paris"}'
BARE = f'{{"name": "weather", "arguments": {ARGS}}}'
HERMES = f"<tool_call>\n{BARE}\n</tool_call>"
QWEN = "<function=weather>\n<parameter=city>\nParis\n</parameter>\n</function>"


def calls_of(found):
    return [(call.name, call.arguments) for call in found.calls]


def hermes(arguments):
    return f'<tool_call>{{"name": "weather", "arguments": {arguments}}}</tool_call>'


@pytest.mark.parametrize(
    ("text", "dialect", "repairs"),
    [
        (BARE, "bare_json", ""),
        (f'{{"arguments": {ARGS}, "name": "weather"}}', "bare_json", ""),
        (f'{{"tool": "weather", "args": {ARGS}}}', "bare_json", ""),
        (f'{{"type": "tool_use", "id": "1", "name": "weather", "input": {ARGS}}}', "bare_json", ""),
        (f'{{"type": "function", "function": {BARE}}}', "bare_json", ""),
        (f'{{"tool_calls": [{BARE}]}}', "envelope", ""),
        ('{"name": "weather", "arguments": "{\\"city\\": \\"Paris\\"}"}', "bare_json", "string_arguments"),
        ('{"tool": "weather", "city": "Paris"}', "bare_json", "flat_arguments"),
        (f"I will call {BARE} for you.", "bare_json", ""),
        (f"`{BARE}`", "bare_json", "fence"),
        (f"Checking:\n```json\n{BARE}\n```\nOne moment.", "json_fenced", ""),
        (f"```\n{BARE}", "json_fenced", ""),
        (f"```xml\n{HERMES}\n```", "hermes", "fence"),
        (f"<tool_call>\n```json\n{BARE}\n```\n</tool_call>", "hermes", "fence"),
        (f"```python\nx = {{1: 2}}\n```\n{HERMES}", "hermes", ""),
        (f"The <tool_call> tag is next. {HERMES}", "hermes", ""),
        (f"<tool_call>{BARE}", "hermes", "missing_closer"),
        (f"<tool_call>{BARE}</tool_", "hermes", "missing_closer"),
        (f"{BARE}\n</tool_call>", "bare_json", ""),
        (f"<tool_call>{BARE[:-1]}\n</tool_call>", "hermes", "missing_bracket"),
        (f"<tool_call>{BARE}}}</tool_call>", "hermes", "extra_bracket"),
        (f"<tool_call>{{{BARE}}}</tool_call>", "hermes", "doubled_braces"),
        (hermes("{'city': 'Paris'}"), "hermes", "single_quotes"),
        (hermes("{“city”: “Paris”}"), "hermes", "curly_quotes"),
        (hermes('{city: "Paris",}'), "hermes", "unquoted_keys trailing_comma"),
        (hermes('{"city": "Paris" // a guess\n}'), "hermes", "comments"),
        (f'<tool_call>{{"name": "weather" "arguments": {ARGS}}}</tool_call>', "hermes", "missing_comma"),
        (f"<|python_start|>{BARE}<|python_end|>", "bare_json", ""),
        (f"<tool_call><name>weather</name><arguments>{ARGS}</arguments></tool_call>", "name_tag", ""),
        (f"<function=weather>{ARGS}</function>", "function_json", ""),
        (f"<function=weather>{ARGS}", "function_json", "missing_closer"),
        (f"Checking.\n\n{QWEN}\n</tool_call>", "qwen3_xml", "missing_opener"),
        (
            f"<tool_call>{QWEN.replace('</parameter>' + chr(10), '')}</tool_call>",
            "qwen3_xml",
            "missing_closer",
        ),
        (f"<tool_call>{QWEN.replace('</function>', '')}</tool_call>", "qwen3_xml", "missing_closer"),
        ("weather<arg_key>city</arg_key><arg_value>Paris</arg_value></tool_call>", "glm47", "missing_opener"),
        (f"weather[ARGS]{ARGS}", "mistral_args", "missing_opener"),
        (f"[TOOL_CALLS]weather[CALL_ID]a1[ARGS]{ARGS}", "mistral_args", ""),
        (f"<|tool_call_begin|>weather<|tool_sep|>{ARGS}<|tool_call_end|>", "deepseek_v31", ""),
        (f"weather{ARGS}", "name_json", ""),
        (f"Let me look.weather{ARGS}", "name_json", ""),
        (f"Let me look.\nweather\n{ARGS}", "name_json", ""),
        (f"functions.weather:0{ARGS}", "name_json", ""),
        (f"functionweather\n```json\n{ARGS}\n```", "name_json", ""),
        (f"analysisLook it up.assistantcommentary to=functions.weather json{ARGS}", "harmony", ""),
        (f"<|channel|>analysis to=functions.weather <|constrain|>json<|message|>{ARGS}", "harmony", ""),
        ("call:weather{city:Paris}", "gemma4", "missing_opener unquoted_string missing_closer"),
        ('Sure. [weather(city="Paris")]', "pythonic", ""),
        ("weather(city='Par' 'is',)", "pythonic", ""),
        ('[weather("Paris")]', "pythonic", "positional_arguments"),
        ('```python\n[weather(city="Paris")]\n```', "pythonic", ""),
        ('```tool_code\nprint(default_api.weather(city="Paris"))\n```', "tool_code", ""),
        (f"Thought: look.\nAction: weather\nAction Input: {ARGS}\nObservation:", "react", ""),
        (f"**Action:** weather\n**Action Input:** ```json\n{ARGS}\n```", "react", ""),
        ('Action: weather\nAction Input: "Paris"', "react", "positional_arguments"),
        (f'Action:\n```\n{{"action": "weather", "action_input": {ARGS}}}\n```', "json_fenced", ""),
        ('{"action": "weather", "action_input": "Paris"}', "react_json", "positional_arguments"),
        ('{"action": "weather", "action_input": "city=\'Paris\'"}', "react_json", "keyword_arguments"),
        (f"好的✿FUNCTION✿: weather ✿ARGS✿: {ARGS}\n✿RESULT✿", "qwen_agent", ""),
        ("✿FUNCTION✿: weather\n✿ARGS✿: Paris✿RESULT✿", "qwen_agent", "positional_arguments"),
        (f"Checking.\nTOOL_CALL: weather\nARGUMENTS: {ARGS}", "labelled", ""),
        (f"**Tool**: `weather`\n**Arguments**:\n```json\n{ARGS}\n```", "labelled", ""),
        (f"Action: weather\nArguments: {ARGS}", "labelled", ""),
        (f"On it. [Calling tool: weather({ARGS})]", "calling_tool", ""),
        (f"[Calling tool: weather({ARGS})", "calling_tool", "missing_closer"),
        ('[Calling tool: weather(city="Paris")]', "calling_tool", ""),
        (f"[Calling tool: weather with arguments: {ARGS}]", "calling_tool", ""),
        (f"[CALLING TOOL: weather with {ARGS}]", "calling_tool", ""),
        ("[Calling tool weather on server a with args {'city': 'Paris'}]", "calling_tool", "single_quotes"),
        (f"[Calling tool: weather]\n{ARGS}", "calling_tool", ""),
        (
            f'<tool_calls><tool_call name="weather"><arguments>{ARGS}</arguments></tool_call></tool_calls>',
            "named_tag",
            "",
        ),
        ('<tool_call id="1" name="weather"><param name="city">Paris</param></tool_call>', "named_tag", ""),
        (f"<tool_call name=\"weather\" arguments='{ARGS}' />", "attribute_tag", ""),
        (f'<tool-call name="weather" args="{ARGS}"></tool-call>', "attribute_tag", ""),
        (r'<tool_call name="weather" arguments="{\"city\": \"Paris\"}"/>', "attribute_tag", ""),
        ('<tool name="weather" input="{&quot;city&quot;: &quot;Paris&quot;}"/>', "attribute_tag", ""),
        (f"```xml\n<function name=\"weather\" arguments='{ARGS}'/>\n```", "attribute_tag", ""),
        ('<function name="weather" city="Paris"/>', "attribute_tag", "flat_arguments"),
        ("<thinking>Look.</thinking>\n<weather>\n<city>Paris</city>\n</weather>", "tool_tag", ""),
        (f"<weather>{ARGS}</weather>", "tool_tag", ""),
        (f"I might write <tool_call><function=now><parameter=a> here</think>{HERMES}", "hermes", ""),
        (f'<think><tool_call>{{"name": "now"}}</tool_call></think>{HERMES}', "hermes", ""),
        (
            "<tool_calls:a><tool_call:a>weather<arg_key:a>city</arg_key:a><arg_value:a>Paris</arg_value:a>"
            "</tool_call:a></tool_calls:a>",
            "hunyuan_v4",
            "",
        ),
    ],
)
def test_a_call_is_read_with_its_dialect_and_repairs(text, dialect, repairs):
    found = read_text_calls(text, TOOLS)
    assert (calls_of(found), found.broken, found.in_thinking) == (PARIS, None, False)
    assert (found.dialect, found.calls[0].repairs) == (dialect, tuple(repairs.split()))


@pytest.mark.parametrize(
    ("text", "arguments", "repairs"),
    [
        (hermes('{"city": "a\nb"}'), {"city": "a\nb"}, "raw_newline"),
        (hermes('{"city": "the "big" one", "a": 1}'), {"city": 'the "big" one', "a": 1}, "unescaped_quotes"),
        (hermes(r'{"city": "\d+"}'), {"city": r"\d+"}, "bad_escape"),
        (hermes('{"city": """a"b"""}'), {"city": 'a"b'}, "triple_quotes"),
        (hermes('{"a": True, "b": None}'), {"a": True, "b": None}, "python_literals"),
        (hermes('{"city": 3, "days": "3"}'), {"city": 3, "days": "3"}, ""),
        (hermes(r'{"city": "\ud83c\udf27 \ud83c"}'), {"city": "🌧 \ufffd"}, ""),
        (hermes(f'{{"days": {2**70},}}'), {"days": float(2**70)}, "trailing_comma"),
        (hermes("null"), {}, ""),
        (hermes('""'), {}, ""),
        (hermes('"Paris"'), None, ""),
        (hermes("[1]"), None, ""),
        ('<tool_call>{"name": "weather"}</tool_call>', {}, ""),
        ('[weather(city=3, days="3", a=true)]', {"city": 3, "days": "3", "a": True}, "json_literals"),
        (r"[weather(a=(1,), b=(2), c=r'\n', d='\x41')]", {"a": [1], "b": 2, "c": r"\n", "d": "A"}, ""),
        ('[weather("Paris", 3, 4)]', None, ""),
        (QWEN.replace("Paris", "  a\n    b\n"), {"city": "  a\n    b\n"}, "missing_opener missing_closer"),
        (f"<tool_call>{QWEN.replace('Paris', QWEN)}</tool_call>", {"city": QWEN}, ""),
        (
            "<tool_call><function=weather><parameter=city>\nRome\n<parameter=days>\n3\n</parameter></function>",
            {"city": "Rome", "days": 3},
            "missing_closer",
        ),
        ("<weather><city><city>a</city> <b></city></weather>", {"city": "<city>a</city> <b>"}, ""),
    ],
)
def test_slips_in_arguments_are_repaired_and_listed(text, arguments, repairs):
    [call] = read_text_calls(text, TOOLS).calls
    assert (call.name, call.arguments, call.repairs) == ("weather", arguments, tuple(repairs.split()))


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('city="Paris"', {"city": "Paris"}),
        ("city='Paris, days=2', days=3", {"city": "Paris, days=2", "days": 3}),
        ("city=Paris, France, days=3", {"city": "Paris, France", "days": 3}),
        ("city: 75001\ndays: 3\nObservation: rain", {"city": "75001", "days": 3}),
        ('"city": "Paris", "days": [1, 2]', {"city": "Paris", "days": [1, 2]}),
        ('"city=Paris"', {"city": "Paris"}),
        ('(city="Paris")', {"city": "Paris"}),
        ('weather(city="Paris")', {"city": "Paris"}),
        ('town="Paris"', {"town": "Paris"}),
        ("x=5", {"city": "x=5"}),
        ('CC="gcc" make', {"city": 'CC="gcc" make'}),
        ("Paris: the centre", {"city": "Paris: the centre"}),
        ('"Paris" OR "Rome"', {"city": '"Paris" OR "Rome"'}),
        ("'L'Aquila'", {"city": "L'Aquila"}),
        ("```py\ncity=1\nprint(city)\n```", {"city": "city=1\nprint(city)"}),
    ],
)
def test_a_react_input_may_be_pairs_or_plain_text(text, arguments):
    found = read_text_calls(f"Action: weather\nAction Input: {text}", TOOLS)
    assert (calls_of(found), found.broken) == ([("weather", arguments)], None)


@pytest.mark.parametrize(
    "text",
    [
        "[Calling tool: now]",
        "[Calling tool: now()]",
        '<function name="now"/>',
        "<tool_call name='now' args=''/>",
    ],
)
def test_a_call_may_have_no_arguments(text):
    assert calls_of(read_text_calls(text, TOOLS)) == [("now", {})]


@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"type": "string"}, "75001", "75001"),
        ({"type": "string"}, "null", "null"),
        ({"type": "integer"}, "three", "three"),
        ({"type": "boolean"}, "True", True),
        ({"type": "array"}, "['a']", ["a"]),
        ({"type": "dict"}, '{"a": 1}', {"a": 1}),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": ["string", "null"]}, "3", "3"),
        ({"type": ["string", "null"]}, "null", None),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "3", 3),
        ({"$ref": "#/$defs/zip"}, "75001", "75001"),
        ({"$ref": "#/properties/v"}, "3", 3),
        ({"enum": ["1", "2"]}, "1", "1"),
        ({}, "[1]", [1]),
        ({}, "{a: 1}", "{a: 1}"),
    ],
)
def test_untyped_values_take_the_schemas_type(schema, text, value):
    tools = {"f": {"properties": {"v": schema}, "$defs": {"zip": {"allOf": [{"type": "string"}]}}}}
    [call] = read_text_calls(f"<function=f><parameter=v>{text}</parameter></function>", tools).calls
    assert repr(call.arguments) == repr({"v": value})


@pytest.mark.parametrize("tools", [TOOLS, None])
@pytest.mark.parametrize(
    "text",
    [
        "It is sunny (18 C) in Paris [1], and 3 < 4. {weather}",
        '{"name": "Ada", "age": 36}',
        '{"name": "weather", "version": "1.0"}',
        '{"name": "Ada", "input": {"a": 1}}',
        '[{"name": "first"}, {"name": "second"}]',
        '{"name": "Ada", "age": ',
        f'{{"log": {BARE}, "ok": true}}',
        '{"text": "<tool_call>"}',
        '{"final_answer": "Sunny"}',
        '{"tool_calls": []}',
        '{"action": "Final Answer", "action_input": "Sunny"}',
        '{"name": "weather", "description": "Forecast", "parameters": {}}',
        '{"function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}',
        '{"weather": {"temperature": 18}}',
        '{"name": "weather", "type": "widget"}',
        '{"name": "conv1", "type": "layer", "parameters": {"size": 3}}',
        "**<tool_call>** opens a call.",
        "Thought: done.\nAction: Final Answer\nAction Input: Sunny",
        "Action: None\nAction Input: None",
        "Action: restart the server",
        '```python\nresult = weather(city="Paris")\nprint(result)\n```',
        '```python\nweather(city="Paris")\nprint("done")\n```',
        'Use it so:\n```python\nweather(city="Paris")\n```',
        f"```python\ntext = '''{HERMES}'''\n```",
        'import api\nweather(city="Paris")',
        'You could use weather(city="Paris") for that.',
        "[weather(c) for c in cities]",
        "[see(1)](notes.md)",
        "[sin(1), cos(2)]",
        f"For example:\n```json\n{BARE}\n```",
        f"A call looks like this:\n```\n{HERMES}\n```\nThat is all.",
        f"Write `{BARE}` to call it.",
        "They use the `<tool_call>` tag.",
        "Put calls between <tool_call> and </tool_call> tags.",
        "Calls go within <tool_call></tool_call> XML tags.",
        "<tool_call> is the tag that Qwen uses.",
        "Mistral writes [TOOL_CALLS], then [ARGS] and the JSON.",
        "Qwen writes <function=name> and then the parameters.",
        "Import functools to cache it, or set to=5.",
        "The <think> tag ends with </think> as usual.",
        "<tool_response>18 C</tool_response>",
        "<weather>sunny</weather>",
        '<function name="main"><line>3</line></function>',
        '<function name="main" line="3"/>',
        '<function name="add" args="a, b"/>',
        '<function name="main" returns="int">\n<line>3</line>\n</function>',
        '<function name="weather"><description>Forecast</description></function>',
        '<tool name="weather" description="Forecast"/>\n<tool name="weather"/>',
        """<tool name="weather" parameters='{"city": {"type": "string"}}'/>""",
        'Some write <tool_call name="weather" arguments=...> instead.',
        "Tool: hammer\nArguments: none that I know",
        "Tool: weather\nArguments: city (string), days (integer)",
        "Tool: weather\nArguments: {city, days}",
        'Tool: weather\nArguments: {"city": "string", "days": "int"}',
        'Tool: weather\nArguments: {"type": "object", "properties": {}}',
        "Tool: None\nArguments: {}",
        f"For example:\nTool: weather\nArguments: {ARGS}",
        "Tools are useful. Tool: a thing to work with.",
        "[Calling tool support is optional]",
        "[Calling tools](https://example.com) is easy.",
        "[Calling tool APIs (a guide)](guide.md)",
        "Qwen-Agent writes ✿FUNCTION✿: name and then ✿ARGS✿: with the JSON.",
        "✿FUNCTION✿: The tool to use\n✿ARGS✿: The input of the tool",
    ],
)
def test_data_and_examples_are_not_calls(text, tools):
    found = read_text_calls(text, tools)
    assert (found.calls, found.broken, found.prose) == ((), None, text.strip())


@pytest.mark.parametrize(
    ("text", "whole", "cut"),
    [
        ("Looking.\n<tool_call>", 0, True),
        ("Looking.\n\n<｜DSML｜function_calls", 0, True),
        ("<|tool_call>call:", 0, True),
        ("[TOOL_CALLS]weather", 0, True),
        (f"<tool_call>{BARE[:-1]}", 0, True),
        (f"```json\n{BARE[:-4]}", 0, True),
        ("<tool_call>weather<arg_key>city</arg_key><arg_value>Paris</arg_value>", 0, True),
        ("<weather>\n<city>Par", 0, True),
        ("Action: weather\nAction Input:", 0, True),
        ('Action: weather\nAction Input: city="Par', 0, True),
        ('Action: weather\nAction Input: city="Paris" I think.\nObservation:', 0, False),
        ("✿FUNCTION✿: weather\n✿AR", 0, True),
        ("Tool: weather\nArguments:", 0, True),
        ("[Calling tool: weather with args", 0, True),
        ("""<tool_call name="weather" arguments='{"city": Paris}'/>""", 0, False),
        (f'{HERMES}\n<tool_call>{{"name": "wea', 1, True),
        (f"{HERMES}\n<to", 1, True),
        (f'{{"tool_calls": [{BARE}, {{"name": "weather", "arguments": {{"ci', 1, True),
        (f'{BARE}\n{{"name": "weather", "arguments": {{"ci', 1, True),
        ('[weather(city="Paris"), weather(city="Ro', 1, True),
        ("<tool_call>\nthe weather in Paris\n</tool_call>", 0, False),
        ("<tool_call>the weather in Paris</tool_call>", 0, False),
        ("<tool_call></tool_call>", 0, False),
        ("<tool_call>\nI would like the weather in Paris", 0, False),
        (f"<tool_call>{ARGS}</tool_call>", 0, False),
        (hermes('{"city": Paris}'), 0, False),
        (hermes('{"days": NaN}'), 0, False),
        (hermes('{"days": 1e999}'), 0, False),
        (hermes('{"city": "Paris}'), 0, False),
        ('<tool_call>{"name": "weather", "arguments": {"city": "Paris"</tool_call>', 0, False),
        ("I will look " + hermes('{"city": }') + " now.", 0, False),
        (hermes('{"city": }') + HERMES, 1, False),
        ('{"name": "weather", "parameters": {"city": Paris}}', 0, False),
        ('[weather(city=__import__("os").getcwd())]', 0, False),
    ],
)
def test_a_broken_call_is_reported_with_whether_it_was_cut(text, whole, cut):
    found = read_text_calls(text, TOOLS)
    assert (calls_of(found), bool(found.broken), found.cut) == (PARIS * whole, True, cut)


@pytest.mark.parametrize(
    "text",
    [
        hermes("[" * MAX_DEPTH + "]" * MAX_DEPTH),
        "[weather(city=" + "[" * 5000,
        QWEN.replace("city", "days").replace("Paris", "[" * 5000),
        "<tool_call>" * 200_000,
        "Tool: a\n" * 200_000,
        "<tool name='\n" * 200_000,
    ],
    ids=["JSON", "Python", "tags", "markers", "cues", "attributes"],
)
def test_a_limit_is_reported(text):
    found = read_text_calls(text, TOOLS)
    assert found.too_big
    assert "more than" in found.broken


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("<think>", "</think>"),
        ("", "</think>"),
        ("[THINK]", "[/THINK]"),
        ("<seed:think>", "</seed:think>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_a_call_in_thinking_counts_only_with_no_answer(opening, closing):
    thought = f"Perhaps.\n{HERMES}\nYes."
    answered = read_text_calls(f"{opening}{thought}{closing}Sunny.", TOOLS)
    assert (answered.calls, answered.prose) == ((), "Sunny.")
    unanswered = read_text_calls(f"{opening}{thought}{closing}\n", TOOLS)
    assert (calls_of(unanswered), unanswered.in_thinking, unanswered.prose) == (PARIS, True, "")
    assert split_thinking(f"{opening}{thought}{closing}Sunny.") == (thought, "Sunny.")


def test_reasoning_is_read_only_with_no_answer():
    assert calls_of(read_text_calls(" ", TOOLS, reasoning=HERMES)) == PARIS
    assert read_text_calls("Sunny.", TOOLS, reasoning=HERMES).calls == ()


def test_thinking_may_be_unclosed_or_absent():
    assert split_thinking("<think>Hm") == ("Hm", "")
    assert split_thinking(hermes('{"city": "</think>"}')) == ("", hermes('{"city": "</think>"}'))
    assert split_thinking("analysisLook.assistantfinalSunny.") == ("Look.", "Sunny.")


@pytest.mark.parametrize(
    "text",
    [
        'weather({"city": "Paris"})',
        '<|python_tag|>weather.call(city="Paris")',
        'Let me see.\n```python\n[weather(city="Paris")]\n```',
        f'{{"thought": "Look it up.", "command": {BARE}}}',
    ],
)
def test_a_call_in_a_form_copied_from_a_harness_is_read(text):
    assert calls_of(read_text_calls(text, TOOLS)) == PARIS


@pytest.mark.parametrize(
    ("name", "key", "calls"), [("resnet", "layers", 0), ("get_time", "zone", 1), ("forecast", "city", 1)]
)
def test_parameters_of_an_unknown_name_may_be_data(name, key, calls):
    assert len(read_text_calls(f'{{"name": "{name}", "parameters": {{"{key}": 1}}}}', TOOLS).calls) == calls
