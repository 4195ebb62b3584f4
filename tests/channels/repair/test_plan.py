"""Each fault gets its smallest plan, combined faults fit the bound, and other failures get no plan."""

import json
from dataclasses import replace

import pytest

from tests.support.plans import parsed, repair
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, with_roles, with_schema
from tests.support.replies import answering, asking, tool_call, user
from turntap.channels.repair.plan import RepairPlan
from turntap.channels.response_translator import ResponseTranslator
from turntap.classify.stack_info import StackInfo
from turntap.wire.types import Api

LLAMA_CPP = StackInfo(name="llama.cpp", takes_tools=True)
NO_TOOLS = "registry.ollama.ai/library/m:latest does not support tools"
NO_FLAG = '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
NO_ROUTE = (404, "404 page not found")
FIND = {"type": "function", "name": "find", "parameters": {"type": "object", "properties": {}}}
NAMESPACES = [{"type": "namespace", "name": name, "tools": [FIND]} for name in ("mail", "files")]


def with_tools(path, letters="u"):
    return with_schema(path, {"type": "string"}) | with_roles(path, letters)


def accepting(path, body):
    return None


def chat_only(path, body):
    return None if path == CHAT else NO_ROUTE


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize(
    ("failure", "repaired"),
    [
        (NO_TOOLS, "tools_in_prompt"),
        (NO_FLAG, "tools_in_prompt"),
        ((500, "error parsing tool call: raw='{'"), "parser_bypassed"),
    ],
)
def test_tools_that_the_server_cannot_handle_go_in_the_prompt(path, failure, repaired):
    result = repair(path, with_tools(path), lambda _, body: "tools" in body and failure)
    assert (result.extra_requests, result.planned.live_repairs, result.planned.channel.name) == (
        1,
        [repaired],
        "text",
    )
    assert result.path == (OLLAMA if path == OLLAMA else CHAT) and result.planned.needs_translator
    assert "second" in result.body["messages"][0]["content"]
    assert repair(path, with_roles(path, "su"), accepting, result.plan).planned.sent.body is None


def test_a_swallowed_call_is_asked_for_without_the_tag_and_then_by_a_grammar():
    sent = []

    def server(path, body):
        sent.append(body)
        return "response_format" not in body and (200, answering("", tokens=(400, 30)))

    result = repair(CHAT, asking(), server)
    assert (result.extra_requests, result.planned.live_repairs) == (2, ["parser_bypassed"])
    assert "tools" not in sent[1] and "<tool_call>" not in json.dumps(sent[1:])


def test_the_look_up_saves_the_refused_request():
    result = repair(CHAT, asking(), accepting, stack=replace(LLAMA_CPP, takes_tools=False))
    assert (result.planned.live_repairs, "tools" in result.body) == (["tools_in_prompt"], False)
    assert not repair(CHAT, asking(), accepting, stack=LLAMA_CPP).plan


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize("has_tools", [True, False])
def test_a_missing_api_is_translated_with_native_tools(path, has_tools):
    result = repair(path, (with_tools if has_tools else with_roles)(path, "uc"), chat_only)
    assert (result.path, result.extra_requests, result.planned.live_repairs) == (
        CHAT,
        1,
        ["translated_to_chat"],
    )
    assert ("tools" in result.body, result.body["messages"][-1]["role"]) == (has_tools, "tool")
    assert repair(CHAT, asking(), accepting, result.plan).planned.sent.body is None


def test_an_api_that_ignores_tools_is_translated():
    result = repair(OLLAMA, with_tools(OLLAMA), accepting, stack=StackInfo(name="sglang"))
    assert (result.path, len(result.body["tools"])) == (CHAT, 2)


@pytest.mark.parametrize("tool", [NAMESPACES[0], {"type": "custom", "name": "find"}])
@pytest.mark.parametrize("stack", [LLAMA_CPP, None])
def test_tools_that_are_dropped_or_refused_become_functions(tool, stack):
    def server(path, body):
        return path == RESPONSES and f"unsupported tool type: {tool['type']}"

    result = repair(RESPONSES, with_roles(RESPONSES, "u") | {"tools": [tool]}, server, stack=stack)
    assert (result.extra_requests, result.body["tools"][0]["function"]["name"]) == (0 if stack else 1, "find")
    plain = with_roles(RESPONSES, "u") | {"tools": [FIND, {"type": "web_search"}]}
    assert repair(RESPONSES, plain, accepting, result.plan, stack).planned.sent.body is None


def test_tools_in_a_chat_message_move_to_the_tools_field():
    body = asking({"role": "system", "content": "Hi", "tools": asking()["tools"]}, user("Go"), tools=())
    result = repair(CHAT, body, accepting, stack=LLAMA_CPP)
    assert (result.body["tools"], result.planned.needs_translator) == (asking()["tools"], False)


