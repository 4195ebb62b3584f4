"""`turntap prompt` on real stacks."""

import json
from urllib.parse import urlsplit

import pytest

from tests.real.launch import running
from tests.real.weather import EXAMPLES, GRANITE, GRANITE_WITH_TOOLS, LLAMA_CPP_SDKS, OLLAMA_SDKS, body_for
from tests.support import sdks
from tests.support.servers import serving
from tests.support.sockets import ask, request
from turntap.index.open_store import open_store
from turntap.wire.apis import PATHS

pytestmark = pytest.mark.stacks

BOOKING = {
    "type": "object",
    "$defs": {"Guest": {"type": "object", "properties": {"name": {"type": "string"}}}},
    "properties": {
        "city": {"type": "string", "pattern": "^[A-Z]{3}$"},
        "nights": {"type": "integer", "minimum": 1},
        "guest": {"$ref": "#/$defs/Guest"},
    },
}
BOOK = {
    "type": "function",
    "function": {"name": "book", "description": "Books <a> room.", "parameters": BOOKING},
}
PROPERTIES = "tools[0].function.parameters.properties"


def chat(model, *texts, **more):
    roles = ("user", "assistant")
    messages = [{"role": roles[index % 2], "content": text} for index, text in enumerate(texts)]
    return {"model": model, "messages": messages, "max_tokens": 1} | more


def with_results(sdk, model):
    """Two calls, each with a result that JSON and Go escape, in that API's own shape."""
    body = body_for(sdk, model, examples=EXAMPLES[:2])
    key, history = "input" if "input" in body else "messages", []
    for index, entry in enumerate(body[key]):
        history.append(entry)
        call_id, result = f"call_{EXAMPLES[index // 2]}", '{"sky": "<clear> & warm",\n "°C": 21}'
        if index % 2 and sdk is sdks.responses:
            history.append({"type": "function_call_output", "call_id": call_id, "output": result})
        elif index % 2 and sdk is sdks.messages:
            block = {"type": "tool_result", "tool_use_id": call_id, "content": result}
            history.append({"role": "user", "content": [block]})
        elif index % 2:
            history.append({"role": "tool", "tool_call_id": call_id, "content": result})
    limits = {name: 1 for name in ("max_tokens", "max_output_tokens") if name in body}
    return body | {key: history} | (limits or {"options": {"num_predict": 1}})


@pytest.fixture
def prompts(db, cli, turns):
    """Records requests, and gives each turn with what `turntap prompt` says of it."""

    def record_and_ask(upstream, requests, *flags):
        with serving(upstream, db, *flags, identify=True) as proxy:
            for sdk, body in requests:
                assert ask(proxy.port, request(json.dumps(body).encode(), PATHS[sdk.__name__])).status == 200
        results = [(turn, cli("prompt", turn["id"], "--format", "json")) for turn in turns()]
        assert [result.err for _, result in results] == [""] * len(requests)
        return [(turn, result.json) for turn, result in results]

    return record_and_ask


def places(shown):
    return [(part["what"], part["where"]) for part in shown["lost"]]


def test_ollama_loses_nothing_of_a_healthy_history_on_any_api(granite_ollama, prompts):
    found = prompts(granite_ollama, [(sdk, with_results(sdk, GRANITE_WITH_TOOLS)) for sdk in OLLAMA_SDKS])
    assert [(shown["lost"], shown["whole"]) for _, shown in found] == [([], True)] * 4
    assert [shown["exact"] for _, shown in found] == [True, False, False, True]
    assert all(
        shown["tokens"] == turn["prompt_tokens"] and "warm" in shown["prompt"] for turn, shown in found
    )
    assert all(share["estimated"] for share in found[0][1]["fill"])


