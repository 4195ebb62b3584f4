"""What each channel sends in place of the client's request."""

import json
import subprocess
import sys
from dataclasses import replace

import pytest

from tests.support.channels import AFTER_A_CALL, function, rewritten, sent
from tests.support.corpus import CASES, exchange_of
from tests.support.replies import WEATHER, asking, tool_call, user
from turntap.channels.draft import RewriteOptions
from turntap.channels.errors import ChannelError
from turntap.channels.registry import CHANNELS
from turntap.channels.rewriting import RewrittenRequest, rewrite_request
from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError
from turntap.wire.apis import detect_api, read_request
from turntap.wire.chat_template import ChatTemplate
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.types import Api, Tool

DEFAULT_WORDING = Wording()
WITHOUT_TOOLS_FIELD = ["text", "constrained", "forced"]
WITH_INSTRUCTIONS = ["hint", *WITHOUT_TOOLS_FIELD]
CLOCK = function("clock", {})
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA", "detail": "low"}}


def system_prompt(body, channel, **options):
    return sent(body, channel, **options)["messages"][0]["content"]


def test_native_leaves_a_request_alone_if_no_setting_differs():
    assert rewritten(asking(), "native", model="m", stream=False, tools=[Tool("x")]) == RewrittenRequest()


def test_native_changes_only_model_and_streaming():
    body = asking(stream=True, stream_options={"include_usage": True}, odd=[1])
    assert sent(body, "native", model="n", stream=False) == asking(model="n", stream=False, odd=[1])
    assert sent(asking(), "native", stream=True) == asking(
        stream=True, stream_options={"include_usage": True}
    )
    assert sent(asking(), "native", Api.MESSAGES, stream=True) == asking(stream=True)
    assert sent(asking(), "native", Api.OLLAMA_CHAT, stream=False) == asking(stream=False)


@pytest.mark.parametrize("channel", WITH_INSTRUCTIONS)
@pytest.mark.parametrize("api", [Api.CHAT, Api.MESSAGES, Api.OLLAMA_CHAT])
def test_a_request_without_tools_is_not_rewritten(channel, api):
    assert rewritten(asking(tools=()), channel, api) == RewrittenRequest()


@pytest.mark.parametrize("channel", CHANNELS)
def test_a_bare_prompt_is_not_rewritten(channel):
    for api in (Api.COMPLETIONS, Api.OLLAMA_GENERATE):
        assert rewritten({"prompt": "Hi"}, channel, api, tools=[Tool("x")]) == RewrittenRequest()


@pytest.mark.parametrize("channel", WITH_INSTRUCTIONS)
def test_settings_images_and_extras_stay(channel):
    question = {"role": "user", "content": [{"type": "text", "text": "This?"}, IMAGE], "name": "ann"}
    settings = {"temperature": 0.2, "stream": True, "seed": 3, "odd": {"a": None}}
    result = rewritten(asking({"role": "system", "content": "Be brief."}, question, **settings), channel)
    body = json.loads(result.body)
    assert body | settings == body
    assert body["messages"][0]["content"].startswith("Be brief.\n\n")
    assert "Get the weather forecast" in body["messages"][0]["content"]
    assert body["messages"][1:] == [question]
    assert ("tools" in body) == (channel == "hint")
    wording = DEFAULT_WORDING.for_envelope() if channel in ("constrained", "forced") else DEFAULT_WORDING
    assert (result.path, result.lost) == (None, ())
    assert result.notes == {"wording": wording.hash, "accept_quoted": False}


