"""Comparing a request with its prompt, in the notations that templates use."""

import html
import json
import random

import pytest

from turntap.classify.prompt.lost import find_lost
from turntap.classify.prompt.rendered import RenderedPrompt
from turntap.classify.prompt.words import PromptWords
from turntap.wire.apis import read_request
from turntap.wire.types import Api

CITY = {"type": "string", "description": "A city. The default pattern is its name.", "pattern": "^[A-Z]\\w+$"}
SCHEMA = {
    "type": "object",
    "properties": {
        "city": CITY,
        "days": {"type": "integer", "minimum": 1, "default": 3},
        "unit": {"type": "string", "enum": ["celsius", "kelvin"]},
    },
    "required": ["city"],
}
ABOUT = "Gives the <b>forecast</b> for a city & its région."
WEATHER = {"type": "function", "function": {"name": "forecast", "description": ABOUT, "parameters": SCHEMA}}
PROPERTIES = "tools[0].function.parameters.properties"
AWKWARD = '  if (a < b && c > "d") {\n\tprint("C:\\new\\table", \'é\', "日本語 𠮷 🌱", "&lt;\\u0041")\r\n}\n'


def say(role, text, **more):
    return {"role": role, "content": text} | more


def call(name="forecast", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return say("assistant", "", tool_calls=[{"id": "c1", "type": "function", "function": function}])


def lost_of(body, text, api=Api.CHAT, **facts):
    return find_lost(read_request(api, json.dumps(body).encode()), RenderedPrompt(text=text, **facts))


def places(body, text, api=Api.CHAT, **facts):
    return [(part.what, part.where) for part in lost_of(body, text, api, **facts)]


def chatml(messages, tools=(), escape=str):
    lines = [f"<|im_start|>system\n<tools>{json.dumps(tool)}</tools><|im_end|>" for tool in tools]
    for message in messages:
        calls = (each["function"] for each in message.get("tool_calls", ()))
        written = "".join(
            f'<tool_call>{{"name": "{c["name"]}", "arguments": {c["arguments"]}}}' for c in calls
        )
        lines.append(f"<|im_start|>{message['role']}\n{escape(message['content'])}{written}<|im_end|>")
    return "\n".join([*lines, "<|im_start|>assistant\n"])


def as_go_writes(text):
    written = json.dumps(text, ensure_ascii=False)
    return written.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026")


@pytest.mark.parametrize(
    "escape",
    [str, str.strip, json.dumps, as_go_writes, repr, html.escape, lambda text: json.dumps(json.dumps(text))],
)
def test_escaping_and_trimming_lose_nothing(escape):
    messages = [say("user", "Run it."), call(city=AWKWARD), say("tool", AWKWARD), say("user", "🌱")]
    body = {"messages": messages, "tools": [WEATHER]}
    assert places(body, chatml(messages, [WEATHER], escape)) == []
    assert places(body, chatml([*messages[:2], messages[3]], [WEATHER], escape)) == [
        ("result", "messages[2]")
    ]


@pytest.mark.parametrize("result", ["ok", "The same long result comes back each time."])
def test_of_equal_messages_the_oldest_are_the_dropped_ones(result):
    messages = [
        say("system", "Say ok, then go on."),
        *[say("user", "go on"), call(), say("tool", result)] * 4,
    ]
    body = {"messages": messages, "tools": [WEATHER]}
    assert places(body, chatml(messages, [WEATHER]), cuts_to_fit=True) == []
    lost = lost_of(body, chatml([messages[0], *messages[6:]], [WEATHER]), cuts_to_fit=True)
    assert [(part.what, part.where, part.to_fit) for part in lost] == [
        ("message", f"messages[{index}]", True) for index in range(1, 6)
    ]


def test_a_result_is_not_found_in_a_message_that_quotes_it():
    result = "It is 21 degrees and sunny in Rome"
    messages = [
        say("user", "Rome?"),
        call(),
        say("tool", result),
        say("assistant", f"I read: {result}. Enjoy!"),
    ]
    text = chatml([message for message in messages if message["role"] != "tool"])
    assert places({"messages": messages}, text) == [("result", "messages[2]")]


def test_a_result_that_repeats_the_user_does_not_take_the_user_s_place():
    messages = [say("user", "I am Ada Quill."), call(), say("tool", "I am Ada Quill.")]
    assert places({"messages": messages}, chatml(messages[:2]), cuts_to_fit=True) == [
        ("result", "messages[2]")
    ]


def test_a_message_is_not_dropped_to_fit_a_context_that_has_room():
    messages = [say("user", "First"), say("assistant", "Yes"), say("user", "Second")]
    lost = lost_of({"messages": messages}, chatml(messages[2:]), cuts_to_fit=True, context_size=4096)
    assert [(part.where, part.to_fit) for part in lost] == [("messages[0]", False), ("messages[1]", False)]


def test_a_call_is_not_found_in_its_tool_s_definition():
    messages = [say("user", "What is the weather in Rome?"), call(), say("tool", "21 C")]
    text = chatml([messages[0], messages[2]], [WEATHER])
    assert places({"messages": messages, "tools": [WEATHER]}, text) == [("call", "messages[1].tool_calls[0]")]


@pytest.mark.parametrize("description", [ABOUT, ""])
def test_a_tool_is_not_found_in_a_call_or_a_system_prompt(description):
    tool = {"type": "function", "function": WEATHER["function"] | {"description": description}}
    messages = [
        say("system", f"Use forecast, with its parameters. {ABOUT}"),
        say("user", "Hi"),
        call(city="Rome"),
    ]
    body = {"messages": messages, "tools": [tool]}
    assert places(body, chatml(messages)) == [("tool", "tools[0]")]
    assert places(body, chatml(messages, [tool])) == []


def test_a_tool_s_name_at_the_end_of_another_s_schema_is_no_definition():
    def tool(name, about):
        schema = {"properties": {"id": {"description": "An id that came from spawn."}}, "minProperties": 1}
        return {"type": "function", "function": {"name": name, "description": about, "parameters": schema}}

    tools = [tool("send", "Sends it."), tool("spawn", "Starts it."), tool("start", "Starts it.")]
    body = {"messages": [say("user", "Hi")], "tools": tools}
    assert places(body, chatml(body["messages"], tools)) == []
    assert places(body, chatml(body["messages"], tools[::2])) == [("tool", "tools[1]")]


def test_a_message_that_lost_a_part_says_how_much():
    parts = [
        {"type": "text", "text": text}
        for text in ("Read the first file, and then tell me all about it.", "Never delete any file.")
    ]
    (part,) = lost_of({"messages": [say("user", parts)]}, chatml([say("user", parts[0]["text"])]))
    assert part.where == "messages[0]" and "4 of its 15 words" in part.detail
    assert (
        places({"messages": [say("user", parts)]}, " type: text, text: ".join(each["text"] for each in parts))
        == []
    )


def test_a_removed_billing_header_is_no_loss():
    system = [
        {"type": "text", "text": text} for text in ("x-anthropic-billing-header: cch=1a2b3;", "Be brief.")
    ]
    body = {"system": system, "messages": [say("user", "Hi")]}
    assert places(body, chatml([say("system", "Be brief."), say("user", "Hi")]), Api.MESSAGES) == []


def test_a_template_may_move_messages():
    messages = [say("system", "Always answer in French."), say("user", "Fix the sum in calc.py")]
    messages += [call() | {"content": "The operator there is wrong."}, say("tool", "Done.")]
    text = "[INST]Fix the sum in calc.py Always answer in French.[/INST]"
    text += "call:forecast{}[Done.]The operator there is wrong."
    assert places({"messages": messages}, text) == []


@pytest.mark.parametrize("inline", [False, True])
def test_only_the_reasoning_of_earlier_user_turns_is_harmless_to_lose(inline):
    def thinking(text, thought):
        return (
            say("assistant", f"<think>{thought}</think>{text}")
            if inline
            else say("assistant", text, reasoning=thought)
        )

    messages = [say("user", "One?"), thinking("Yes.", "First I count them."), say("user", "Two?")]
    messages += [thinking("Wait.", "Now I look it up."), say("tool", "2")]
    text = chatml(
        [messages[0], say("assistant", "Yes."), messages[2], say("assistant", "Wait."), messages[4]]
    )
    field = "" if inline else ".reasoning"
    assert [(part.what, part.where, part.harmless) for part in lost_of({"messages": messages}, text)] == [
        ("reasoning", f"messages[1]{field}", True),
        ("reasoning", f"messages[3]{field}", False),
    ]


WHOLE = {
    "json": json.dumps(WEATHER, indent=2),
    "sorted json": json.dumps(WEATHER, sort_keys=True).replace("<", "\\u003c"),
    "python dict": repr(WEATHER),
    "typescript": f"""// {ABOUT}\ntype forecast = (_: {{\n// {CITY["description"]}
city: string,\n// pattern: ^[A-Z]\\w+$
days?: number, // minimum: 1, default: 3\nunit?: "celsius" | "kelvin",\n}}) => any;""",
    "python": f'''def forecast(city: str, days: int = 3, unit: Literal["celsius", "kelvin"] = None):
    """{ABOUT}
    city: {CITY["description"]} (pattern ^[A-Z]\\w+$)\n    days: (minimum 1)\n    """''',
    "xml": f"""<function><name>forecast</name><description>{html.escape(ABOUT)}</description>
<parameter><name>city</name>
<description>{CITY["description"]}</description><pattern>^[A-Z]\\w+$</pattern></parameter>
<parameter><name>days</name>
<minimum>1</minimum><default>3</default></parameter><parameter><name>unit</name><enum>["celsius", "kelvin"]</enum>""",
}
ASKING = {"messages": [say("user", "What is the minimum, 1 or 2?")], "tools": [WEATHER]}


@pytest.mark.parametrize("notation", WHOLE)
def test_a_whole_schema_is_found_in_any_notation(notation):
    assert places(ASKING, f"# Tools\n{WHOLE[notation]}\n{chatml(ASKING['messages'])}") == []


BARE = {
    "city": {"description": CITY["description"]},
    "days": {"default": 3},
    "unit": SCHEMA["properties"]["unit"],
}
BARE = {name: {"type": SCHEMA["properties"][name]["type"]} | each for name, each in BARE.items()}
BARE_TOOL = WEATHER["function"] | {"parameters": SCHEMA | {"properties": BARE}}
STRIPPED = {
    "json": json.dumps(BARE_TOOL),
    "python dict": repr(BARE_TOOL),
    "typescript": WHOLE["typescript"].replace("// pattern: ^[A-Z]\\w+$", "").replace("minimum: 1, ", ""),
    "python": WHOLE["python"].replace("(pattern ^[A-Z]\\w+$)", "").replace("(minimum 1)", ""),
    "xml": WHOLE["xml"].replace("<pattern>^[A-Z]\\w+$</pattern>", "").replace("<minimum>1</minimum>", ""),
}


@pytest.mark.parametrize("notation", STRIPPED)
def test_stripped_keywords_are_named_in_any_notation(notation):
    assert places(ASKING, f"# Tools\n{STRIPPED[notation]}\n{chatml(ASKING['messages'])}") == [
        ("schema_keyword", f"{PROPERTIES}.city.pattern"),
        ("schema_keyword", f"{PROPERTIES}.days.minimum"),
    ]


def with_schema(schema):
    return {"type": "function", "function": WEATHER["function"] | {"parameters": schema}}


def test_a_reference_is_lost_unless_its_target_is_written_out():
    place = {"type": "object", "properties": {"street": {"type": "string"}}}
    sent = {
        "$schema": "x",
        "$defs": {"Place": place},
        "properties": {"at": {"$ref": "#/$defs/Place"}, "n": {}},
    }
    body = ASKING | {"tools": [with_schema(sent)]}
    emptied = with_schema({"$defs": {"Place": place}, "properties": {"at": {}}})
    assert [
        (part.what, part.where, part.harmless) for part in lost_of(body, chatml(body["messages"], [emptied]))
    ] == [
        ("schema_keyword", "tools[0].function.parameters.$schema", True),
        ("schema_keyword", f"{PROPERTIES}.at.$ref", False),
        ("parameter", f"{PROPERTIES}.n", False),
    ]
    inlined = with_schema({"$schema": "x", "properties": {"at": place, "n": {}}})
    assert places(body, chatml(body["messages"], [inlined])) == []


def test_paths_are_in_the_shape_of_messages():
    use = {"type": "tool_use", "id": "c1", "name": "forecast", "input": {"city": "Rome"}}
    messages = [say("user", "Hi"), say("assistant", [{"type": "thinking", "thinking": "I should ask."}, use])]
    messages.append(say("user", [{"type": "tool_result", "tool_use_id": "c1", "content": "21 C"}]))
    tool = {"name": "forecast", "description": ABOUT, "input_schema": SCHEMA}
    body = {"system": "Be brief.", "messages": messages, "tools": [tool]}
    assert [where for _, where in places(body, chatml(messages[:1], [BARE_TOOL]), Api.MESSAGES)] == [
        *("system", "messages[1].content[0]", "messages[1].content[1]", "messages[2].content[0]"),
        *("tools[0].input_schema.properties.city.pattern", "tools[0].input_schema.properties.days.minimum"),
    ]


def test_paths_are_in_the_shape_of_responses():
    items = [say("user", "Hi"), {"type": "reasoning", "summary": [{"text": "I should ask."}]}]
    items.append({"type": "function_call", "call_id": "c1", "name": "forecast", "arguments": "{}"})
    items.append({"type": "function_call_output", "call_id": "c1", "output": "21 C"})
    tools = [{"type": "namespace", "name": "sky", "tools": [WEATHER["function"]]}, {"type": "web_search"}]
    lost = lost_of({"input": items, "tools": tools}, chatml(items[:1]), Api.RESPONSES)
    assert [(part.what, part.where, part.harmless) for part in lost] == [
        *(("reasoning", "input[1]", False), ("call", "input[2]", False), ("result", "input[3]", False)),
        *(("tool", "tools[0].tools[0]", False), ("tool", "tools[1]", True)),
    ]


@pytest.mark.parametrize("seed", range(40))
def test_random_histories_of_few_words_lose_only_what_is_dropped(seed):
    choose = random.Random(seed)

    def text():
        return " ".join(
            choose.choices(["ok", "no", "Rome", "7", "file", "forecast"], k=choose.choice([1, 2, 5, 12]))
        )

    messages = []
    for _ in range(8):
        messages += [say("user", text()), call(city=text()), say("tool", text()), say("assistant", text())]
    body, first = {"messages": messages, "tools": [WEATHER]}, choose.randrange(1, 30)
    assert places(body, chatml(messages, [WEATHER]), cuts_to_fit=True) == []
    lost = places(body, chatml(messages[first:], [WEATHER]), cuts_to_fit=True)
    assert lost == [("message", f"messages[{index}]") for index in range(first)]


def test_the_words_compared_grow_no_faster_than_the_history(monkeypatch):
    class CountingList(list):
        compared = 0

        def __getitem__(self, span):
            CountingList.compared += 1
            return super().__getitem__(span)

    build = PromptWords.__init__

    def build_counting(self, text):
        build(self, text)
        self.words = CountingList(self.words)

    def work(steps):
        messages = [
            each for n in range(steps) for each in (call(), say("tool", f"a b a b {'a b ' * (n % 9)}b"))
        ]
        before = CountingList.compared
        assert lost_of({"messages": messages}, chatml(messages[steps:]))
        return CountingList.compared - before

    monkeypatch.setattr(PromptWords, "__init__", build_counting)
    assert work(2000) < 12 * work(200)