def test_llama_cpp_renders_as_many_tokens_as_it_counted_on_any_api(granite_llama_cpp, prompts):
    found = prompts(granite_llama_cpp, [(sdk, with_results(sdk, GRANITE)) for sdk in LLAMA_CPP_SDKS])
    for turn, shown in found:
        assert (shown["lost"], shown["whole"], shown["tokens"]) == ([], True, turn["prompt_tokens"])
        parts = [(share["what"], share["tool"], share["estimated"]) for share in shown["fill"]]
        assert parts[:3] == [
            ("tool", "get_weather", False),
            ("history", None, False),
            ("results", None, False),
        ]


def test_ollama_strips_schema_keywords_that_llama_cpp_keeps(granite_ollama, granite_llama_cpp, prompts, cli):
    [(turn, shown)] = prompts(
        granite_ollama, [(sdks.chat, chat(GRANITE_WITH_TOOLS, "Book Rome.", tools=[BOOK]))]
    )
    keywords = ("city.pattern", "nights.minimum", "guest.$ref")
    assert places(shown) == [("schema_keyword", f"{PROPERTIES}.{keyword}") for keyword in keywords]
    elsewhere = cli(
        "prompt", turn["id"], "--to", granite_llama_cpp, "--model", GRANITE, "--format", "json"
    ).json
    assert elsewhere["lost"] == [] and '"pattern": "^[A-Z]{3}$"' in elsewhere["prompt"]


@pytest.mark.parametrize("channel", ["text", "raw"])
def test_a_channel_s_prompt_is_that_of_what_it_sent(granite_llama_cpp, prompts, channel):
    body = chat(GRANITE, "Book Rome.", tools=[BOOK])
    [(turn, shown)] = prompts(granite_llama_cpp, [(sdks.chat, body)], "--channel", channel)
    assert (shown["lost"], shown["tokens"]) == ([], turn["prompt_tokens"])
    assert "^[A-Z]{3}$" in shown["prompt"]


def test_llama_cpp_drops_the_tools_of_a_template_without_them(llama_cpp, prompts):
    [(_, shown)] = prompts(llama_cpp, [(sdks.chat, chat("smol-135m", "Please book Rome.", tools=[BOOK]))])
    assert places(shown) == [("tool", "tools[0]")]


def test_ollama_drops_old_messages_and_then_cuts_by_tokens(prompts):
    long = "The first of many words. " * 30
    bodies = [chat(GRANITE_WITH_TOOLS, long, "ok", "Go on.", "ok", "Go on."), chat(GRANITE_WITH_TOOLS, long)]
    with running("ollama", "--size", "granite", "--context", "128") as url:
        (_, dropped), (_, cut) = prompts(url, [(sdks.chat, body) for body in bodies])
    assert places(dropped) == [("message", "messages[0]")] and dropped["lost"][0]["to_fit"]
    assert (dropped["cut"], dropped["context_size"]) == (False, 128)
    assert places(cut) == [("tokens", "messages")] and long in cut["prompt"]


def looked_up(db):
    with open_store(db, print) as store:
        return next(iter(store.turns([]))).stack


def test_recording_alone_loads_no_model(db):
    with running("ollama", "--size", "granite") as url:
        with serving(url, db, identify=True) as proxy, pytest.raises(sdks.REFUSALS):
            sdks.chat(proxy.url, body_for(sdks.chat, GRANITE))
        loaded = ask(urlsplit(url).port, request(None, "/api/ps", method="GET"))
    assert looked_up(db).takes_tools is False, "The look-up was answered."
    assert json.loads(loaded.body)["models"] == []


def test_recording_leaves_llama_cpp_s_cache_alone(granite_llama_cpp, db):
    body = chat(GRANITE, "Say which of these words comes first. " * 8)
    sdks.chat(granite_llama_cpp, body)
    with serving(granite_llama_cpp, db, identify=True) as proxy:
        sdks.chat(proxy.url, body)
    after = json.loads(ask(urlsplit(granite_llama_cpp).port, request(json.dumps(body).encode())).body)
    assert looked_up(db).takes_tools is True, "The look-up was answered."
    assert after["timings"]["prompt_n"] == 1