@pytest.mark.parametrize("channel", WITHOUT_TOOLS_FIELD)
def test_history_becomes_alternating_text(channel):
    calls = [tool_call(), tool_call("", "clock", "call_2")]
    body = asking(
        {"role": "system", "content": "One."},
        {"role": "developer", "content": "Two."},
        user("Weather?"),
        {"role": "assistant", "content": "Looking.", "tool_calls": calls, "reasoning_content": "Hm"},
        {"role": "tool", "tool_call_id": "call_2", "content": "Noon {name}"},
        {"role": "tool", "tool_call_id": "call_1", "content": [{"type": "text", "text": "Sunny"}, IMAGE]},
        {"role": "system", "content": "Hurry."},
        tools=(WEATHER, CLOCK),
    )
    system, _, assistant, results = messages = sent(body, channel)["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "user"]
    assert system["content"].startswith("One.\n\nTwo.")
    assert assistant.keys() == {"role", "content", "reasoning_content"}
    found = read_text_calls(assistant["content"], None)
    assert [(call.name, call.arguments) for call in found.calls] == [
        ("get_weather", {"city": "Paris"}),
        ("clock", {}),
    ]
    assert (found.prose, '"tool_calls"' in assistant["content"]) == ("Looking.", channel != "text")
    sunny, image, noon, hurry = results["content"]  # in the order of the calls
    assert "Sunny" in sunny["text"] and "Noon {name}" in noon["text"]
    assert (image, hurry["text"], results.keys()) == (IMAGE, "Hurry.", {"role", "content"})


def test_only_a_user_s_own_sentence_follows_the_results_and_only_where_an_answer_is_allowed():
    assert sent(AFTER_A_CALL, "text")["messages"][-1]["content"].endswith("Sunny\n</tool_response>")
    own = replace(DEFAULT_WORDING, result="{name}: {result}", after_results="Go on.")
    assert (
        sent(AFTER_A_CALL, "text", wording=own)["messages"][-1]["content"] == "get_weather: Sunny\n\nGo on."
    )
    assert sent(AFTER_A_CALL, "forced", wording=own)["messages"][-1]["content"] == "get_weather: Sunny"


def test_constrained_puts_earlier_answers_in_the_envelope():
    body = asking(user("Hi"), {"role": "assistant", "content": "Hello"}, user("Weather?"))
    assert sent(body, "constrained")["messages"][2]["content"] == '{"final_answer": "Hello"}'
    assert sent(body, "text")["messages"][2]["content"] == "Hello"


def test_an_ollama_chat_request_keeps_its_route_and_options():
    call = {"function": {"name": "get_weather", "arguments": {"city": "Paris"}}}
    history = user("Hi") | {"images": ["AA"]}, user("Weather?") | {"images": ["BB"]}
    history += {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Sunny"}
    body = asking(*history, options={"num_ctx": 9})
    result = rewritten(
        body, "forced", Api.OLLAMA_CHAT, wording=replace(DEFAULT_WORDING, result="{name}: {result}")
    )
    new = json.loads(result.body)
    assert (result.path, new["options"], list(new["format"]["properties"])) == (
        None,
        {"num_ctx": 9},
        ["tool_calls"],
    )
    assert new["messages"][1]["images"] == ["AA", "BB"]
    assert "get_weather" in new["messages"][3]["content"]
    assert rewritten(body, "forced", Api.OLLAMA_CHAT, to_chat=True).lost == ("options.num_ctx",)


@pytest.mark.parametrize("channel", [*WITH_INSTRUCTIONS, "raw"])
def test_tool_choice_is_honoured(channel):
    def prompt(**fields):
        body = sent(asking(tools=(WEATHER, CLOCK), **fields), channel)
        return body.get("prompt") or body["messages"][0]["content"]

    assert "get_weather" not in prompt(tool_choice="none")
    assert "response_format" not in sent(asking(tool_choice="none"), channel)
    assert DEFAULT_WORDING.required in prompt(tool_choice="required")
    assert (DEFAULT_WORDING.required in prompt()) == (channel == "forced")
    assert (
        DEFAULT_WORDING.single in prompt(parallel_tool_calls=False) and DEFAULT_WORDING.single not in prompt()
    )
    allowed = {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [CLOCK]}}
    for choice in (CLOCK, allowed):
        named = prompt(tool_choice=choice)
        assert "clock" in named and "get_weather" not in named and DEFAULT_WORDING.required in named
    with pytest.raises(ChannelError, match="names clock"):
        rewritten(asking(tool_choice=CLOCK), channel)


def test_declared_tools_are_used_only_if_the_request_has_none():
    declared = [Tool("search", "Look it up")]
    assert "Look it up" in system_prompt(asking(tools=()), "text", tools=declared)
    assert sent(asking(tools=()), "hint", tools=declared)["tools"][0]["function"]["name"] == "search"
    assert "search" not in system_prompt(asking(), "text", tools=declared)


def test_the_outline_lists_nested_and_recursive_arguments():
    node = {"properties": {"tag": {"enum": ["a", 1]}, "kids": {"items": {"$ref": "#/$defs/Node"}}}}
    tree = {"$ref": "#/$defs/Node", "description": "The root"}
    schema = {"properties": {"tree": tree, "n": {"type": "integer", "minimum": 1}}, "required": ["tree"]}
    body = asking(tools=[function("plant", schema | {"$defs": {"Node": node | {"type": "object"}}}), CLOCK])
    assert system_prompt(body, "text", wording=Wording(tools="{tools}")).splitlines()[:8] == [
        "plant",
        "- tree (object, required): The root",
        '  - tag ("a" or 1, optional)',
        "  - kids (list of same form as tree, optional)",
        "- n (integer, optional, minimum 1)",
        "",
        "clock",
        "It takes no arguments.",
    ]


def test_wording_is_overridden_and_hashed():
    wording = Wording.from_config({"tools": "Outils : {schemas} {}"})
    assert system_prompt(asking(), "text", wording=wording).startswith('Outils : {"name": "get_weather"')
    assert rewritten(asking(), "text", wording=wording).notes["wording"] not in (None, DEFAULT_WORDING.hash)
    for section, message in (({"tool": ""}, "no key tool"), ({"result": "x"}, "leaves out {result}")):
        with pytest.raises(InputError, match=message):
            Wording.from_config(section)


def test_raw_sends_the_rendered_prompt():
    result = rewritten(AFTER_A_CALL | {"temperature": 0, "tool_choice": "auto", "logprobs": False}, "raw")
    assert result.path == "/v1/completions"
    assert json.loads(result.body) == {
        "model": "m",
        "temperature": 0,
        "prompt": f"[TOOL]{json.dumps(WEATHER['function'])}"
        "[user]Weather?[assistant]<tool_call>Paris[tool]Sunny[assistant]",
        "max_tokens": 1024,
        "skip_special_tokens": False,
        "spaces_between_special_tokens": False,
        "preserved_tokens": ["<tool_call>"],
    }


def test_raw_leaves_room_in_the_context():
    assert sent(asking(max_completion_tokens=7), "raw")["max_tokens"] == 7
    assert 300 < sent(asking(), "raw", stack=StackInfo(context_size=512))["max_tokens"] < 450
    assert sent(asking(), "raw", stack=StackInfo(context_size=99999))["max_tokens"] == 4096


def test_raw_bypasses_ollamas_template():
    ollama = StackInfo(name="ollama")
    result = rewritten(asking(tools=(), max_tokens=5, stop="x", top_p=0.5), "raw", stack=ollama)
    assert result.path == "/api/generate"
    assert json.loads(result.body) == {
        "model": "m",
        "stream": False,
        "raw": True,
        "prompt": "[user]What is the weather in Paris?[assistant]",
        "options": {"num_predict": 5, "stop": ["x"], "top_p": 0.5},
    }
    own = rewritten(asking(options={"num_ctx": 9}), "raw", Api.OLLAMA_CHAT, stack=ollama)
    assert (json.loads(own.body)["options"], json.loads(own.body)["stream"], own.lost) == (
        {"num_ctx": 9},
        True,
        (),
    )


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "--template"),
        ("{{ messages[0].content }}", "ignores tools"),
        ("{{ raise_exception('Roles must alternate') }}", "refuses this request: Roles must alternate"),
        ("{{ messages[0].content + 1 }}", "TypeError"),
        ("{{ messages.append(1) }}", "SecurityError"),
    ],
)
def test_raw_explains_a_missing_or_unusable_template(source, message):
    with pytest.raises(ChannelError, match=message):
        rewritten(asking(), "raw", template=source and ChatTemplate(source))


