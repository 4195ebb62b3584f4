"""Getting back the text that a server's parser swallowed, by asking again for the tokens themselves."""

from typing import Any

import orjson

from turntap.channels.options import RewriteOptions
from turntap.channels.registry import NativeChannel
from turntap.channels.rewriting import rewrite_request
from turntap.replay.recorded_request import RecordedRequest
from turntap.replay.target import TargetServer
from turntap.wire.apis import PATHS
from turntap.wire.encoding import decompress
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import (
    UnreadableError,
    as_object,
    as_objects,
    as_text,
    make_writable,
    parse_json,
)
from turntap.wire.types import Api, Json

# stack: (where a choice has its token ids, where /detokenize has their text)
_BY_TOKEN_IDS = {"vllm": ("token_ids", "prompt"), "sglang": ("response_token_ids", "text")}  # 0.35, 1.0


async def recover_text(target: TargetServer, source: RecordedRequest, model: str, exchange: Exchange) -> str:
    """Sends one request, recorded as `exchange`. Empty where the server does not give its tokens out.

    Raises ChannelError before sending.
    """
    fields = _BY_TOKEN_IDS.get((await target.stack(model)).name)
    # Ollama's own route stays, for its options. SGLang refuses token ids in a stream.
    stays = source.request.api is Api.OLLAMA_CHAT and not fields
    sent = rewrite_request(
        source.request, NativeChannel(), RewriteOptions(model, stream=False, to_chat=not stays)
    )
    wish = {"return_token_ids": True} if fields else {"logprobs": True}
    exchange.channel, exchange.sent_path = NativeChannel.name, PATHS[Api.OLLAMA_CHAT if stays else Api.CHAT]
    exchange.sent_body = orjson.dumps(orjson.loads(sent.body or source.body) | wish)
    await target.send(exchange, model)
    choice = _choice_in(exchange)
    if not fields:
        logprobs: Any = choice.get("logprobs")
        tokens = as_objects(as_object(logprobs).get("content", logprobs))
        return "".join(as_text(token.get("token")) for token in tokens)
    if not (ids := choice.get(fields[0])):
        return ""
    answer = await target.ask("/detokenize", {"model": model, "tokens": ids, "skip_special_tokens": False})
    return as_text(answer.get(fields[1]))


def _choice_in(exchange: Exchange) -> Json:
    """Ollama's own API has no choices: the reply is the one."""
    try:
        reply = as_object(
            make_writable(parse_json(decompress(exchange.response_body, exchange.response_headers)))
        )
    except UnreadableError:
        return {}
    return next(iter(as_objects(reply.get("choices"))), reply)
