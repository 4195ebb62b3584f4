"""On real stacks, a broken prompt cache is named, and is gone after the fix that turntap prints."""

import pytest

from tests.real.weather import GRANITE, GRANITE_WITH_TOOLS
from tests.support import sdks
from tests.support.servers import serving

pytestmark = pytest.mark.stacks

RULES = " ".join(f"Shelf {number} holds {number + 3} boxes." for number in range(32))


@pytest.fixture
def converse(cli, tmp_path):
    """Holds a conversation of three turns. Returns the diagnoses of a broken cache, and the turns."""

    def run(upstream, model, *, clock_first):
        db, history = tmp_path / f"{clock_first}.db", []
        with serving(upstream, db, identify=True) as proxy:
            for minute in range(3):
                clock = f"It is 09:3{minute}."
                # Held at its last value, the system prompt is still cached, which saves this test a prefill.
                system = f"{clock if clock_first else 'It is 09:32.'} {RULES}"
                question = f"Say shelf {minute}." if clock_first else f"Say shelf {minute}. {clock}"
                history.append({"role": "user", "content": question})
                body = {"model": model, "messages": [{"role": "system", "content": system}, *history]}
                answer = sdks.chat(proxy.url, body | {"temperature": 0, "max_tokens": 3})
                history.append({"role": "assistant", "content": answer.text})
        found = cli("diagnose", "--db", db, "--format", "json").json["diagnoses"]
        turns = cli("turns", "--db", db, "--format", "jsonl").lines
        return [each for each in found if each["cause"] == "cache_broken"], turns

    return run


def assert_clock_is_named(found):
    assert [(each["reason"], each["where"], each["turns"]) for each in found] == [
        ("prompt_prefix_changes", "messages[0].content", 2)
    ]
    assert "It is 09:31." in found[0]["evidence"]
    assert "at the end of the last message" in found[0]["fix"]


def test_llama_cpp_reuses_the_prompt_once_the_clock_is_at_its_end(granite_llama_cpp, converse):
    found, turns = converse(granite_llama_cpp, GRANITE, clock_first=True)
    assert_clock_is_named(found)
    assert "which took about" in found[0]["notes"][0]
    assert all(turn["cached_tokens"] < 20 and turn["prefill_seconds"] > 0 for turn in turns[1:])

    found, turns = converse(granite_llama_cpp, GRANITE, clock_first=False)
    assert found == []
    assert all(turn["cached_tokens"] > 0.8 * turn["prompt_tokens"] for turn in turns[1:])


def test_ollama_gives_no_count_and_the_clock_is_named_all_the_same(granite_ollama, converse):
    found, turns = converse(granite_ollama, GRANITE_WITH_TOOLS, clock_first=True)
    assert_clock_is_named(found)
    assert {turn["cached_tokens"] for turn in turns} == {None}

    found, _ = converse(granite_ollama, GRANITE_WITH_TOOLS, clock_first=False)
    assert found == []
