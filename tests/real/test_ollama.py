import json
import sys

import openai
import pytest

from tests.real.weather import CALL, EXAMPLES, OLLAMA_SDKS, PLAIN, WITH_TOOLS, ask_weather, body_for
from tests.support import sdks
from tests.support.servers import Process, serving

pytestmark = pytest.mark.stacks

# It knows nothing of turntap, and finds its server as each SDK does by default.
HARNESS = """
import json, sys
import anthropic, ollama, openai

chat, messages, native = map(json.loads, sys.argv[1:])
for ask in (
    lambda: openai.OpenAI(api_key="unused").chat.completions.create(**chat),
    lambda: anthropic.Anthropic(api_key="unused").messages.create(extra_body=messages, **{
        name: messages[name] for name in ("model", "messages", "max_tokens")
    }),
    lambda: ollama.chat(**native),
):
    try:
        ask()
    except Exception as error:
        print("status", error.status_code)
"""


@pytest.mark.parametrize("sdk", OLLAMA_SDKS)
def test_a_refusal_is_a_rejection_and_leaves_the_model_unmeasured(sdk, ollama, db, turns, cli):
    with serving(ollama, db, identify=True) as proxy:
        for stream in (False, True):
            with pytest.raises(sdks.REFUSALS, match="does not support tools"):
                ask_weather(sdk, f"{proxy.url}/r/refused/e/{stream}", stream=stream)
    found = [(turn["outcome"], turn["cause"], turn["blame"], turn["takes_tools"]) for turn in turns()]
    assert found == [("rejection", "tools_unsupported", "stack", False)] * 2
    (group,) = cli("report", "refused", "--format", "json").json["groups"]
    assert (group["outcomes"]["rejection"], group["fidelity"], group["call_validity"]) == (2, None, None)


def test_run_points_an_unchanged_harness_at_the_proxy(ollama, db, turns):
    bodies = [json.dumps(body_for(sdk)) for sdk in (sdks.chat, sdks.messages, sdks.ollama_chat)]
    run = Process("run", "--upstream", ollama, "--db", db, "--", sys.executable, "-c", HARNESS, *bodies)
    assert run.wait() == 0, run.output
    assert run.output.count("status 400") == 3
    assert "not measured" in run.output
    found = [(turn["api"], turn["outcome"]) for turn in turns()]
    assert found == [("chat", "rejection"), ("messages", "rejection"), ("ollama_chat", "rejection")]


@pytest.mark.parametrize("sdk", OLLAMA_SDKS)
def test_a_tool_template_gives_native_calls(sdk, ollama, db, turns):
    with serving(ollama, db, identify=True) as proxy:
        for stream in (False, True):
            assert ask_weather(sdk, proxy.url, WITH_TOOLS, stream=stream, examples=EXAMPLES).calls == [CALL]
    found = [(turn["outcome"], sdks.calls_of(turn), turn["valid"], turn["streamed"]) for turn in turns()]
    assert found == [("native_call", [CALL], True, False), ("native_call", [CALL], True, True)]


def test_each_model_has_its_own_identity(ollama, db, turns):
    with serving(ollama, db, identify=True) as proxy:
        for model in (PLAIN, WITH_TOOLS):
            question = {"model": model, "prompt": "Hello", "options": {"temperature": 0, "num_predict": 4}}
            assert sdks.ollama_generate(proxy.url, question).text
    plain, with_tools = turns()
    for turn in (plain, with_tools):
        identity = (turn["stack"], turn["stack_version"], turn["quantisation"], turn["context_size"])
        assert identity == ("ollama", "0.24.0", "Q8_0", 4096)
    assert (plain["takes_tools"], with_tools["takes_tools"]) == (False, True)
    assert len({plain["template_hash"], with_tools["template_hash"]} - {None}) == 2


def test_an_unknown_model_is_refused(ollama, db, turns):
    with serving(ollama, db, identify=True) as proxy, pytest.raises(openai.NotFoundError):
        ask_weather(sdks.chat, proxy.url, "absent")
    (turn,) = turns()
    assert (turn["outcome"], turn["cause"], turn["stack"]) == ("rejection", "unknown_model", "ollama")