def test_raw_lists_images_and_an_unknown_eos_token_as_lost():
    template = ChatTemplate("{{ tools }}{{ eos_token }}")
    result = rewritten(asking({"role": "user", "content": [IMAGE]}), "raw", template=template)
    assert result.lost == ("images", "the template's eos_token")


def test_unreadable_unresolved_and_too_deep_requests_are_refused():
    assert rewritten(b"{", "native") == RewrittenRequest()
    with pytest.raises(ChannelError, match="is not JSON"):
        rewritten(b"{", "text")
    with pytest.raises(ChannelError, match="previous_response_id"):
        rewritten(asking(input="Hi", previous_response_id="resp_1"), "text", Api.RESPONSES)
    chain = {f"d{at}": {"properties": {"x": {"$ref": f"#/$defs/d{at + 1}"}}} for at in range(3000)}
    with pytest.raises(ChannelError, match="nested too deeply"):
        rewritten(
            asking(tools=[function("f", {"$ref": "#/$defs/d0", "$defs": chain})]), "text", untagged=True
        )


@pytest.mark.parametrize("channel", WITHOUT_TOOLS_FIELD)
def test_real_requests_lose_every_trace_of_tools(channel):
    checked = 0
    for exchange in map(exchange_of, CASES):
        api = detect_api(exchange.method, exchange.path)
        request = api and read_request(api, exchange.request_body)
        if not (request and request.tools and request.messages) or request.chosen_tool == "nope":
            continue
        if api is Api.COMPLETIONS:
            continue
        result = rewrite_request(
            replace(request, previous_response_id=None), CHANNELS[channel], RewriteOptions(to_chat=True)
        )
        new = read_request(Api.CHAT, result.body)
        assert not (new.tools or any(message.calls or message.role == "tool" for message in new.messages))
        assert (new.stream, new.model, new.max_tokens) == (request.stream, request.model, request.max_tokens)
        checked += 1
    assert checked > 300


def test_the_command_line_starts_without_the_rewriting_code():
    code = "import sys, turntap.cli.app; print({'jinja2', 'turntap.channels.rewriting'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
