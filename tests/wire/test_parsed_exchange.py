"""Which bytes, and which API, each part of a parsed exchange is read from."""

import gzip

from turntap.wire.exchange import Exchange
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Api, Reply

CHAT_REQUEST = b'{"model": "sent", "messages": [{"role": "user", "content": "Hi"}]}'
CHAT_REPLY = b'{"id": "theirs", "choices": [{"message": {"content": "Hello"}}]}'


def test_a_forwarded_request_is_parsed_once():
    exchange = Exchange(path="/v1/chat/completions", request_body=CHAT_REQUEST)
    parsed = parse_exchange(exchange)
    assert parsed.is_turn
    assert parsed.upstream_request is parsed.request
    assert (exchange.upstream_path, exchange.upstream_body) == (exchange.path, CHAT_REQUEST)
    assert parsed.reply == Reply()


def test_a_rewritten_request_and_its_reply_are_read_in_the_api_that_the_stack_got():
    exchange = Exchange(
        path="/v1/responses",
        request_headers=[("Content-Encoding", "gzip")],
        request_body=gzip.compress(b'{"model": "asked", "input": "Hi"}'),
        sent_path="/v1/chat/completions",
        sent_body=CHAT_REQUEST,
        status=200,
        response_body=CHAT_REPLY,
        notes={"response_id": "ours"},
    )
    parsed = parse_exchange(exchange)
    assert (parsed.request.api, parsed.request.model) == (Api.RESPONSES, "asked")
    assert (parsed.upstream_request.api, parsed.upstream_request.model) == (Api.CHAT, "sent")
    assert (parsed.reply.text, parsed.reply.id) == ("Hello", "ours")
    assert (exchange.upstream_path, exchange.upstream_body) == ("/v1/chat/completions", CHAT_REQUEST)


def test_another_route_or_a_request_to_load_a_model_is_no_turn():
    assert not parse_exchange(Exchange(path="/v1/embeddings", request_body=CHAT_REQUEST)).is_turn
    assert not parse_exchange(Exchange(path="/api/chat", request_body=b'{"model": "m"}')).is_turn
