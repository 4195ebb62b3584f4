"""A name that a parser garbled is the stack's fault, and one that the model made up is the model's."""

import pytest

from tests.support.histories import SCHEMA, Call, Result, Said, calling, episode
from tests.support.labelled import diagnose_episode
from turntap.classify.turn.history.tool_names import find_meant_tool
from turntap.wire.types import Tool

TOOLS = [Tool("read"), Tool("git-log"), Tool("files.list")]
DISK = {
    "type": "namespace",
    "name": "mcp__disk",
    "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
}


@pytest.mark.parametrize(
    "name",
    [
        " read",
        "read\n",
        "read<|channel|>commentary",
        "functions.read<|constrain|>json",
        "read<arg_key>path</arg_key>",
        "read\n</function",
        "<function=read>",
        "[TOOL_CALLS]read[ARGS]",
        "<|tool_call_begin|>functions.read:0",
        "readread",
    ],
)
def test_a_parser_s_debris_is_certain(name):
    assert find_meant_tool(name, TOOLS) == ("read", False)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("functions.read", "read"),
        ("functions.files.list:3", "files.list"),
        ('"read"', "read"),
        ("readcommentary", "read"),
        ("git", "git-log"),
    ],
)
def test_what_the_model_too_may_have_written_is_a_guess(name, meant):
    assert find_meant_tool(name, TOOLS) == (meant, True)


@pytest.mark.parametrize(
    "name",
    [
        "read",
        "",
        "Read",
        "read_file",
        "reader",
        "git_log",
        "read a.txt",
        "repo.read",
        "open<|channel|>",
        "readjson",
    ],
)
def test_a_name_that_the_model_made_up_is_not_mangled(name):
    assert find_meant_tool(name, TOOLS) is None


def test_a_mangled_name_is_not_blamed_on_the_model(diagnose, api):
    [found] = diagnose(api, [calling(Call("a", name="read\n"))])
    assert (found["reason"], found["blame"], found["where"]) == ("tool_name_mangled", "stack", "tools[0]")
    assert r"'read\n'" in found["evidence"]


def answered_with(name, result):
    call = calling(Call("a", name=name))
    return episode("responses", [call], [call, Result("a", result), Said(text="That is all.")], tools=[DISK])


@pytest.mark.parametrize("name", ["mcp__disk.read", "mcp__disk__read", "read"])
@pytest.mark.parametrize("result", ["unsupported call: {}", "Error: Tool '{}' not found"])
def test_the_harness_cannot_route_a_call_without_its_namespace(tmp_path, name, result):
    [found] = diagnose_episode(tmp_path / "turntap.db", answered_with(name, result.format(name)))
    assert (found["reason"], found["blame"]) == ("namespace_tools_unsupported", "stack")


@pytest.mark.parametrize("result", ["42", "read: a.txt not found"])
def test_a_harness_may_cope_with_a_joined_name(tmp_path, result):
    assert diagnose_episode(tmp_path / "turntap.db", answered_with("mcp__disk.read", result)) == []


def test_a_call_with_its_namespace_is_not_the_server_s_fault(tmp_path):
    written = answered_with("read", "unsupported call: read")
    written["exchanges"][1]["request"]["input"][1]["namespace"] = "mcp__disk"
    assert diagnose_episode(tmp_path / "turntap.db", written) == []


def test_a_stack_that_skips_the_namespace_gets_the_reason(diagnose):
    [found] = diagnose("responses", [Said(text="I cannot.")], stack="llama.cpp", tools=[DISK])
    assert (found["cause"], found["reason"]) == ("tools_dropped", "namespace_tools_unsupported")
    assert found["where"] == "tools[0].tools[0]"


def test_a_greeting_needs_no_skipped_tool(tmp_path):
    tools = [{"type": "function", "name": "shell", "parameters": SCHEMA}, DISK]
    written = episode("responses", [Said(text="Hello!")], stack="llama.cpp", tools=tools)
    written["exchanges"][0]["request"]["input"] = "Good morning."
    assert diagnose_episode(tmp_path / "turntap.db", written) == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mcp__fs__read", ("namespace_tools_unsupported", "stack")),
        ("mcp__db__read", ("hallucinated_tool", "model")),
    ],
)
def test_a_name_joined_to_its_namespace_is_not_made_up(reasons, name, expected):
    tools = [{"type": "namespace", "name": "mcp__fs__", "tools": [{"type": "function", "name": "read"}]}]
    assert reasons("responses", [calling(Call("c1", name=name))], tools=tools) == [expected]
