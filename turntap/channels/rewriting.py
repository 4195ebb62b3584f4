"""From the request that a client sent to the one that a channel sends."""

from collections.abc import Sequence

import orjson

from turntap.channels.envelope import envelope_schema
from turntap.channels.history import as_plain_turns, with_instructions
from turntap.channels.names import Channel, ChannelError
from turntap.channels.offer import Offer, offer_in
from turntap.channels.options import Options, Rewrite
from turntap.channels.raw import as_prompt, template_hash
from turntap.wire.apis import PATHS
from turntap.wire.neutral import Api, Json, Request, Tool
from turntap.wire.tools import read_tools
from turntap.wire.values import as_object, as_objects
from turntap.wire.writers.conversation import chat_tool
from turntap.wire.writers.translation import Translation, answer_schema, schema_format, to_chat

BARE_PROMPTS = (Api.COMPLETIONS, Api.OLLAMA_GENERATE)
_TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls", "functions", "function_call")
_OTHER_GRAMMARS = (
    *("grammar", "json_schema", "regex", "ebnf", "structured_outputs"),
    *("guided_json", "guided_regex", "guided_choice", "guided_grammar"),
)


def rewrite(request: Request, channel: Channel, options: Options) -> Rewrite:
    """Raises ChannelError where it cannot be done."""
    if request.unread:
        if channel is Channel.NATIVE and options.model is None and options.stream is None:
            return Rewrite()
        raise ChannelError(f"{request.unread} It cannot be rewritten.")
    try:
        return _rewrite(request, channel, options)
    except (RecursionError, orjson.JSONEncodeError):
        raise ChannelError("The request is nested too deeply to be rewritten. Flatten its schemas.") from None


def _rewrite(request: Request, channel: Channel, options: Options) -> Rewrite:
    moves_tools = _is_concerned(request, channel, options)
    api = _api_for(request, channel if moves_tools else Channel.NATIVE, options)
    if api is request.api:
        chat = Translation(dict(request.body), [])
    elif request.previous_response_id:
        raise ChannelError(
            "previous_response_id names no response that turntap remembers. Send the whole conversation instead."
        )
    else:
        chat = to_chat(request)
    if options.model is not None:
        chat.body["model"] = options.model
    if options.stream not in (None, request.stream):
        _set_stream(chat.body, api, bool(options.stream))

    body, notes = chat.body, {}
    if moves_tools:
        tools = read_tools(body.get("tools") or body.get("functions")) or options.tools
        offer = offer_in(request, tools, channel)
        if channel is Channel.RAW:
            api, body = as_prompt(request, chat, offer, options)
            notes["template"] = options.template and template_hash(options.template)
        elif channel is Channel.HINT:
            _add_hint(body, tools, offer, options)
        else:
            _move_to_prompt(chat, api, offer, options)
        if channel is not Channel.RAW or offer.rules(options.wording):
            notes["wording"] = options.wording.hash
    if api is request.api and body == request.body:
        return Rewrite()
    path = None if api is request.api else PATHS[api]
    return Rewrite(path, orjson.dumps(body), tuple(dict.fromkeys(chat.lost)), notes)


def _is_concerned(request: Request, channel: Channel, options: Options) -> bool:
    if channel is Channel.NATIVE or request.api in BARE_PROMPTS or not request.messages:
        return False
    if channel is Channel.RAW or request.tools or options.tools:
        return True
    return any(message.calls or message.role == "tool" for message in request.messages)


def _api_for(request: Request, channel: Channel, options: Options) -> Api:
    if request.api is Api.COMPLETIONS:
        return request.api
    # Ollama's own route stays where it can: /v1 has no way to say `options.num_ctx`.
    stays = channel is Channel.NATIVE or (request.api is Api.OLLAMA_CHAT and channel is not Channel.RAW)
    return request.api if stays and not options.to_chat else Api.CHAT


def _set_stream(body: Json, api: Api, stream: bool) -> None:
    body["stream"] = stream
    if not stream:
        body.pop("stream_options", None)  # vLLM refuses it without a stream
    elif api in (Api.CHAT, Api.COMPLETIONS):
        body["stream_options"] = as_object(body.get("stream_options")) | {"include_usage": True}


def _add_hint(body: Json, tools: Sequence[Tool], offer: Offer, options: Options) -> None:
    if not tools:
        return
    if tools is options.tools:
        body["tools"] = list(map(chat_tool, tools))
    body["messages"] = with_instructions(
        as_objects(body.get("messages")), offer.instructions(options.wording)
    )


def _move_to_prompt(chat: Translation, api: Api, offer: Offer, options: Options) -> None:
    body, wording = chat.body, options.wording
    for key in _TOOL_FIELDS:
        body.pop(key, None)
    turns = as_plain_turns(as_objects(body.get("messages")), wording, offer)
    body["messages"] = with_instructions(turns, offer.instructions(wording))
    if not offer.enveloped:
        return
    chat.lost.extend(key for key in _OTHER_GRAMMARS if body.pop(key, None))
    schema = envelope_schema(offer, answer_schema(body), chat.lost)
    if api is Api.OLLAMA_CHAT:
        body["format"] = schema
    else:
        body["response_format"] = schema_format(schema, "reply")
