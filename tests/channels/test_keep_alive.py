"""The real SDKs read a stream that has keep-alive events as they would without them."""

import pytest

from tests.real.weather import CALL, OLLAMA_SDKS, body_for
from tests.support.replies import chunk, sse
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response
from turntap.channels.registry import CHANNELS
from turntap.channels.response_translator import ResponseTranslator
from turntap.wire.apis import detect_api, read_request
from turntap.wire.types import Api

pytestmark = pytest.mark.server


@pytest.mark.parametrize("sdk", OLLAMA_SDKS)
@pytest.mark.parametrize("prose", ["", "One moment."])
def test_an_sdk_gets_the_same_reply(sdk, prose):
    def answer(asked, peer):
        request = read_request(detect_api("POST", asked.path), asked.body)
        translator = ResponseTranslator(request, CHANNELS["text"], Api.CHAT, b"{}", "serial")
        body = translator.begin(200, [])
        for text in (
            prose,
            '\n<tool_call>{"name": "get_weather", ',
            '"arguments": {"city": "Paris"}}</tool_call>',
        ):
            body += translator.feed(sse(chunk(content=text), done=False)) + translator.keep_alive()
        body += translator.feed(sse(chunk("stop"))) + translator.end(whole=True)
        peer.send(response(body, headers=[f"Content-Type: {translator.writer.stream_type}"]))

    with ScriptedUpstream(answer) as server:
        said = sdk(server.url, body_for(sdk, stream=True))
    assert (said.text, said.calls) == (prose, [CALL])
