"""Tools that are declared outside `tools` or in a namespace: how they are judged, and how channels carry them."""

import json

import pytest

from tests.support.replies import WEATHER, answering, asking, encoded, exchange, named_sse, tool_call, user
from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import CHANNELS
from turntap.channels.response_cache import PreviousResponseCache
from turntap.channels.rewriting import rewrite_request
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import APIS, PATHS, read_reply, read_request
from turntap.wire.types import Api, Finish, Reply, ToolCall

FLAT = {"type": "function", **WEATHER["function"]}
TIME = {"type": "function", "name": "get_time", "parameters": {"type": "object"}}
SEARCH = {
    "type": "tool_search",
    "execution": "client",
    "parameters": {"type": "object", "required": ["query"]},
}
SKY = {"type": "namespace", "name": "sky", "tools": [FLAT]}
SEARCHED = {"type": "tool_search_call", "call_id": "s1", "execution": "client", "arguments": {"query": "sky"}}
LOADED = {"type": "tool_search_output", "call_id": "s1", "execution": "client", "tools": [FLAT]}
ADDITIONAL = {"type": "additional_tools", "role": "developer", "tools": [FLAT]}
DEFINITION = {"name": "get_weather", "input_schema": FLAT["parameters"]}
ADDITION = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": DEFINITION}}
QUESTION = user("What is the weather in Paris?")


def responses(*items, tools=(), **fields):
    return {"model": "m", "input": [QUESTION, *items], "tools": list(tools), **fields}


def with_blocks(*blocks):
    return asking(QUESTION, {"role": "system", "content": list(blocks)}, tools=())


def on_message(role):
    return asking({"role": role, "content": "Be brief.", "tools": [WEATHER]}, QUESTION, tools=())


DECLARATIONS = {
    "input[1].tools[0]": (Api.RESPONSES, responses(ADDITIONAL)),
    "input[2].tools[0]": (
        Api.RESPONSES,
        responses(SEARCHED, LOADED, tools=[SEARCH, FLAT | {"defer_loading": True}]),
    ),
    "input[1].tools[0].tools[0]": (Api.RESPONSES, responses(ADDITIONAL | {"tools": [SKY]})),
    "tools[1].tools[0]": (Api.RESPONSES, responses(tools=[TIME, SKY])),
    "messages[1].content[0]": (Api.MESSAGES, with_blocks(ADDITION)),
    "messages[1].content[0].tool_changes[0]": (
        Api.MESSAGES,
        with_blocks({"type": "compaction", "tool_changes": [ADDITION]}),
    ),
    "messages[0].tools[0]": (Api.CHAT, on_message("developer")),
}


def written(api, body, reply, *, stream):
    """Return a reply's bytes, as a channel would hand it to this request's client."""
    writer = APIS[api].writer(read_request(api, encoded(body)), "1")
    if stream:
        return writer.start_stream() + writer.finish_stream(reply, {})
    return encoded(writer.write_document(reply, {}))


def calling(name, **arguments):
    return Reply(calls=[ToolCall(name, arguments, "c1")], finish=Finish.CALLS)


def judge(body, reply, api=Api.RESPONSES, stack=None, **fields):
    return classify_exchange(exchange(body, reply, path=PATHS[api], **fields), STACK_RULES, stack).verdict


def output(*items):
    return {"status": "completed", "output": list(items)}


def call_item(name, arguments='{"city": "Paris"}', **fields):
    return {"type": "function_call", "call_id": "c1", "name": name, "arguments": arguments, **fields}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("place", DECLARATIONS)
def test_a_call_is_checked_against_a_tool_wherever_it_is_declared(place, stream):
    api, body = DECLARATIONS[place]
    assert [tool.place for tool in read_request(api, encoded(body)).tools if tool.name == "get_weather"] == [
        place
    ]

    def errors(reply):
        verdict = judge(body, written(api, body, reply, stream=stream), api)
        assert verdict.tools_sent
        assert verdict.offered
        return verdict.calls[0].errors, verdict.blame

    assert errors(calling("get_weather", city="Paris")) == ((), None)
    assert errors(calling("get_weather")) == (("missing_required_arg",), "model")
    assert errors(calling("get_tide")) == (("hallucinated_tool",), "model")


