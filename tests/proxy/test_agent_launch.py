"""How `turntap run` chooses an agent's model and key, and learns the context size."""

import asyncio
import json
import socket
from dataclasses import replace

import pytest

from tests.support.captures import by_route
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from turntap.agents.definition import OwnSettings
from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError
from turntap.proxy.agent_launch import PLACEHOLDER_KEY, choose_key, choose_model, plan_launch
from turntap.stacks.served_models import ServedModels
from turntap.stacks.upstream import parse_url


def reply(**fields):
    return response(json.dumps(fields).encode())


@pytest.fixture
def ollama():
    """An Ollama that tells its context size only once the model is loaded, and may want a key."""
    loaded = []

    def load(request):
        loaded.append({"name": json.loads(request.body)["model"], "context_length": 4096})
        return reply(done=True)

    trained = {"general.architecture": "x", "x.context_length": 131072}
    routes = {
        "/v1/models": reply(data=[{"id": name, "owned_by": "library"} for name in ("a:1b", "b:8b")]),
        "/api/version": reply(version="0.24.0"),
        "/api/show": reply(capabilities=["tools"], model_info=trained),
        "/api/ps": lambda _: reply(models=loaded),
        "/api/generate": load,
    }

    def answer(request, peer):
        if server.key and request.header("authorization") != f"Bearer {server.key}":
            return peer.send(response(b"{}", "401 Unauthorized"))
        return by_route(routes)(request, peer)

    with ScriptedUpstream(answer) as server:
        server.key = None
        yield server


@pytest.fixture
def plan(ollama, tmp_path):
    def plan(*command, model=None, upstream=None, **variables):
        upstream, environment = (
            replace(upstream or parse_url(ollama.url), model=model),
            {"HOME": str(tmp_path)} | variables,
        )
        return asyncio.run(plan_launch(command, environment, upstream, identify=True, tell=print))

    return plan


@pytest.mark.server
def test_the_context_is_that_of_the_loaded_model_and_a_short_one_gets_its_fix(plan):
    launch = plan("claude", "--model", "b:8b", model="a:1b")
    [warning] = launch.warnings
    assert (launch.model, launch.context_size) == ("b:8b", 4096)
    assert "CONTEXT TOO SMALL" in warning
    assert "OLLAMA_CONTEXT_LENGTH=32768" in warning
    assert plan("aider", model="a:1b").warnings == []


@pytest.mark.server
def test_without_a_model_the_servers_are_listed(plan):
    with pytest.raises(InputError, match=r"--model.*a:1b, b:8b"):
        plan("codex")
    assert "a:1b, b:8b" in plan("claude").warnings[0]
    assert plan("codex", "login").found is None


@pytest.mark.server
def test_a_server_that_is_down_is_named_as_the_problem_and_not_the_missing_model(plan):
    assert plan("claude").connect_problem == ""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        upstream = parse_url(f"http://127.0.0.1:{unused.getsockname()[1]}")
        with pytest.raises(InputError, match=r"^Nothing is listening at"):
            plan("codex", upstream=upstream)
        assert plan("codex", model="m", upstream=upstream).connect_problem.startswith("Nothing is listening")


@pytest.mark.server
def test_a_flag_of_turntap_among_an_agents_arguments_is_refused(plan):
    with pytest.raises(InputError, match=r"--repair is a flag of turntap.*before `-- claude`"):
        plan("claude", "-p", "Fix it", "--repair")
    with pytest.raises(InputError, match=r"--upstream is a flag of turntap.*before `-- npx`"):
        plan("npx", "opencode-ai", "--upstream=vllm")
    assert plan("claude", "-p", "Explain --repair").found
    assert plan("claude", "-p", "--", "--repair").found
    assert plan("python", "agent.py", "--repair").warnings == []


@pytest.mark.server
def test_the_users_key_is_sent_only_to_a_server_that_wants_one(plan, ollama):
    assert plan("aider", model="a:1b", OPENAI_API_KEY="own").key == PLACEHOLDER_KEY
    assert "Bearer own" not in {request.header("authorization") for request in ollama.requests}
    ollama.key = "own"
    launch = plan("aider", model="a:1b", OPENAI_API_KEY="own")
    assert (launch.key, launch.context_size, launch.warnings) == ("own", 4096, [])
    assert "--api-key-env" in plan("aider", model="a:1b").warnings[0]


@pytest.mark.server
def test_another_command_gets_the_model_in_a_variable_and_the_server_is_asked_nothing(plan, ollama, tmp_path):
    setup = plan("python", "agent.py", model="m").set_up("http://proxy", tmp_path)
    assert (setup.arguments, setup.variables, ollama.requests) == (
        ("python", "agent.py"),
        {"TURNTAP_MODEL": "m"},
        [],
    )


@pytest.mark.parametrize(
    ("configured", "served", "chosen"),
    [
        ("a", ["a:latest", "b"], "a"),
        ("gpt-5", ["b"], "b"),
        ("a", [], "a"),
        (None, ["b"], "b"),
        ("c", ["a", "b"], ""),
    ],
)
def test_the_model_is_the_agents_own_or_the_servers_only_one(configured, served, chosen):
    assert choose_model(configured, served) == chosen


@pytest.mark.parametrize(
    ("url", "stack", "own_url", "key"),
    [
        ("http://gpu:8000", StackInfo(), "https://api.example", PLACEHOLDER_KEY),
        ("https://gpu", StackInfo(name="vllm"), None, PLACEHOLDER_KEY),
        ("https://api.example", StackInfo(), None, "own"),
        ("http://127.0.0.1:4000", StackInfo(), "http://localhost:4000/v1", "own"),
    ],
)
def test_a_server_that_answers_look_ups_gets_the_key_only_if_it_may_be_for_it(url, stack, own_url, key):
    own = OwnSettings(key="own", base_url=own_url)
    assert choose_key(own, parse_url(url), ServedModels([], stack, refused_key=False)) == key
