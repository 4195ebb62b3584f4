"""Identifying each stack from its captured replies, served over a real socket."""

import asyncio
import hashlib
import json
from dataclasses import asdict, replace

import pytest

from tests.support.captures import by_route, captured, routes_of
from tests.support.corpus import BY_NAME
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from turntap.classify.stack_info import StackInfo
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.registry import PLAYBACK_FIELD, identify
from turntap.stacks.template import gives_template
from turntap.stacks.upstream import parse_url
from turntap.wire.apis import detect_api

pytestmark = pytest.mark.server


def as_json(value):
    return response(json.dumps(value).encode())


def tokenizer(*, takes_tools):
    plain, with_tool = as_json({"tokens": [1, 9690, 198]}), captured("vllm/recover_tokenize_with_tools")
    return {"/tokenize": lambda request: with_tool if takes_tools and b'"tools"' in request.body else plain}


def identified(routes, model="smol"):
    with ScriptedUpstream(by_route(routes)) as upstream:
        stack = asyncio.run(identify(MetadataClient(parse_url(upstream.url), []), model))
    assert not any(detect_api("POST", request.path) for request in upstream.requests), (
        "That generates tokens."
    )
    return stack


OLLAMA = routes_of("ollama/models", "ollama/api-version", "ollama/api-show-tools")
LLAMA_CPP = routes_of("llama.cpp/models", "llama.cpp/props-tools", "llama.cpp/apply-template-tools")
VLLM = routes_of("vllm/default_identity_v1_models", "vllm/default_identity_version")
SGLANG = routes_of(
    "sglang/default_identity_v1_models",
    "sglang/default_identity_server_info",
    "sglang/default_identity_api_tags",
)
OLD_SGLANG = routes_of(
    "sglang/v0.5.9_default_identity_v1_models", "sglang/v0.5.9_qwen25_identity_server_info"
)
NO_TOOLS = routes_of("llama.cpp/props-no-tools", "llama.cpp/apply-template-tools-dropped")
TAKES, DROPS = tokenizer(takes_tools=True), tokenizer(takes_tools=False)

SERVERS = {  # routes, then name, version, tool parser, whether it takes tools, and context size
    "ollama": (OLLAMA, ("ollama", "0.24.0", None, True, 2048)),
    "ollama, plain": (
        OLLAMA | routes_of("ollama/api-show-no-tools"),
        ("ollama", "0.24.0", None, False, 2048),
    ),
    "ollama, no such model": (routes_of("ollama/api-version"), ("ollama", "0.24.0", None, None, None)),
    "llama.cpp": (LLAMA_CPP, ("llama.cpp", "b1-3c585b3", None, True, 2048)),
    "llama.cpp, plain": (LLAMA_CPP | NO_TOOLS, ("llama.cpp", "b1-3c585b3", None, False, 2048)),
    "llama.cpp, the prompt overrules /props": (
        LLAMA_CPP | routes_of("llama.cpp/apply-template-tools-dropped"),
        ("llama.cpp", "b1-3c585b3", None, False, 2048),
    ),
    "llama.cpp, /props alone": (
        routes_of("llama.cpp/props-no-tools"),
        ("llama.cpp", "b1-3c585b3", None, False, 2048),
    ),
    "llama.cpp, models alone": (routes_of("llama.cpp/models"), ("llama.cpp", None, None, None, None)),
    "vllm": (VLLM | TAKES, ("vllm", "0.35.0", None, True, 1024)),
    "vllm, plain": (VLLM | DROPS, ("vllm", "0.35.0", None, False, 1024)),
    "vllm, rust": (
        routes_of("vllm/rust_default_identity_v1_models", "vllm/rust_default_identity_version"),
        ("vllm", "0.35.0", None, None, 1024),
    ),
    "vllm 0.9, plain": (
        VLLM | DROPS | routes_of("vllm/v0.9.2_default_identity_version"),
        ("vllm", "0.9.2", None, False, 1024),
    ),
    "vllm 0.8, whose /tokenize ignores tools": (
        VLLM | DROPS | {"/version": as_json({"version": "0.8.5.post1"})},
        ("vllm", "0.8.5.post1", None, None, 1024),
    ),
    "sglang": (
        SGLANG | TAKES | routes_of("sglang/qwen_identity_server_info"),
        ("sglang", "1.0.1", "qwen", True, 1024),
    ),
    "sglang, plain": (SGLANG | DROPS, ("sglang", "1.0.1", "none", False, 1024)),
    "sglang 0.5.12, plain": (
        SGLANG | DROPS | {"/server_info": captured("sglang/default_identity_server_info", version="0.5.12")},
        ("sglang", "0.5.12", "none", False, 1024),
    ),
    "sglang 0.5.9": (OLD_SGLANG, ("sglang", "0.5.9", "qwen", None, 1024)),
    "sglang, older route": (
        routes_of(
            "sglang/v0.5.9_default_identity_v1_models", "sglang/v0.5.9_default_identity_get_server_info"
        ),
        ("sglang", "0.5.9", "none", None, 1024),
    ),
    "a key is missing": (
        routes_of("sglang/qwen_missing_api_key_models"),
        ("unknown", None, None, None, None),
    ),
    "a gateway with other models": (
        {"/v1/models": as_json({"data": [{"id": "other", "owned_by": "me", "max_model_len": 512}]})},
        ("unknown", None, None, None, None),
    ),
}


