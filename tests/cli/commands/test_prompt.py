"""`turntap prompt` against scripted servers: what it asks, what it prints, and servers that cannot render."""

import json

import pytest

from tests.support.captures import by_route, routes_of
from tests.support.recordings import record
from tests.support.servers import CHAT_REPLY, ScriptedUpstream
from tests.support.sockets import free_port, response
from turntap.wire.exchange import Exchange

pytestmark = pytest.mark.server

CHAT = "/v1/chat/completions"
HELLO = {"model": "smol", "stream": True, "messages": [{"role": "user", "content": "Hello there"}]}
OLLAMA = routes_of("ollama/models", "ollama/api-version", "ollama/api-show-tools")
LLAMA_CPP = routes_of("llama.cpp/models", "llama.cpp/props-tools")
VLLM = routes_of("vllm/default_identity_v1_models", "vllm/default_identity_version")
SGLANG = routes_of("sglang/default_identity_v1_models", "sglang/default_identity_server_info")


def as_json(value, status="200 OK"):
    return response(json.dumps(value).encode(), status)


def written_out(body):
    return "".join(f"<|{message['role']}|>{message['content']}\n" for message in body["messages"])


def ollama_renders(request):
    return as_json({"_debug_info": {"rendered_template": written_out(json.loads(request.body))}})


@pytest.fixture
def prompt(db, cli, turns):
    """Records a request, and runs the command on it. The result gains `asked`, the last body sent to each path."""

    def run(routes, *flags, body=HELLO, path=CHAT, earlier=()):
        with ScriptedUpstream(by_route(routes)) as upstream:
            exchange = Exchange(path=path, request_body=json.dumps(body).encode(), status=500)
            record(db, *earlier, exchange, upstream=upstream.url)
            result = cli("prompt", turns()[-1]["id"], *flags)
        result.asked = {each.path: json.loads(each.body) for each in upstream.requests if each.body}
        return result

    return run


@pytest.mark.parametrize(("routes", "text_key"), [(VLLM, "prompt"), (SGLANG, "text")])
def test_a_stack_that_gives_tokens_is_asked_for_their_text(prompt, routes, text_key):
    def tokenize(request):
        body = json.loads(request.body)
        assert not body.get("stream")
        return as_json({"tokens": list((body.get("prompt") or written_out(body)).encode())})

    def detokenize(request):
        body = json.loads(request.body)
        assert text_key == "prompt" or body["skip_special_tokens"] is False
        return as_json({text_key: bytes(body["tokens"]).decode()})

    shown = prompt(routes | {"/tokenize": tokenize, "/detokenize": detokenize}, "--format", "json").json
    assert (shown["prompt"], shown["lost"], shown["tokens"]) == ("<|user|>Hello there\n", [], 20)
    shares = [(share["what"], share["tokens"], share["estimated"]) for share in shown["fill"]]
    assert shares == [("history", 11, False), ("template", 9, False)]


def test_ollama_s_own_reading_of_responses_is_followed(prompt):
    parts = [{"type": "input_text", "text": text} for text in ("Be brief.", "Be kind.")]
    items = [{"role": "developer", "content": parts}, {"role": "user", "content": "Hello"}]
    items.append({"type": "reasoning", "summary": [{"text": "A summary"}], "encrypted_content": "A thought"})
    items.append({"type": "function_call", "call_id": "c", "name": "look", "arguments": '{"at": 1}'})
    tools = [{"type": "namespace", "name": "eye", "tools": [{"type": "function", "name": "look"}]}]
    body = {"model": "smol", "input": items, "tools": tools}
    routes = OLLAMA | {"/api/chat": ollama_renders, "/api/version": as_json({"version": "0.33.0"})}
    result = prompt(routes, body=body, path="/v1/responses")
    asked = result.asked["/api/chat"]
    assert asked["messages"][0] == {"role": "developer", "content": "Be brief.Be kind."}
    assert asked["messages"][2]["thinking"] == "A thought"
    assert asked["tools"][0]["function"]["name"] == "eye.look"
    assert "translated the request to /api/chat" in " ".join(result.out.split())


