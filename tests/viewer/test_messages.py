"""The page's records of messages, calls and results."""

import json

import pytest

from tests.support.replies import answering, asking, encoded, exchange, tool_call, user
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.viewer.calls import call_json
from turntap.viewer.messages import messages_json, reply_json
from turntap.viewer.schema_parts import find_schema_parts
from turntap.viewer.shown_text import message_text
from turntap.wire.apis import read_request
from turntap.wire.types import Api, ToolCall


def described(api, body):
    request = read_request(api, encoded(body))
    return messages_json(request, range(len(request.messages)))


def fields(record):
    return {field["path"]: field["text"] for field in record["fields"]}


def test_a_text_keeps_its_indentation_its_colours_and_its_end():
    assert message_text("\n\n    return 1\r\n  x\n\n") == "    return 1\n  x"
    assert message_text("\x1b[31mred\x1b[0m\x1b[K \x1b[2J\u202e") == "\x1b[31mred\x1b[0m \\x1b[2J\\u202e"
    assert message_text(f"start{'.' * 100}end", 10) == "start\n… 98 characters left out …\n..end"


def test_a_string_is_bare_unless_that_would_hide_its_type_or_its_ends():
    values = {
        "a": 'grep "x" .',
        "b": "7",
        "c": 7,
        "d": "",
        "e": "x ",
        "f": "true",
        "g": "[1]",
        "h": "3 files",
    }
    shown = fields(call_json(ToolCall("t", values)))
    assert list(shown.values()) == ['grep "x" .', '"7"', "7", '""', '"x "', '"true"', '"[1]"', "3 files"]


def test_a_summary_leads_with_strings_and_names_other_values():
    call = ToolCall("Edit", {"replace_all": False, "path": "a.py", "old": "x\ny"})
    assert call_json(call)["summary"] == "a.py, x y, replace_all: false"


def test_a_text_of_several_lines_is_a_field_at_any_depth():
    call = ToolCall("edit", {"edits": [{"old": "  a\n  b", "line": 1}], "flags": ["-n"]})
    assert fields(call_json(call)) == {"edits[0].old": "  a\n  b", "edits[0].line": "1", "flags": '["-n"]'}


@pytest.mark.parametrize("written", ['{"days": NaN}', json.dumps(dict.fromkeys(map(str, range(201)), 1))])
def test_arguments_that_fields_would_alter_or_drop_are_shown_as_written(written):
    [call] = reply_json(exchange(reply=answering(None, tool_call(written))))["calls"]
    assert (call["fields"], call["raw"]) == ([], written)


def test_each_unparseable_call_to_one_tool_has_its_own_text():
    calls = tool_call('{"city": "Os'), tool_call('{"city": "Ro', call_id="call_2")
    stored = [ToolCall("get_weather", None, errors=("unparseable_arguments",))] * 2
    shown = reply_json(exchange(reply=answering(None, *calls)), stored)["calls"]
    assert [(call["id"], call["raw"]) for call in shown] == [
        ("call_1", '{"city": "Os'),
        ("call_2", '{"city": "Ro'),
    ]


@pytest.mark.parametrize(
    ("call_ids", "result_ids", "cities"),
    [
        ("ab", "ba", ["Rome", "Oslo"]),
        ("aa", "aa", ["Oslo", "Rome"]),
        (["", ""], ["", ""], ["Oslo", "Rome"]),
        ("ab", "xa", [None, "Oslo"]),
    ],
)
def test_a_result_names_its_own_call(call_ids, result_ids, cities):
    def step(*names):
        calls = [
            tool_call(json.dumps({"city": name}), call_id=i) for name, i in zip(names, call_ids, strict=True)
        ]
        results = ({"role": "tool", "tool_call_id": each, "content": "sunny"} for each in result_ids)
        return {"role": "assistant", "tool_calls": calls}, *results

    shown = described(Api.CHAT, asking(user("Go"), *step("Bern", "Riga"), *step("Oslo", "Rome")))
    assert [each["answers"] and each["answers"]["summary"] for each in shown[-2:]] == cities


def test_a_log_inside_a_json_result_is_unwrapped():
    results = [json.dumps({"output": "\x1b[32mok\x1b[0m\ndone", "metadata": {"exit_code": 0}}), '{"a": 1}']
    log, plain = described(Api.CHAT, asking(*({"role": "tool", "content": each} for each in results)))
    assert fields(log) == {"output": "\x1b[32mok\x1b[0m\ndone", "metadata": '{"exit_code":0}'}
    assert (plain["fields"], plain["text"]) == (None, '{"a": 1}')


PDF = {
    "type": "document",
    "title": "Q3",
    "source": {"type": "base64", "media_type": "application/pdf", "data": "AA"},
}


@pytest.mark.parametrize(
    ("api", "part", "label"),
    [
        (Api.MESSAGES, PDF, "document: Q3, application/pdf"),
        (
            Api.MESSAGES,
            {"type": "tool_result", "tool_use_id": "a", "content": [PDF]},
            "document: Q3, application/pdf",
        ),
        (Api.CHAT, {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:,AA"}}, "file: a.pdf"),
        (Api.CHAT, {"type": "input_audio", "input_audio": {"data": "AA", "format": "wav"}}, "audio: wav"),
        (Api.CHAT, {"type": "video_url", "video_url": {"url": "data:video/mp4;base64,AA"}}, "video"),
        (Api.RESPONSES, {"type": "input_file", "file_id": "file-1"}, "file: file-1"),
        (Api.CHAT, {"type": "text", "text": "Hi"}, None),
    ],
)
def test_a_part_that_is_neither_text_nor_image_is_named(api, part, label):
    [shown] = described(api, {"input" if api is Api.RESPONSES else "messages": [user([part])]})
    assert shown["attachments"] == ([label] if label else [])


@pytest.mark.parametrize(("api", "key"), [(Api.CHAT, "messages"), (Api.RESPONSES, "input")])
def test_developer_is_not_called_system(api, key):
    roles = ["system", "developer", "user"]
    shown = described(api, {key: [{"role": role, "content": "Hi"} for role in roles]})
    assert [each["role"] for each in shown] == roles


def test_each_problem_has_the_part_of_the_schema_that_it_breaks():
    schema = {
        "properties": {"path": {"type": "string"}, "at": {"$ref": "#/$defs/line"}},
        "required": ["path"],
        "$defs": {"line": {"type": "integer", "minimum": 1}},
    }
    tool = {"type": "function", "function": {"name": "go", "parameters": schema}}
    sent = exchange(
        asking(tools=[tool]), answering(None, tool_call('{"at": 0}', "go"), tool_call(name="gone"))
    )
    calls = classify_exchange(sent, STACK_RULES).verdict.calls
    parts, unknown = find_schema_parts(sent, calls)
    broken = {part["place"]: [rule["name"] for rule in part["rules"] if rule["broken"]] for part in parts}
    assert broken == {"At the top of the schema": ["required"], "In the schema, at $defs.line": ["minimum"]}
    assert "properties.path" in [rule["name"] for part in parts for rule in part["rules"]]
    assert unknown == [None]