def echoing_the_tool(routes):
    """The captured prompt names the tool that was sent then. A real server names the one sent now."""
    if routes.get("/apply-template") != LLAMA_CPP["/apply-template"]:
        return routes
    prompt = json.loads(BY_NAME["llama.cpp/apply-template-tools"]["response"]["body"])["prompt"]

    def render(request):
        name = json.loads(request.body)["tools"][0]["function"]["name"]
        return as_json({"prompt": prompt.replace("get_weather", name)})

    return routes | {"/apply-template": render}


@pytest.mark.parametrize(("routes", "expected"), SERVERS.values(), ids=SERVERS)
def test_each_server_is_identified(routes, expected):
    stack = identified(echoing_the_tool(routes))
    assert (stack.name, stack.version, stack.tool_parser, stack.takes_tools, stack.context_size) == expected
    assert (stack.takes_tools_evidence is None) == (stack.takes_tools is None)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (OLLAMA, OLLAMA | routes_of("ollama/api-show-no-tools")),
        (LLAMA_CPP, LLAMA_CPP | NO_TOOLS),
        (VLLM | TAKES, VLLM | DROPS),
    ],
)
def test_the_hash_follows_the_template(one, other):
    assert identified(one).template_hash == identified(one).template_hash != identified(other).template_hash


def test_a_template_that_prints_the_time_does_not_seem_to_take_tools():
    clock = iter(range(100))
    assert (
        identified(VLLM | {"/tokenize": lambda _: as_json({"tokens": [1, next(clock)]})}).takes_tools is False
    )


def test_ollama_gives_its_parser_and_quantisation_and_a_loaded_model_s_context():
    shown = captured("ollama/api-show-tools", parameters="", modelfile="FROM x\nPARSER qwen3-coder\n")
    loaded = [{"name": "other:latest", "context_length": 1}, {"name": "smol:latest", "context_length": 4096}]
    stack = identified(OLLAMA | {"/api/show": shown, "/api/ps": as_json({"models": loaded})})
    assert (stack.tool_parser, stack.quantisation, stack.context_size) == ("qwen3-coder", "Q8_0", 4096)


@pytest.mark.parametrize(
    ("path", "quantisation"),
    [
        ("/models/Qwen2.5-7B-Instruct-Q4_K_M.gguf", "Q4_K_M"),
        ("/models/llama.IQ2_XXS.gguf", "IQ2_XXS"),
        ("/models/big-bf16-00001-of-00004.gguf", "bf16"),
        ("/models/x-Q4_0/model.gguf", None),
    ],
)
def test_llama_cpp_s_quantisation_comes_from_the_file_s_name(path, quantisation):
    props = captured("llama.cpp/props-tools", model_path=path)
    assert identified(LLAMA_CPP | {"/props": props}).quantisation == quantisation


def test_llama_cpp_s_router_is_asked_about_the_model():
    routes = {
        "/props": as_json(
            {"role": "router", "build_info": "b9", "default_generation_settings": {"n_ctx": 0}}
        ),
        "/props?autoload=false&model=org%2Fm%3AQ8": captured("llama.cpp/props-no-tools"),
    }
    stack = identified(routes, "org/m:Q8")
    assert (stack.name, stack.takes_tools, stack.context_size) == ("llama.cpp", False, 2048)


def playback_of(recorded):
    return {"/v1/models": as_json({"data": [{"id": "smol", PLAYBACK_FIELD: recorded}]})}


def test_a_playback_is_taken_for_the_server_that_it_recorded():
    stack = replace(
        identified(OLLAMA), tool_parser="harmony", reasoning_parser="qwen3", slots=4, prompt_source="renderer"
    )
    stack = replace(stack, drops_system=True, has_own_stops=True)
    assert None not in asdict(stack).values()
    assert identified(playback_of(asdict(stack))) == stack


def test_values_of_the_wrong_type_are_left_out():
    assert identified(playback_of({"name": 1, "takes_tools": "no", "context_size": "big"})) == StackInfo()


@pytest.mark.parametrize("junk", [None, 1.5, [[]], {"a": 1}, "\ud800" * 500])
@pytest.mark.parametrize("server", ["ollama", "llama.cpp", "vllm", "sglang"])
def test_junk_in_every_field_leaves_a_stack_that_can_be_stored(server, junk):
    def spoil(reply):
        fields = ["tokens"] if callable(reply) else json.loads(reply.partition(b"\r\n\r\n")[2])
        return as_json(dict.fromkeys(fields, junk))

    routes = SERVERS[server][0]
    stack = identified(
        {path: spoil(reply) for path, reply in routes.items()} | {"/v1/models": routes["/v1/models"]}
    )
    assert stack.name == server
    assert not stack.takes_tools
    assert len(json.dumps(asdict(stack), ensure_ascii=False).encode()) < 2000


