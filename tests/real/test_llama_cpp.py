import openai
import pytest

from tests.real.launch import running
from tests.real.weather import CALL, EXAMPLES, LLAMA_CPP_SDKS, PLAIN, ask_weather, body_for
from tests.support import sdks
from tests.support.servers import serving
from tests.support.sockets import free_port, wait_for

pytestmark = pytest.mark.stacks


@pytest.mark.parametrize("sdk", LLAMA_CPP_SDKS)
def test_the_model_s_own_template_drops_the_tools(sdk, llama_cpp, db, turns, cli):
    with serving(llama_cpp, db, identify=True) as proxy:
        for stream in (False, True):
            got = ask_weather(sdk, proxy.url, stream=stream)
            assert got.text and not got.calls
    assert [(turn["outcome"], turn["blame"]) for turn in turns()] == [("no_call", "stack")] * 2
    [found] = cli("diagnose", "--format", "json").json["diagnoses"]
    assert (found["cause"], found["turns"], found["guess"]) == ("tools_dropped", 2, False)
    assert all("/apply-template" in turn["finding_evidence"]["tools_dropped"] for turn in turns())
    (group,) = cli("report", "--format", "json").json["groups"]
    assert group["fidelity"] is None


@pytest.mark.parametrize("sdk", LLAMA_CPP_SDKS)
def test_a_tool_template_gives_native_calls(sdk, llama_cpp_with_tools, db, turns):
    with serving(llama_cpp_with_tools, db, identify=True) as proxy:
        for stream in (False, True):
            assert ask_weather(sdk, proxy.url, stream=stream, examples=EXAMPLES).calls == [CALL]
    found = [(turn["outcome"], sdks.calls_of(turn), turn["valid"], turn["counted"]) for turn in turns()]
    assert found == [("native_call", [CALL], True, True)] * 2


def test_it_answers_to_any_name_and_is_identified(llama_cpp, db, turns):
    with serving(llama_cpp, db, identify=True) as proxy:
        question = {"model": "absent", "prompt": "One, two,", "temperature": 0, "max_tokens": 4}
        assert sdks.completions(proxy.url, question).text
    (turn,) = turns()
    assert (turn["outcome"], turn["stack"], turn["context_size"]) == ("no_call", "llama.cpp", 4096)
    assert turn["stack_version"] and turn["template_hash"]


def test_a_client_that_gives_up_has_timed_out_and_the_server_is_freed(llama_cpp, db, turns):
    endless = body_for(sdks.chat) | {"max_tokens": 4000, "extra_body": {"ignore_eos": True}}
    with serving(llama_cpp, db, identify=True) as proxy:
        with pytest.raises(openai.APITimeoutError):
            sdks.chat(proxy.url, endless, timeout=1)
        # The server has one slot, and the endless reply would hold it for far longer than this.
        assert sdks.chat(proxy.url, body_for(sdks.chat, "next"), timeout=20).text
    assert [turn["outcome"] for turn in turns()] == ["timeout", "no_call"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_restart_with_another_template_is_noticed(stream, db, turns):
    port = free_port()
    with serving(f"http://127.0.0.1:{port}", db, identify=True) as proxy:
        for flags in ((), ("--tool-template",)):
            with running("llama.cpp", *flags, port=port):
                ask_weather(sdks.chat, proxy.url, PLAIN, stream=stream)
                wait_for(lambda: turns()[-1]["template_hash"])
    before, after = turns()
    assert (before["takes_tools"], after["takes_tools"]) == (False, True)
    assert before["template_hash"] != after["template_hash"]
    assert ["tools_dropped" in turn["findings"] for turn in (before, after)] == [True, False]