@pytest.mark.parametrize("place", DECLARATIONS)
def test_channels_carry_a_tool_wherever_it_is_declared(place):
    api, body = DECLARATIONS[place]
    request = read_request(api, encoded(body))
    text, hint = (rewrite_request(request, CHANNELS[name], RewriteOptions()) for name in ("text", "hint"))
    assert set(text.lost + hint.lost) <= {"compaction content"}
    in_prompt, in_field = (read_request(Api.CHAT, each.body) for each in (text, hint))
    assert not in_prompt.tools
    assert "get_weather" in in_prompt.messages[0].text
    assert [tool.path[0] for tool in in_field.tools if tool.name == "get_weather"] == ["tools"]
    assert all(message.text or message.calls for message in in_field.messages)


def test_a_user_s_message_declares_no_tools():
    assert not read_request(Api.CHAT, encoded(on_message("user"))).tools


def test_a_removed_tool_is_not_offered_until_it_is_added_again():
    reference = {"type": "tool_reference", "name": "get_weather"}
    removal, again = ({"type": kind, "tool": reference} for kind in ("tool_removal", "tool_addition"))
    assert not read_request(Api.MESSAGES, encoded(with_blocks(ADDITION, removal))).tools
    assert read_request(Api.MESSAGES, encoded(with_blocks(ADDITION, removal, again))).tools


@pytest.mark.parametrize(
    ("item", "valid"),
    [
        (call_item("get_weather", namespace="sky"), True),
        (call_item("sky.get_weather"), True),
        (call_item("sky__get_weather"), True),
        (call_item("sky.get_weather", "{}"), False),
        (call_item("sea.get_weather"), False),
        (call_item("sky"), False),
    ],
)
def test_a_namespace_s_tool_is_called_by_either_name(item, valid):
    assert judge(responses(tools=[SKY]), output(item)).valid is valid


def test_a_qualified_name_obeys_a_named_choice():
    body = responses(tools=[SKY, TIME], tool_choice={"type": "function", "name": "get_weather"})
    assert not judge(body, output(call_item("sky.get_weather"))).findings
    assert judge(body, output(call_item("get_time"))).findings[0].code == "tool_choice_ignored"


def test_a_name_in_two_namespaces_is_carried_under_each_namespace():
    request = read_request(Api.RESPONSES, encoded(responses(tools=[SKY, SKY | {"name": "sea"}])))
    chat = APIS[Api.RESPONSES].to_chat(request)
    assert [tool["function"]["name"] for tool in chat.body["tools"]] == [
        "sky__get_weather",
        "sea__get_weather",
    ]
    assert chat.lost == []


@pytest.mark.parametrize("stream", [False, True])
def test_a_search_for_tools_is_a_call(stream):
    body = responses(tools=[SEARCH])
    reply = written(Api.RESPONSES, body, calling("tool_search", query="sky"), stream=stream)
    assert b'"tool_search_call"' in reply
    verdict = judge(body, reply)
    assert (verdict.outcome, verdict.valid, verdict.calls[0].arguments) == (
        "native_call",
        True,
        {"query": "sky"},
    )


def test_a_search_that_the_server_ran_is_no_call_for_the_harness():
    assert not read_reply(Api.RESPONSES, encoded(output(SEARCHED | {"execution": "server"}))).calls


def test_a_search_s_result_answers_its_call_in_a_translation():
    request = read_request(Api.RESPONSES, encoded(responses(SEARCHED, LOADED, tools=[SEARCH])))
    *_, call, result = APIS[Api.RESPONSES].to_chat(request).body["messages"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] == "s1"
    assert json.loads(result["content"]) == {"tools": ["get_weather"]}


def test_tools_that_an_earlier_response_loaded_are_unknown_to_the_verdict_and_kept_by_a_channel():
    body = responses(tools=[SEARCH], previous_response_id="r1")
    assert judge(body, output(call_item("get_weather"))).valid is None
    cache = PreviousResponseCache()
    earlier = read_request(Api.RESPONSES, encoded(responses(SEARCHED, LOADED, tools=[SEARCH, TIME])))
    cache.remember_response("r1", earlier, Reply(text="Done."))
    resolved = cache.resolve_request(read_request(Api.RESPONSES, encoded(body)))
    assert {tool.name for tool in resolved.tools} == {"tool_search", "get_weather"}


