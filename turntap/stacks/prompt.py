"""Asks a server how it renders a request. Nothing is generated, but a server may load the model for it."""

import asyncio
from collections.abc import Sequence
from typing import Any

from turntap.classify.prompt.rendered import RenderedPrompt
from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.stacks.definition import Stack
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.prompt_request import write_prompt_request
from turntap.stacks.registry import STACKS, identify
from turntap.stacks.rendering import Rendering, Route
from turntap.stacks.upstream import Upstream
from turntap.stacks.versions import is_before
from turntap.wire.apis import APIS
from turntap.wire.body_paths import value_at
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Request

_NO_STREAM: Json = {"stream": False, "stream_options": None}
_COUNTS_AT_ONCE = 4


class CannotRenderError(UnfinishedError):
    """The server gave no prompt. The message says why, and what to do."""


async def render_prompt(
    upstream: Upstream, request: Request, model: str | None = None, deadline: float = 120.0
) -> RenderedPrompt:
    """Return the prompt that the server makes of a request, for `model` or else the request's own."""
    if request.read_error or not request.messages:
        raise CannotRenderError(
            f"{request.read_error or 'The request has no messages.'} So it has no prompt."
        )
    model = model or request.model
    credentials = upstream.api_key_headers()
    look_up, client = MetadataClient(upstream, credentials), MetadataClient(upstream, credentials, deadline)
    info = await identify(look_up, model)
    stack, rendering = _choose_stack(upstream, info, look_up)
    inexact = None
    if APIS[request.api].plain_completion and stack.raw_prompt_api is request.api:
        route, answer = None, _plain_prompt(request)
    else:
        api, body, inexact = write_prompt_request(request, stack, info.version)
        route = rendering.routes[api]
        answer = await _post(client, route, _merge(body, _NO_STREAM), model)
    tokens = None
    if type(answer) is list and answer and rendering.detokenize:
        tokens = len(answer)
        answer = await _post(client, rendering.detokenize, {rendering.detokenize.takes: answer}, model)
    if type(answer) is not str or not answer:
        raise CannotRenderError(_explain_failure(upstream, stack, client))
    if tokens is None and rendering.tokenize and not any(message.images for message in request.messages):
        tokens = await _count(
            client, rendering.tokenize, answer, model, {rendering.special_tokens_field: True}
        )
    loaded = await rendering.loaded_context(look_up, model) if rendering.loaded_context else None
    return RenderedPrompt(
        text=answer,
        stack=stack.name,
        route=route.path if route else "",
        tokens=tokens,
        context_size=loaded or info.context_size or (await identify(look_up, model)).context_size,
        inexact=inexact,
        cuts_to_fit=rendering.loaded_context is not None,
    )


async def count_tokens(
    upstream: Upstream, stack: str, model: str, texts: Sequence[str]
) -> dict[str, int] | None:
    """Return each text's count by the server's tokenizer, or None if it does not give them all."""
    rendering = STACKS[stack].rendering if stack in STACKS else None
    route = rendering.tokenize if rendering else None
    if route is None:
        return None
    client, waiting = MetadataClient(upstream, upstream.api_key_headers()), set(texts)
    counts: dict[str, int] = {}

    async def count_some() -> bool:
        while waiting:
            count = await _count(client, route, text := waiting.pop(), model, {})
            if count is None:
                waiting.clear()
                return False
            counts[text] = count
        return True

    return counts if all(await asyncio.gather(*(count_some() for _ in range(_COUNTS_AT_ONCE)))) else None


def _choose_stack(upstream: Upstream, info: StackInfo, look_up: MetadataClient) -> tuple[Stack, Rendering]:
    """Return the server's stack. Any other server might take the question for a request to generate."""
    stack = STACKS.get(info.name)
    if not (stack and stack.rendering):
        if look_up.unresponsive:
            raise CannotRenderError(
                f"{upstream.url} does not answer. Start it, or name another server with --to."
            )
        if look_up.refused_key:
            raise CannotRenderError(f"{upstream.url} wants an API key. Name its variable with --api-key-env.")
        *others, last = (each.title for each in STACKS.values() if each.rendering)
        raise CannotRenderError(
            f"{upstream.url} cannot show a prompt: only {', '.join(others)} and {last} can, and it does not "
            "answer as one of them. If it is a gateway, name the server behind it with --to."
        )
    since = stack.rendering.since
    if since and is_before(info.version, since):
        raise CannotRenderError(
            f"{stack.title} {info.version} cannot show a prompt. Update it to {since} or later."
        )
    return stack, stack.rendering


def _plain_prompt(request: Request) -> Any:
    prompt = request.body.get("prompt")
    is_batch = type(prompt) is list and prompt and type(prompt[0]) is not int
    return value_at(prompt, (0,)) if is_batch else prompt


def _merge(body: Json, fields: Json) -> Json:
    merged = dict(body)
    for key, value in fields.items():
        merged[key] = as_object(body.get(key)) | value if type(value) is dict else value
    return {key: value for key, value in merged.items() if value is not None}


async def _post(
    client: MetadataClient, route: Route, body: Json, model: str, fields: Json | None = None
) -> Any:
    settings = route.fields | {"model": model or None} | (fields or {})
    return value_at(await client(route.path, _merge(body, settings)), route.answer)


async def _count(client: MetadataClient, route: Route, text: str, model: str, fields: Json) -> int | None:
    tokens = await _post(client, route, {route.takes: text}, model, fields)
    return len(tokens) if type(tokens) is list else None


def _explain_failure(upstream: Upstream, stack: Stack, client: MetadataClient) -> str:
    server = f"{stack.title} at {upstream.url}"
    if client.refused_key:
        return f"{server} wants an API key. Name its variable with --api-key-env."
    if client.refusal:
        status, message = client.refusal
        is_about_model = status == 404 and "model" in message.lower()
        is_missing = status in (404, 405, 501)
        advice = (
            "Name one that it serves with --model." if is_about_model else "Update it." if is_missing else ""
        )
        return f"{server} did not render the request. It answered {status}: {message.rstrip('.')}. {advice}".strip()
    if client.unresponsive:
        return f"{server} did not answer in time. If it is loading the model, try again or raise --timeout."
    return f"{server} gave no prompt. Update it, or name another server with --to."
