"""Asks a server for a recorded turn's prompt, and compares it with the request that the stack got."""

from dataclasses import replace

from turntap.channels.errors import ChannelError
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.prompt.rendered import RenderedPrompt
from turntap.classify.prompt.review import PromptReview, review_prompt
from turntap.errors import UnfinishedError
from turntap.replay.recorded_request import load_recorded_request
from turntap.stacks.prompt import count_tokens, render_prompt
from turntap.stacks.upstream import Upstream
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


async def review_turn(
    turn: ClassifiedTurn, request: Request, upstream: Upstream, model: str, deadline: float
) -> PromptReview:
    """Ask for the prompt, and for the tokens of each of its parts where the server counts them."""
    rendered = await render_prompt(upstream, request, model, deadline)
    review = review_prompt(request, rendered, comparable_count(turn, rendered, upstream.name, model))
    return replace(review, counts=await count_tokens(upstream, rendered.stack, model, review.texts))