def test_the_history_behind_a_previous_response_is_rendered_too(prompt):
    answer = {"id": "r1", "status": "completed", "output": [{"content": [{"text": "First answer"}]}]}
    first = Exchange(
        path="/v1/responses", request_body=b'{"model": "smol", "input": "First question"}', status=200
    )
    first.response_body = json.dumps(answer).encode()
    body = {"model": "smol", "input": "Second question", "previous_response_id": "r1"}
    routes = OLLAMA | {"/api/chat": ollama_renders}
    shown = prompt(routes, "--format", "json", body=body, path="/v1/responses", earlier=[first]).json
    assert shown["prompt"] == "<|user|>First question\n<|assistant|>First answer\n<|user|>Second question\n"


def test_a_server_that_ignores_the_flag_is_held_to_one_token(prompt):
    result = prompt(OLLAMA | {CHAT: response(CHAT_REPLY)}, body=HELLO | {"max_tokens": 9000})
    assert (result.asked[CHAT]["max_tokens"], result.asked[CHAT]["stream"]) == (1, False)
    assert result.status == 3 and "gave no prompt. Update it" in result.err


def test_ollama_s_own_api_keeps_its_context_and_is_held_to_one_token(prompt):
    body = HELLO | {"options": {"num_ctx": 64, "num_predict": -1}}
    result = prompt(OLLAMA | {"/api/chat": ollama_renders}, body=body, path="/api/chat")
    assert result.asked["/api/chat"]["options"] == {"num_ctx": 64, "num_predict": 1}


@pytest.mark.parametrize(
    ("routes", "message"),
    [
        (OLLAMA | {"/api/version": as_json({"version": "0.9.6"})}, "Update it to 0.11.5 or later"),
        ({}, "only Ollama, llama.cpp, vLLM and SGLang can"),
        ({"/v1/models": as_json({}, "401 Unauthorized")}, "--api-key-env"),
        (LLAMA_CPP, "It answered 404: Not Found. Update it."),
        (
            LLAMA_CPP | {"/apply-template": as_json({"error": "Roles must alternate"}, "500 No")},
            "must alternate",
        ),
        (VLLM | {"/tokenize": as_json({"error": "The model smol does not exist"}, "404 No")}, "with --model"),
    ],
)
def test_a_server_that_cannot_render_is_explained_and_not_asked_to_generate(prompt, routes, message):
    result = prompt(routes)
    assert (result.status, result.out) == (3, "") and message in result.err
    assert CHAT not in result.asked


def test_a_server_that_is_down_is_explained(prompt):
    result = prompt({}, "--to", f"http://127.0.0.1:{free_port()}")
    assert result.status == 3 and "does not answer. Start it" in result.err


def test_an_unknown_cut_is_never_called_nothing_lost(prompt):
    body = HELLO | {"messages": [{"role": "user", "content": "Several words here. " * 150}]}
    out = " ".join(prompt(OLLAMA | {CHAT: ollama_renders}, body=body).out.split())
    assert "It is not known whether the server cut this prompt" in out and "was lost" not in out


@pytest.mark.parametrize("flags", [(), ("--full",), ("--format", "json")])
def test_the_prompt_stays_text_in_a_terminal(prompt, flags):
    hostile = "\x1b]0;title\x07 [bold]x[/bold] \u202e\x9b2J"
    tool = {"type": "function", "function": {"name": hostile, "description": "Is dropped."}}
    body = {"model": "smol", "messages": [{"role": "user", "content": hostile}], "tools": [tool]}
    out = prompt(OLLAMA | {CHAT: ollama_renders}, *flags, body=body).out
    assert "[bold]x[/bold]" in out and not set(out) & set("\x1b\x07\u202e\x9b")


def test_a_dropped_message_is_shown_in_its_place(prompt):
    texts = ("The oldest question", "An answer", "The last question")
    messages = [
        {"role": role, "content": text}
        for role, text in zip(("user", "assistant", "user"), texts, strict=True)
    ]
    rendered = as_json({"_debug_info": {"rendered_template": written_out({"messages": messages[1:]})}})
    lines = prompt(OLLAMA | {CHAT: rendered}, body=HELLO | {"messages": messages}).out.splitlines()
    start = lines.index("sent                   prompt")
    assert lines[start + 1 : start + 4] == [
        "messages[0] user       LOST: The oldest question",
        "messages[1] assistant  <|assistant|>An answer",
        "messages[2] user       <|user|>The last question",
    ]
    assert "  message  messages[0]  user: The oldest question" in lines
