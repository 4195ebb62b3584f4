"""`record()` takes all that `turntap serve` does."""

import inspect
import json
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import turntap
from tests.support.replies import TAGGED_CALL, answering, asking, encoded, tool_call, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import ask, free_port, request, response
from turntap.cli.commands.serve import serve

pytestmark = pytest.mark.server


def parameters(function):
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def test_every_flag_of_serve_is_an_argument_with_its_default():
    flags, arguments = parameters(serve), parameters(turntap.record)
    assert set(flags) - {"context"} == set(arguments)
    differing = {name for name in arguments if arguments[name] != flags[name]}
    assert differing == {"port", "quiet", "db", "allow_host"}


def test_the_arguments_take_effect(capfd):
    port, key = free_port(), ["Authorization: Bearer sesame"]
    called = {"role": "assistant", "tool_calls": [tool_call()]}
    second = asking(user("Hi"), called, {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"})
    with ScriptedUpstream(lambda _, peer: peer.send(response(encoded(answering(TAGGED_CALL))))) as upstream:
        Path("mine.toml").write_text(f'[upstreams.box]\nurl = "{upstream.url}"')
        with turntap.record(
            "box",
            config="mine.toml",
            channel="text",
            max_turns=1,
            max_body=1,
            port=port,
            token="sesame",
            allow_host="harness.test",
            quiet=False,
            identify=False,
        ) as recording:
            assert urlsplit(recording.url).port == port
            reply = ask(port, request(encoded(asking()), headers=key, host="harness.test"))
            assert ask(port, request(encoded(asking()))).status == 401
            assert ask(port, request(encoded(second), headers=key)).header("x-turntap-error") == "turn_cap"
            assert ask(port, request(encoded(asking(user("x" * 2**20))), headers=key)).status == 413
    (sent,) = upstream.requests
    assert "tools" not in json.loads(sent.body)
    assert (
        json.loads(reply.body)["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "get_weather"
    )
    assert "text_call" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"channel": "txt"}, "Give one of: native"),
        ({"channel": "text", "repair": True}, "Leave one out"),
        ({"accept_quoted_calls": True}, "repair=True"),
        ({"max_turns": 0}, "of 1 or more"),
        ({"max_repeats": "3"}, "whole number"),
        ({"timeout": "5"}, "number of seconds"),
        ({"run": 5}, "Give a string"),
        ({"allow_host": 5}, "list of strings"),
        ({"port": 70000}, "0 to 65535"),
        ({"template": "t.jinja"}, "raw channel"),
        ({"config": "none.toml"}, "Cannot read"),
        ({"host": "0.0.0.0"}, "lets other machines in"),
    ],
)
def test_a_mistake_is_refused_before_anything_starts(arguments, message, db):
    with (
        pytest.raises(turntap.TurntapError, match=message),
        turntap.record(f"http://127.0.0.1:{free_port()}", **arguments),
    ):
        pytest.fail("The block ran.")
    assert not db.exists()
