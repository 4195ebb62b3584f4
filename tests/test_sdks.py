"""The real SDKs, through a real proxy, to an upstream that serves what real stacks sent."""

import pytest

from tests.support import sdks
from tests.support.captures import captured
from tests.support.corpus import BY_NAME
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import response

pytestmark = pytest.mark.server


def whole_and_streamed(*names):
    return [each for name in names for each in (name, name + ("-" if "-" in name else "_") + "stream")]


CALLS = whole_and_streamed(
    *(
        f"{stack}/{api}-native"
        for stack in ("ollama", "llama.cpp")
        for api in ("chat", "responses", "messages")
    ),
    *(
        f"{launch}_{case}"
        for launch in ("vllm/hermes", "sglang/qwen")
        for case in ("parallel", "responses_tools", "messages_tools")
    ),
    "ollama/api-chat-native",
)
TEXTS = [
    *whole_and_streamed("vllm/default_completions"),
    "ollama/api-generate-stream",
    "ollama/chat-no-tools",
]
REFUSED = [
    *whole_and_streamed("ollama/chat-rejected", "ollama/responses-rejected", "ollama/messages-rejected"),
    "ollama/api-chat-rejected",
]
BUSY = response(b'{"error":{"message":"Busy"}}', "503 Service Unavailable", ["Retry-After-Ms: 1"])


@pytest.fixture(scope="module")
def tap(tmp_path_factory):
    db = tmp_path_factory.mktemp("sdks") / "turntap.db"
    with ScriptedUpstream() as upstream, serving(upstream.url, db) as proxy:
        yield upstream, proxy, db


@pytest.fixture
def send(tap, tmp_path):
    """Sends a captured request by its SDK, in a run of this test's own. The upstream gives `replies` in turn."""
    upstream, proxy, _ = tap

    def sent(name, *replies, direct=False, **options):
        waiting = list(replies or [captured(name)])
        upstream.handler = lambda _, peer: peer.send(waiting.pop(0))
        request = BY_NAME[name]["request"]
        url = upstream.url if direct else f"{proxy.url}/r/{tmp_path.name}"
        return sdks.BY_PATH[request["path"]](url, request["body"], **options)

    return sent


@pytest.fixture
def only_turn(tap, tmp_path, turns):
    def read():
        (turn,) = turns(tmp_path.name, "--db", tap[2])
        return turn

    return read


@pytest.mark.parametrize("name", CALLS)
def test_the_sdk_and_turntap_read_the_same_calls(name, send, only_turn):
    got, turn = send(name), only_turn()
    assert got.calls == sdks.calls_of(turn) == sdks.calls_of(BY_NAME[name]["expect"])
    assert (turn["outcome"], turn["valid"], turn["attempts"]) == ("native_call", True, 1)
    assert turn["streamed"] == name.endswith("stream")


@pytest.mark.parametrize("name", TEXTS)
def test_text_reaches_the_sdk_as_it_does_without_the_proxy(name, send, only_turn):
    got = send(name)
    assert got.text
    assert got == send(name, direct=True)
    assert only_turn()["outcome"] == "no_call"


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_reaches_the_sdk_with_its_status_and_words(name, send, only_turn):
    with pytest.raises(sdks.REFUSALS, match="does not support tools") as refused:
        send(name)
    turn = only_turn()
    assert refused.value.status_code == 400
    assert (turn["outcome"], turn["cause"], turn["blame"]) == ("rejection", "tools_unsupported", "stack")


RETRIED = whole_and_streamed("ollama/chat-native", "ollama/responses-native", "ollama/messages-native")


@pytest.mark.parametrize("name", RETRIED)
def test_the_sdk_s_own_retries_are_one_turn(name, send, only_turn):
    got, turn = send(name, BUSY, BUSY, captured(name), max_retries=2), only_turn()
    assert got.calls == sdks.calls_of(turn)
    assert (turn["outcome"], turn["attempts"]) == ("native_call", 3)
    assert turn["attempt_outcomes"] == ["server_error", "server_error", "native_call"]


@pytest.mark.parametrize("name", RETRIED)
def test_retries_that_all_fail_are_one_exhausted_turn(name, send, only_turn):
    with pytest.raises(sdks.REFUSALS, match="Busy"):
        send(name, BUSY, BUSY, BUSY, max_retries=2)
    turn = only_turn()
    assert (turn["outcome"], turn["attempts"]) == ("retry_exhaustion", 3)
