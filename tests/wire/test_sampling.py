"""Reading a request's sampling settings, in each API."""

import pytest

from tests.support.replies import asking, encoded
from turntap.wire.apis import read_request
from turntap.wire.sampling import read_sampling
from turntap.wire.types import Api


def sampling(api=Api.CHAT, **fields):
    return read_sampling(read_request(api, encoded(asking(**fields))))


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        (Api.CHAT, {"temperature": 0, "max_completion_tokens": 9, "repeat_penalty": 1.1, "stop": ["b", "a"]}),
        (Api.COMPLETIONS, {"temperature": 0, "n_predict": 9, "repetition_penalty": 1.1, "stop": ["a", "b"]}),
        (
            Api.RESPONSES,
            {"temperature": 0, "max_output_tokens": 9, "repeat_penalty": 1.1, "stop": ["a", "b"]},
        ),
        (
            Api.MESSAGES,
            {"temperature": 0, "max_tokens": 9, "repeat_penalty": 1.1, "stop_sequences": ["a", "b"]},
        ),
        (
            Api.OLLAMA_CHAT,
            {"options": {"temperature": 0, "num_predict": 9, "repeat_penalty": 1.1, "stop": ["a", "b"]}},
        ),
    ],
)
def test_a_setting_has_one_name_in_every_api(api, fields):
    assert sampling(api, **fields) == {
        "temperature": 0,
        "max_tokens": 9,
        "repetition_penalty": 1.1,
        "stop": ["a", "b"],
    }


def test_a_setting_where_the_api_does_not_read_it_is_not_set():
    assert sampling(Api.OLLAMA_CHAT, temperature=0.5) == {}
    assert sampling(options={"temperature": 0.5, "num_ctx": 9}, seed=None, stop=[]) == {}


@pytest.mark.parametrize(
    ("fields", "thinking"),
    [
        ({"think": False}, "off"),
        ({"reasoning_effort": "none"}, "off"),
        ({"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "low"}, "off"),
        ({"thinking": {"type": "disabled"}}, "off"),
        ({"think": True}, "on"),
        ({"think": "high"}, "high"),
        ({"reasoning": {"effort": "high"}}, "high"),
        ({"thinking": {"type": "enabled", "budget_tokens": 1024}}, 1024),
        ({"thinking": 3, "reasoning": [], "chat_template_kwargs": "x"}, None),
    ],
)
def test_thinking_is_read_however_it_is_asked_for(fields, thinking):
    assert sampling(**fields).get("thinking") == thinking
