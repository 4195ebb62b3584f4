"""Write any calls in any dialect, by putting them in place of those in the corpus's examples."""

import html
import json
import re

from tests.support.corpus import DIALECT_EXAMPLES

MINIMAX = "]<]minimax[>["
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}


def schema_of(value):
    if isinstance(value, dict):
        return {"type": "object", "properties": {key: schema_of(each) for key, each in value.items()}}
    if isinstance(value, list):
        return {"type": "array", "items": schema_of(value[0]) if value else {}}
    return {"type": TYPES[type(value)]}


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def as_text(value):
    return value if isinstance(value, str) else as_json(value)


def as_python(arguments):
    literal = lambda value: as_json(value) if isinstance(value, str) else repr(value)  # noqa: E731
    return ", ".join(f"{key}={literal(value)}" for key, value in arguments.items())


def as_gemma(value):
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{as_gemma(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_gemma, value)) + "]"
    return f'<|"|>{value}<|"|>' if isinstance(value, str) else as_json(value)


def as_escaped(arguments):
    return "{" + ",".join(f"{key}:<escape>{as_text(value)}<escape>" for key, value in arguments.items()) + "}"


def as_nested(value):
    if not isinstance(value, dict | list):
        return as_text(value)
    children = value.items() if isinstance(value, dict) else [("item", each) for each in value]
    return "".join(f"{MINIMAX}<{key}>{as_nested(each)}{MINIMAX}</{key}>" for key, each in children)


def pairs(template, between):
    def write_pair(key, value):
        string = as_json(isinstance(value, str))
        text = as_text(value)
        if template.startswith("<param ") and re.search("[<&\n]", text):  # as MiniCPM5's template does
            text = f"<![CDATA[{text}]]>"
        return template.format(key=key, value=text, string=string, type=schema_of(value)["type"])

    return lambda arguments: between.join(write_pair(*pair) for pair in arguments.items())


PAIRS = [
    "<parameter={key}>\n{value}\n</parameter>",
    "<parameter={key}>{value}</parameter>",
    '<rfl:parameter name="{key}">\n{value}\n</rfl:parameter>',
    '<param name="{key}">{value}</param>',
    '<|open|>argument key="{key}" type="{type}"<|sep|>{value}<|close|>argument<|sep|>',
    *(f'<{p}parameter name="{{key}}">{{value}}</{p}parameter>' for p in ("", "steptml:", "atem:")),
    *(
        f'<{p}parameter name="{{key}}" string="{{string}}">{{value}}</{p}parameter>'
        for p in ("｜DSML｜", "｜DSML｜ ", "｜GCML｜")
    ),
    *(
        f"<{p}_key>{{key}}</{p}_key>{gap}<{p}_value>{{value}}</{p}_value>"
        for p in ("arg", "param", "ifm|arg")
        for gap in ("", "\n")
    ),
]
FORMS = [as_json, as_python, as_gemma, as_escaped, as_nested]
FORMS += [pairs(template, between) for template in PAIRS for between in ("", "\n")]

EXAMPLES = {example["dialect"]: example for example in DIALECT_EXAMPLES}  # the last, with most calls

# No server has a parser for these, so the corpus lacks them.
_ARGUMENTS = [{"city": "Paris", "days": 3}, {"city": "Rome"}]
EXAMPLES |= {
    dialect: {
        "text": "\n".join(template.format(as_json(each)) for each in _ARGUMENTS),
        "calls": [{"arguments": each} for each in _ARGUMENTS],
    }
    for dialect, template in {
        "react": "Action: get_weather\nAction Input: {}",
        "labelled": "Tool: get_weather\nArguments: {}",
        "labelled, bold": "**Tool call:** get_weather\n**Args:** {}",
        "qwen_agent": "✿FUNCTION✿: get_weather\n✿ARGS✿: {}",
        "calling_tool": "[Calling tool: get_weather({})]",
        "calling_tool, with": "[Calling tool get_weather with args {}]",
        "named_tag": '<tool_call name="get_weather">{}</tool_call>',
        "attribute_tag": "<function name=\"get_weather\" arguments='{}'/>",
        "solar_open": "<|tool_call:begin|>a1<|tool_call:name|>get_weather<|tool_call:args|>{}<|tool_call:end|>",
        "nemotron_v2": '<TOOLCALL>[{{"name": "get_weather", "arguments": {}}}]</TOOLCALL>',
    }.items()
}


def write(dialect, calls):
    """Takes as many of the (name, arguments) pairs as the example has calls. Gives the text and those."""
    example = EXAMPLES[dialect]
    text, shown = example["text"], [call["arguments"] for call in example["calls"]]
    form = next(form for form in FORMS if all(form(arguments) in text for arguments in shown))
    calls = calls[: len(shown)]
    written = {form(old): form(new) for old, (_, new) in zip(shown, calls, strict=True)}
    if dialect == "attribute_tag":  # models escape an attribute as XML asks, or not at all
        written = {old: html.escape(new) if "&" in new else new for old, new in written.items()}
    done = []

    def swap(found):
        if found[0] == "get_weather":
            return calls[len(done)][0]
        done.append(found[0])
        return written[found[0]]

    return re.sub("|".join(["get_weather", *map(re.escape, written)]), swap, text), calls
