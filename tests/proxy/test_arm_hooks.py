"""A live harness is held to an arm's model and streaming mode, and still gets the reply that it asked for."""

import json
from contextlib import ExitStack

import pytest

from tests.support.replies import TAGGED_CALL, chunk, encoded, sse
from tests.support.server_replies import EDITED_APIS, Output, request_body, server_reply
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import ask, request, response
from turntap.channels.caps import EpisodeCaps
from turntap.channels.wording import Wording
from turntap.proxy.arm_hooks import ArmHooks
from turntap.proxy.channel_hooks import RewriteConfig
from turntap.proxy.proxy import ProxySettings, proxy_in_thread
from turntap.stacks.upstream import parse_url
from turntap.wire.apis import APIS, read_reply
from turntap.wire.types import Api

pytestmark = pytest.mark.server


@pytest.fixture
def through(db, recorder):
    """Send a body through an arm's proxy. Return the body that the server got, and the client's answer."""

    def send(body, reply, *, api=Api.CHAT, model=None, stream=None, channel="native", status="200 OK"):
        hooks = ArmHooks(model, stream, pytest.fail)
        with ExitStack() as stack:
            server = stack.enter_context(ScriptedUpstream(lambda _, peer: peer.send(response(reply, status))))
            settings = ProxySettings(
                database=db,
                recorder=stack.enter_context(recorder()),
                upstream=parse_url(server.url),
                run="r",
                identify=False,
                first_hooks=[hooks.change_request],
                rewrite_config=RewriteConfig(channel, Wording(), None, EpisodeCaps()),
                hooks=[hooks.change_reply],
            )
            url = stack.enter_context(proxy_in_thread(settings, pytest.fail))
            answer = ask(int(url.rpartition(":")[2]), request(encoded(body), APIS[api].path))
            return server.requests[0].body, answer

    return send


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("api", EDITED_APIS)
def test_the_server_gets_the_arms_mode_and_the_harness_its_own(through, api, stream):
    served = server_reply(api, Output("Look", [("get_weather", '{"city": "Oslo"}')], "Hm"), stream)
    sent, answer = through(request_body(api, stream=not stream), served, api=api, model="x", stream=stream)
    assert (json.loads(sent)["model"], json.loads(sent)["stream"]) == ("x", stream)
    reply, original = read_reply(api, answer.body), read_reply(api, served)
    assert (reply.complete, reply.text, reply.reasoning, reply.finish) == (
        True,
        "Look",
        "Hm",
        original.finish,
    )
    assert [(call.name, call.arguments) for call in reply.calls] == [("get_weather", {"city": "Oslo"})]
    assert (answer.header("content-type") == "application/json") == stream
    assert reply.id == original.id or not original.id


@pytest.mark.parametrize(("channel", "calls"), [("native", 0), ("text", 1), ("repair", 1)])
def test_only_a_channel_hands_over_a_call_in_text(through, channel, calls):
    served = server_reply(Api.CHAT, Output(TAGGED_CALL))
    sent, answer = through(request_body(Api.CHAT), served, stream=True, channel=channel)
    assert json.loads(sent)["stream"] is True
    assert len(json.loads(answer.body)["choices"][0]["message"].get("tool_calls") or []) == calls


@pytest.mark.parametrize("api", [Api.CHAT, Api.RESPONSES])
def test_arguments_reach_the_harness_as_the_server_wrote_them(through, api):
    written = ['{"city":"Oslo" }', '{"city": "Os']
    served = server_reply(api, Output(calls=[("get_weather", each) for each in written]))
    _, answer = through(request_body(api), served, api=api, stream=True)
    assert [call.raw for call in read_reply(api, answer.body).calls] == written


def test_a_request_that_already_fits_the_arm_passes_byte_for_byte(through):
    body, served = request_body(Api.CHAT), server_reply(Api.CHAT, Output("Hi"), stream=False)
    sent, answer = through(body, served, model="m", stream=False)
    assert (sent, answer.body) == (encoded(body), served)


def test_a_failure_stays_a_failure(through):
    body, error = request_body(Api.CHAT), {"error": {"message": "Out of memory"}}
    _, refused = through(body, encoded(error), stream=True, status="400 Bad Request")
    assert (refused.status, refused.body) == (400, encoded(error))
    _, failed = through(body, sse(chunk(content="Hi"), error), stream=True)
    assert (failed.status, b"Out of memory" in failed.body) == (502, True)
    with pytest.raises(EOFError):
        through(body, sse(chunk(content="Hi"), done=False), stream=True)