def ollama_showing(version="0.33.0", **details):
    return identified({"/api/version": as_json({"version": version}), "/api/show": as_json(details)})


def test_a_renderer_is_part_of_the_template_hash_and_other_hashes_stay():
    modelfiles = ("FROM x", "FROM x\nRENDERER qwen3-coder", "FROM x\nRENDERER qwen3.5")
    plain, *rendered = (ollama_showing(template="{{ .Prompt }}", modelfile=each) for each in modelfiles)
    assert plain.template_hash == hashlib.sha256(b"{{ .Prompt }}").hexdigest()[:12]
    assert len({each.template_hash for each in (plain, *rendered)}) == 3
    assert [each.prompt_source for each in (plain, *rendered)] == [None, "renderer", "renderer"]


def test_gpt_oss_has_a_built_in_parser_that_its_modelfile_does_not_name():
    template = "<|start|>{{ .Prompt }}<|end|>"
    assert ollama_showing(template=template, details={"family": "gptoss"}).tool_parser == "harmony"
    assert ollama_showing(template=template, details={"family": "phi3"}).tool_parser is None


def test_a_look_up_notes_slots_and_whether_the_template_is_given_out():
    props = as_json({"build_info": "b1", "total_slots": 4})
    assert identified({"/props": props}).slots == 4
    jinja = "{% for message in messages %}{% endfor %}"
    assert gives_template(ollama_showing(template=jinja))
    assert gives_template(identified(VLLM | {"/tokenizer_info": as_json({"chat_template": jinja})}))
    assert not any(map(gives_template, [identified(VLLM), identified(OLLAMA), identified(SGLANG)]))


def asked_paths(routes):
    with ScriptedUpstream(by_route(routes)) as upstream:
        asyncio.run(identify(MetadataClient(parse_url(upstream.url), []), "smol"))
    return [request.path for request in upstream.requests]


@pytest.mark.parametrize("server", SERVERS)
def test_a_look_up_asks_only_routes_that_neither_load_a_model_nor_fill_its_cache(server):
    harmless = {"/v1/models", "/api/version", "/api/show", "/api/ps", "/props", "/apply-template", "/version"}
    harmless |= {"/tokenize", "/tokenizer_info", "/server_info", "/get_server_info"}
    assert set(asked_paths(SERVERS[server][0])) <= harmless


def test_a_look_up_does_not_make_llama_cpp_s_router_load_a_model():
    paths = asked_paths(LLAMA_CPP | {"/props": as_json({"role": "router", "build_info": "b9"})})
    assert paths[2:] == ["/props?autoload=false&model=smol", "/apply-template?autoload=false"]


def test_a_look_up_does_not_wake_a_sleeping_llama_cpp():
    routes = LLAMA_CPP | {"/props": captured("llama.cpp/props-tools", is_sleeping=True)}
    assert asked_paths(routes) == ["/v1/models", "/props"]
    assert identified(routes).takes_tools is None, "So it is asked again later."


@pytest.mark.parametrize(
    ("template", "drops"),
    [
        ("{{ .Prompt }}", True),
        ("{{- /* no .System here */ -}}[INST] {{ .Prompt }} [/INST]{{ .Response }}", True),
        (
            '{{ range .Messages }}{{ if eq .Role "user" }}Q{{ else if eq .Role "assistant" }}A{{ end }}{{ end }}',
            True,
        ),
        ('{{ range .Messages }}{{ if eq .Role "user" }}Q{{- else -}}A{{ end }}{{ .Content }}{{ end }}', None),
        ('{{ range .Messages }}{{ if eq .Role "tool" }}!{{ end }}{{ .Role }}: {{ .Content }}{{ end }}', None),
        ("{{ range .Messages }}{{ .Content }}{{ end }}", None),
        ("{{ if .System }}{{ .System }}{{ end }}{{ .Prompt }}", None),
        ("{% for message in messages %}{{ message.content }}{% endfor %}", None),
        ("", None),
    ],
)
def test_a_go_template_that_cannot_print_the_system_message_is_known(template, drops):
    assert identified(OLLAMA | {"/api/show": as_json({"template": template})}).drops_system is drops


def test_a_renderer_prints_the_system_message_whatever_the_template_says():
    shown = as_json({"template": "{{ .Prompt }}", "modelfile": "FROM x\nRENDERER qwen3-coder\n"})
    assert identified(OLLAMA | {"/api/show": shown}).drops_system is None


@pytest.mark.parametrize(("roles", "drops"), [(["user"], True), (["system", "user"], None)])
def test_tokenize_shows_a_template_that_drops_the_system_message(roles, drops):
    def tokenize(request):
        messages = json.loads(request.body)["messages"]
        return as_json({"tokens": [len(each["content"]) for each in messages if each["role"] in roles]})

    assert identified(VLLM | {"/tokenize": tokenize}).drops_system is drops
