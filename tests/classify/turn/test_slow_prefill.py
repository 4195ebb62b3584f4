"""A timeout before a long prompt's first token is `slow_prefill`, and other waits are not."""

import pytest

from tests.support.labelled import diagnoses
from tests.support.recordings import record
from tests.support.replies import asking, chunk, exchange, named_sse, sse, user
from turntap.wire.exchange import Ending

LONG = " ".join(f"Shelf {number} holds nails, screws and glue." for number in range(400))
STREAM = [("Content-Type", "text/event-stream")]
ROLE = sse(chunk(role="assistant") | {"id": "chatcmpl-1"}, done=False)
STARTED = 1_700_000_000


def left(after, request=None, reply=b"", *, started=STARTED, headers=(), **fields):
    return exchange(
        request or asking(user(LONG), stream=True),
        reply,
        request_headers=list(headers),
        started=started,
        ended=started + after,
        **{"status": 200 if reply else None, "response_headers": STREAM, "ending": Ending.CLIENT_LEFT}
        | fields,
    )


def gateway(status, message, after=60):
    return left(after, None, {"error": message}, status=status, response_headers=[], ending=Ending.COMPLETE)


SLOW = {
    "no reply": [left(120)],
    "only keep-alives": [left(120, None, b": ping\n\n")],
    "a gateway's greeting": [left(120, None, ROLE)],
    "a stated timeout": [left(2, headers=[("x-stainless-read-timeout", "2")])],
    "again and again": [left(5, started=STARTED + 6 * attempt) for attempt in range(3)],
    "Messages": [
        left(300, None, named_sse({"type": "message_start", "message": {"id": "m"}}), path="/v1/messages")
    ],
    "Responses": [left(300, {"model": "m", "input": LONG, "stream": True}, path="/v1/responses")],
    "Ollama, which streams unless told not to": [left(300, asking(user(LONG)), path="/api/chat")],
    "504": [gateway(504, "Gateway Time-out")],
    "524": [gateway(524, "A timeout occurred")],
}
OTHER = {
    "a quick Ctrl-C": [left(4)],
    "two quick Ctrl-Cs": [left(4), left(3, started=STARTED + 9)],
    "a short prompt": [left(120, asking(stream=True))],
    "not streamed": [left(120, asking(user(LONG)))],
    "slow decoding": [
        left(120, None, sse(chunk(content="So"), done=False), first_byte=STARTED + 2, last_byte=STARTED + 2)
    ],
    "slow thinking": [
        left(600, None, sse(chunk(reasoning="So"), done=False), headers=[("x-stainless-timeout", "600")])
    ],
    "a parser holds the tokens back": [
        left(120, None, ROLE, response_headers=[*STREAM, ("Server", "llama.cpp")])
    ],
    "a model that is loading": [gateway(503, "Loading model")],
    "a runner that does not start": [gateway(500, "timed out waiting for llama runner to start")],
    "a queue": [gateway(503, "Request waiting timeout reached.")],
    "a 504 at once": [gateway(504, "Gateway Time-out", after=0.01)],
}


@pytest.mark.parametrize("attempts", SLOW.values(), ids=SLOW)
def test_silence_on_a_long_prompt_is_a_slow_prefill(db, attempts):
    record(db, *attempts)
    [found] = diagnoses(db)
    assert (found["reason"], found["turns"], found["guess"]) == ("slow_prefill", 1, True)
    assert "timeout" in found["fix"]
    assert "fewer tools" in found["fix"]


@pytest.mark.parametrize("attempts", OTHER.values(), ids=OTHER)
def test_another_wait_keeps_its_own_cause(db, attempts):
    record(db, *attempts)
    [found] = diagnoses(db)
    assert found["reason"] == found["cause"]


@pytest.mark.parametrize(
    ("user_agent", "setting"),
    [
        ("claude-cli/2.1.358 (external, sdk-cli)", "CLAUDE_STREAM_IDLE_TIMEOUT_MS"),
        ("codex_exec/0.177.3", "stream_idle_timeout_ms"),
        ("opencode/1.19.5 ai-sdk/provider-utils/4.0.23", "chunkTimeout"),
        ("QwenCode/0.24.4 (linux; x64)", "streamIdleTimeoutMs"),
        ("AsyncOpenAI/Python 2.20.0", "OpenAI(timeout="),
        ("curl/8", "the harness's timeout"),
    ],
)
def test_the_fix_names_the_harness_s_own_timeout(db, user_agent, setting):
    record(db, left(300, headers=[("User-Agent", user_agent)]))
    assert setting in diagnoses(db)[0]["fix"]
