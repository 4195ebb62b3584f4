"""Recovers the text that a server's parser swallowed, by asking again for the tokens themselves."""

import orjson

from turntap.channels.options import RewriteOptions
from turntap.channels.registry import NativeChannel
from turntap.channels.rewriting import rewrite_request
from turntap.replay.recorded_request import RecordedRequest
from turntap.replay.target import TargetServer
from turntap.stacks.registry import STACKS
from turntap.wire import json_values
from turntap.wire.apis import APIS, PATHS
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError, as_object, as_objects, as_text
from turntap.wire.types import Api, Json


async def recover_text(target: TargetServer, source: RecordedRequest, model: str, exchange: Exchange) -> str:
    """Send one request, recorded as `exchange`, and return all that the model wrote.

    Return "" if the server does not give its tokens out. A ChannelError means that nothing was sent.
    """
    stack = STACKS.get((await target.stack(model)).name)
    fields, spec = stack.token_ids if stack else None, APIS[source.request.api]
    # Ollama's own route stays, for its options. SGLang refuses token ids in a stream.
    api = spec.api if spec.ollama_native and not spec.bare_prompt and not fields else Api.CHAT
    options = RewriteOptions(model, stream=False, to_chat=api is Api.CHAT)
    body = rewrite_request(source.request, NativeChannel(), options).body or source.body
    ask_for_tokens = {"return_token_ids": True} if fields else {"logprobs": True}
    exchange.channel, exchange.sent_path = NativeChannel.name, PATHS[api]
    exchange.sent_body = orjson.dumps(orjson.loads(body) | ask_for_tokens)
    await target.send(exchange, model)
    choice = _read_first_choice(exchange)
    if not fields:
        logprobs = choice.get("logprobs")
        tokens = as_objects(as_object(logprobs).get("content", logprobs))
        return "".join(as_text(token.get("token")) for token in tokens)
    if not choice.get(fields.ids):
        return ""
    detokenize = {"model": model, "tokens": choice[fields.ids], "skip_special_tokens": False}
    ask = target.metadata_client()
    return as_text((await ask("/detokenize", detokenize)).get(fields.text))


def _read_first_choice(exchange: Exchange) -> Json:
    try:
        body = decompress(exchange.response_body, exchange.response_headers)
        reply = as_object(json_values.make_writable(json_values.parse_json(body)))
    except UnreadableError:
        return {}
    return next(iter(as_objects(reply.get("choices"))), reply)  # Ollama's own API has no choices
