"""A prompt that does not fit Granite's context is named rightly, and fits after the printed fix."""

import re
import shlex
from contextlib import suppress

import pytest

from tests.real.launch import running
from tests.real.weather import GRANITE, GRANITE_WITH_TOOLS, body_for
from tests.support import sdks
from tests.support.replies import user
from tests.support.servers import serving

pytestmark = pytest.mark.stacks

PAGE = " ".join(f"Pump {number} by the gate was checked." for number in range(30))  # about 270 tokens
OLD_MESSAGES = [user(PAGE), {"role": "assistant", "content": "Noted."}] * 2 + [user("Which pump was first?")]
ONE_LONG_MESSAGE = [user(PAGE * 2)]


def diagnose(cli, upstream, db, run, model, **conversations):
    """Record each conversation, and return the diagnoses of its run, with what the recorder printed."""
    with serving(upstream, db, identify=True) as proxy:
        for name, messages in conversations.items():
            body = body_for(sdks.chat, model) | {"messages": messages, "max_tokens": 32}
            with suppress(*sdks.REFUSALS):
                sdks.chat(f"{proxy.url}/r/{run}-{name}", body)
    found = {name: cli("diagnose", f"{run}-{name}", "--format", "json").json for name in conversations}
    return {name: each["diagnoses"] for name, each in found.items()}, proxy.output


def about_context(diagnoses):
    return [each["reason"] for each in diagnoses if "context" in each["reason"]]


def test_ollama_s_two_ways_to_cut_a_prompt(cli, db, turns):
    asked = {"tokens": ONE_LONG_MESSAGE, "messages": OLD_MESSAGES}
    with running("ollama", "--size", "granite", "--context", "512") as url:
        found, printed = diagnose(cli, url, db, "before", GRANITE_WITH_TOOLS, **asked)
    by_tokens, by_messages = turns()
    assert by_messages["prompt_tokens"] < by_tokens["prompt_tokens"] == 512
    assert by_tokens["context_size"] == 512  # although this request was the one that loaded the model
    assert printed.count("PROMPT CUT") == 1
    firsts = [diagnoses[0] for diagnoses in found.values()]
    assert [(each["reason"], each["blame"]) for each in firsts] == [("context_cut_silently", "stack")] * 2

    [size] = {re.search(r"OLLAMA_CONTEXT_LENGTH=(\d+) ollama serve", each["fix"])[1] for each in firsts}
    with running("ollama", "--size", "granite", "--context", size) as url:  # this sets that variable
        found, printed = diagnose(cli, url, db, "after", GRANITE_WITH_TOOLS, **asked)
    assert [about_context(diagnoses) for diagnoses in found.values()] == [[], []]
    assert "PROMPT CUT" not in printed
    assert [turn["prompt_tokens"] > 512 for turn in turns()[2:]] == [True, True]


def test_a_prompt_past_one_of_llama_cpp_s_slots(cli, db, turns):
    with running("llama.cpp", "--size", "granite", "--context", "1024", "--parallel", "2") as url:
        found, _ = diagnose(cli, url, db, "before", GRANITE, long=ONE_LONG_MESSAGE)
    [overflow] = found["long"]
    assert overflow["reason"] == "context_overflow"

    flags = shlex.split(
        re.search(r"--ctx-size \d+ --parallel 2", overflow["fix"])[0].replace("ctx-size", "context")
    )
    with running("llama.cpp", "--size", "granite", *flags) as url:
        found, _ = diagnose(cli, url, db, "after", GRANITE, long=ONE_LONG_MESSAGE)
    assert about_context(found["long"]) == []
    after = turns()[-1]
    assert 512 < after["prompt_tokens"] < after["context_size"] == int(flags[1]) // 2
