"""Asks a server for a recorded turn's prompt, compares it with the request that the stack got, and stores it."""

import time
from dataclasses import replace
from typing import NamedTuple

from turntap.channels.errors import ChannelError
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.prompt.rendered import RenderedPrompt
from turntap.classify.prompt.review import PromptReview, review_prompt
from turntap.classify.prompt.token_cut import TokenCut
from turntap.classify.prompt_answer import PromptAnswer, Serving, make_answer
from turntap.classify.turn.prompt_size import requested_context
from turntap.errors import UnfinishedError
from turntap.index.indexer import IndexedStore
from turntap.replay.recorded_request import load_recorded_request
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.prompt import CannotRenderError, count_tokens, render_prompt
from turntap.stacks.registry import identify
from turntap.stacks.upstream import Upstream
from turntap.store.prompt_answers import encode_answer
from turntap.store.recorder import Recorder, new_id
from turntap.store.store import Store
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Request

_EARLIER_RESPONSES = ("previous_response_id",)


def load_sent_request(store: Store, turn_id: str) -> Request:
    """Return a turn's request as the stack got it, with the history that a `previous_response_id` stands for."""
    sent = parse_exchange(store.deciding_exchange(turn_id)).upstream_request
    if not sent.previous_response_id:
        return sent
    try:
        whole = load_recorded_request(store, turn_id).request
    except ChannelError as error:
        raise UnfinishedError(f"This turn's prompt cannot be rendered. {error}") from None
    first = 1 if sent.body.get("instructions") else 0
    for message in whole.messages[first : first + len(whole.messages) - len(sent.messages)]:
        message.path = _EARLIER_RESPONSES
    return whole


def comparable_count(turn: ClassifiedTurn, rendered: RenderedPrompt, upstream: str, model: str) -> int | None:
    """Return the turn's count of prompt tokens if the server that rendered the prompt made it, as it is set now."""
    sizes = {turn.stack.context_size, rendered.context_size} - {None}
    return turn.prompt_tokens if (upstream, model) == (turn.upstream, turn.model) and len(sizes) < 2 else None


class AskedPrompt(NamedTuple):
    """A turn's prompt, to be shown and as it is stored."""

    review: PromptReview
    answer: PromptAnswer


async def ask_for_prompt(
    store: IndexedStore, turn: ClassifiedTurn, upstream: Upstream, model: str, deadline: float
) -> AskedPrompt:
    """Ask for a turn's prompt, store the answer, and bring the turn's verdict up to date."""
    if store.deciding_exchange(turn.id).notes.get("redacted"):  # its placeholders would fit any context
        raise CannotRenderError(
            "This turn is from a redacted export, so its request is not the one that the server got. "
            "Ask for its prompt in the original recording."
        )
    request = load_sent_request(store, turn.id)
    rendered = await render_prompt(upstream, request, model, deadline)
    review = review_prompt(request, rendered, comparable_count(turn, rendered, upstream.name, model))
    stack = await identify(MetadataClient(upstream, upstream.api_key_headers()), model)
    if requested_context(request):  # it outranks the server's own setting, now as it did then
        stack = replace(stack, context_size=turn.stack.context_size)
    then, now = Serving(turn.upstream, turn.model, turn.stack), Serving(upstream.name, model, stack)
    answer = make_answer(review, then=then, now=now, counted=turn.prompt_tokens, asked=time.time())
    _store_answer(store, turn, answer, upstream)
    return AskedPrompt(review, answer)


async def count_parts(review: PromptReview, upstream: Upstream, model: str) -> PromptReview:
    """Add the tokens of each of the prompt's parts, where the server counts them."""
    return replace(review, counts=await count_tokens(upstream, review.rendered.stack, model, review.texts))


def load_stored_prompt(store: Store, turn: ClassifiedTurn) -> AskedPrompt | None:
    answer = store.prompt_answer(store.deciding_exchange(turn.id).id)
    if answer is None:
        return None
    counted = comparable_count(turn, answer.rendered, answer.upstream, answer.model)
    review = review_prompt(load_sent_request(store, turn.id), answer.rendered, counted)
    # Redaction may have changed either text since they were compared.
    review = replace(review, lost=list(answer.lost), cut=TokenCut(answer.was_cut, answer.cut_evidence))
    return AskedPrompt(review, answer)


def _store_answer(
    store: IndexedStore, turn: ClassifiedTurn, answer: PromptAnswer, upstream: Upstream
) -> None:
    """Warn if that fails: the prompt can still be shown."""
    attempt = store.deciding_exchange(turn.id)
    earlier = store.prompt_answer(attempt.id)
    if earlier and replace(earlier, asked=answer.asked) == answer:
        return
    try:
        with Recorder(store.path, store.warn) as recorder:
            recorder.hide_credentials(upstream.api_key_headers(), "/")
            recorder.hide_credentials(upstream.login_headers(), upstream.request_target("/"))
            if not recorder.write_exchange(encode_answer(answer, attempt, new_id())):
                raise UnfinishedError("Free some disk space.")
    except UnfinishedError as error:
        store.warn(f"The prompt was not stored. {error}")
    store.catch_up()