@pytest.mark.parametrize("takes_tools", [True, False])
@pytest.mark.parametrize(
    ("called", "namespace"), [("mail__find", "mail"), ("files__find", "files"), ("find", None)]
)
def test_tools_of_one_name_stay_callable_and_get_their_namespace_back(called, namespace, takes_tools):
    body = with_roles(RESPONSES, "uc") | {"tools": [*NAMESPACES, FIND]}
    body["input"][1].update(name="find", namespace="files")
    result = repair(RESPONSES, body, accepting, stack=replace(LLAMA_CPP, takes_tools=takes_tools))
    assert called in json.dumps(result.body.get("tools") or result.body["messages"][0])
    assert "files__find" in json.dumps(result.body["messages"][-2])

    written = f'<tool_call>{{"name": "{called}", "arguments": {{}}}}</tool_call>'
    reply = answering(None, tool_call("{}", called)) if takes_tools else answering(written)
    planned = result.planned
    translator = ResponseTranslator(
        parsed(RESPONSES, body), planned.channel, Api.CHAT, planned.sent.body, "1", correct=True
    )
    translator.begin(200, [])
    translator.feed(json.dumps(reply).encode())
    [item] = json.loads(translator.end(whole=True))["output"]
    assert (item["name"], item.get("namespace")) == ("find", namespace)


@pytest.mark.parametrize(
    ("choice", "names"),
    [
        (FIND | {"namespace": "files"}, "files__find"),
        ({"type": "allowed_tools", "mode": "auto", "tools": [FIND | {"namespace": "mail"}]}, "mail__find"),
    ],
)
def test_tool_choice_follows_a_renamed_tool(choice, names):
    body = with_roles(RESPONSES, "u") | {"tools": NAMESPACES, "tool_choice": choice}
    sent = repair(RESPONSES, body, accepting, stack=LLAMA_CPP).body
    [chosen] = [sent["tool_choice"]] if "tool_choice" in sent else sent["tools"]
    assert chosen["function"]["name"] == names


def test_no_messages_then_no_thinking_then_no_tools_take_three_requests_without_a_look_up():
    def server(path, body):
        thinking = "reasoning_effort" in body and '"m" does not support thinking'
        return chat_only(path, body) or thinking or ("tools" in body and NO_TOOLS)

    body = with_tools(MESSAGES, "us") | {
        "output_config": {"effort": "medium"},
        "thinking": {"type": "adaptive"},
    }
    result = repair(MESSAGES, body, server)
    assert (result.extra_requests, result.planned.live_repairs) == (
        3,
        ["translated_to_chat", "tools_in_prompt"],
    )
    assert "reasoning_effort" in result.planned.sent.lost
    old = StackInfo(name="ollama", version="0.12.0", takes_tools=False, can_think=False)
    assert repair(MESSAGES, body, server, stack=old).extra_requests == 0


@pytest.mark.parametrize(
    "message",
    [
        "Unrecognized request argument supplied: prompt_cache_key",
        "1 validation error: {'type': 'extra_forbidden', 'loc': ('body', 'prompt_cache_key'), 'input': 'a'}",
    ],
)
def test_a_setting_that_chat_refuses_is_left_out_of_a_translation_only(message):
    def server(path, body):
        return chat_only(path, body) or ("prompt_cache_key" in body and message)

    result = repair(RESPONSES, with_tools(RESPONSES) | {"prompt_cache_key": "a"}, server)
    assert (result.extra_requests, result.planned.sent.lost) == (2, ("prompt_cache_key",))
    assert repair(CHAT, asking(prompt_cache_key="a"), server, result.plan).plan is None


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize(
    "failure",
    [
        (404, "model 'm' not found"),
        (401, "Invalid API key"),
        (429, "Too many requests"),
        (500, "CUDA out of memory"),
        (500, "Internal Server Error"),
        (503, "Loading model"),
        (400, "the request exceeds the available context size"),
        (400, "temperature must be at most 2"),
    ],
)
def test_other_failures_get_no_plan(path, failure):
    result = repair(path, with_tools(path, "sducs"), lambda *_: failure)
    assert (result.plan, result.extra_requests) == (None, 0)


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize(
    "message",
    [NO_TOOLS, "Conversation roles must alternate", "Failed to parse grammar", "Jinja Exception: no"],
)
def test_the_plans_end_and_never_send_a_request_twice(path, message):
    sent = []
    result = repair(
        path, with_tools(path, "sduucs"), lambda *request: sent.append(json.dumps(request)) or message
    )
    assert result.plan is None and len(set(sent)) == len(sent) > 1


def test_a_request_that_a_plan_cannot_be_applied_to_stays_as_it_is():
    body = with_tools(RESPONSES) | {"previous_response_id": "resp_1"}
    assert repair(RESPONSES, body, accepting, RepairPlan(tools_in_prompt=True)).planned.sent.body is None
    assert repair(RESPONSES, body, lambda *_: NO_TOOLS).plan is None