@pytest.mark.parametrize("kind", ["computer", "computer_use_preview"])
@pytest.mark.parametrize("fields", [{"action": {"type": "wait"}}, {"actions": [{"type": "wait"}]}])
def test_a_computer_call_belongs_to_either_computer_tool(kind, fields):
    reply = output({"type": "computer_call", "call_id": "c1", **fields})
    verdict = judge(responses(tools=[{"type": kind}]), reply)
    assert verdict.valid
    assert "wait" in str(verdict.calls[0].arguments)
    assert not judge(responses(tools=[TIME]), reply).valid


LLAMA_CPP = StackInfo(name="llama.cpp", takes_tools=True)
PROSE = output({"type": "message", "content": [{"type": "output_text", "text": "I cannot."}]})


def dropped(body, reply=PROSE, stack=LLAMA_CPP, **fields):
    findings = judge(body, reply, stack=stack, **fields).findings
    return next((finding.evidence for finding in findings if finding.code == "tools_dropped"), None)


def test_llama_cpp_skips_all_but_plain_functions_on_responses():
    evidence = dropped(responses(tools=[TIME, SKY, {"type": "custom", "name": "patch"}]))
    assert "get_weather (in the namespace sky, at tools[1].tools[0]), patch (custom, at tools[2])" in evidence
    assert dropped(responses(tools=[SKY]), named_sse({"type": "response.completed", "response": PROSE}))
    assert dropped(responses(tools=[{"type": "web_search"}]))


def test_tools_that_reach_the_model_are_not_called_skipped():
    assert not dropped(responses(tools=[FLAT, {"type": "web_search"}]))
    assert not dropped(responses(tools=[SKY]), output(call_item("get_weather", namespace="sky")))
    assert not dropped(responses(tools=[SKY], tool_choice="none"))
    assert not dropped(responses(tools=[SKY]), stack=StackInfo(name="vllm", takes_tools=True))


@pytest.mark.parametrize(
    ("version", "skips"), [("0.24.0", True), ("0.32.7", False), ("0.0.0", False), (None, False)]
)
def test_ollama_reads_namespaces_from_a_version_on(version, skips):
    assert bool(dropped(responses(tools=[SKY]), stack=StackInfo(name="ollama", version=version))) is skips


@pytest.mark.parametrize(("name", "skips"), [("ollama", True), ("llama.cpp", True), ("sglang", False)])
def test_only_some_stacks_read_the_tools_on_a_message(name, skips):
    stack = StackInfo(name=name, takes_tools=True)
    assert bool(dropped(on_message("system"), answering("No."), stack, api=Api.CHAT)) is skips
    assert not dropped(on_message("system"), answering(None, tool_call()), stack, api=Api.CHAT)


RESULT = {"type": "function_call_output", "call_id": "c1", "output": "noon"}


@pytest.mark.parametrize(
    ("history", "reply", "expected"),
    [
        ((), output(call_item("get_time")), "tools_skipped"),
        ((call_item("get_time"), RESULT), PROSE, "tools_skipped"),
        ((), PROSE, "tools_dropped"),
        ((), output(call_item("weather")), "tools_dropped"),
    ],
)
def test_a_skipped_tool_hides_the_request_only_if_the_model_may_have_needed_it(history, reply, expected):
    verdict = judge(responses(*history, tools=[TIME, SKY]), reply, stack=LLAMA_CPP)
    assert [finding.code for finding in verdict.findings] == [expected]


def test_a_bad_call_of_a_tool_that_was_not_skipped_is_the_model_s():
    body = responses(tools=[FLAT, {"type": "custom", "name": "patch"}])
    assert judge(body, output(call_item("get_weather", "{}")), stack=LLAMA_CPP).blame == "model"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("name", "namespace", "errors"),
    [
        ("get_weather", "sky", ("missing_required_arg",)),
        ("get_weather", "sea", ()),
        ("get_weather", "land", ("hallucinated_tool",)),
        ("sea.get_weather", "sea", ()),
        ("get_time", "functions", ()),
    ],
)
def test_a_call_s_namespace_chooses_its_tool(name, namespace, errors, stream):
    sea = {"type": "namespace", "name": "sea", "tools": [TIME | {"name": "get_weather"}]}
    item = call_item(name, "{}", namespace=namespace)
    events = {"type": "response.output_item.done", "item": item}, {"type": "response.completed"}
    [call] = judge(responses(tools=[SKY, sea, TIME]), named_sse(*events) if stream else output(item)).calls
    assert (call.name, call.errors) == (name, errors)
