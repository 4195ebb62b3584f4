"""Splits a rendered prompt into a row for each message and tool, and lists the doubts about it."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.prompt.fill import Stretch
from turntap.classify.prompt.review import PromptReview
from turntap.classify.prompt_answer import PromptAnswer
from turntap.wire.types import format_path


class PromptSpan(NamedTuple):
    text: str
    is_template: bool  # the template wrote it, and not the request


class PromptRow(NamedTuple):
    """A message or a tool, with the template's text around it."""

    where: str
    label: str  # a role, or a tool's name
    spans: Sequence[PromptSpan]
    is_lost: bool = False  # the prompt lacks it, so its one span is what was sent


def outline_prompt(review: PromptReview) -> list[PromptRow]:
    """Return the rows in the prompt's order. Each message that is lost comes before the row of the next message."""
    rows = list(_split(review.rendered.text, review.stretches))
    request, shown = review.request, {row.where for row in rows}
    lost = {part.where.partition(".")[0] for part in review.lost if not part.harmless}
    before: dict[str, list[PromptRow]] = {}
    waiting: list[PromptRow] = []
    for position, message in enumerate(request.messages):
        where = format_path(request.message_path(position))
        if where in shown:
            if waiting and message.role != "system":
                before.setdefault(where, []).extend(waiting)
                waiting = []
        elif where in lost:
            sent = message.text or ", ".join(call.name for call in message.calls)
            waiting.append(
                PromptRow(where, message.role, [PromptSpan(sent, is_template=False)], is_lost=True)
            )
    return [*(each for row in rows for each in (*before.pop(row.where, ()), row)), *waiting]


def _split(prompt: str, stretches: Sequence[Stretch]) -> Iterator[PromptRow]:
    groups = [list(group) for _, group in groupby(stretches, lambda each: each.where)]
    starts, end = [], 0
    # A row begins with the line of its first words, unless the last row ends on that line.
    for group in groups:
        starts.append(prompt.rfind("\n", end, group[0].start) + 1 or end)
        end = group[-1].end
    if not starts or starts[0]:
        opening = prompt[: starts[0] if starts else None].removesuffix("\n")
        yield PromptRow("", "", [PromptSpan(opening, is_template=True)])
    for group, start, end in zip(groups, starts, [*starts[1:], len(prompt)], strict=False):
        spans = []
        for each in group:
            spans.append(PromptSpan(prompt[start : each.start], is_template=True))
            spans.append(PromptSpan(prompt[each.start : each.end], is_template=False))
            start = each.end
        spans.append(PromptSpan(prompt[start:end].removesuffix("\n"), is_template=True))
        yield PromptRow(group[0].where, group[0].label, spans)


def prompt_warnings(turn: ClassifiedTurn, review: PromptReview, answer: PromptAnswer) -> Iterator[str]:
    rendered, recorded_size = review.rendered, turn.stack.context_size
    size = rendered.context_size
    if answer.withheld:
        yield "A redacted export left the prompt's text out, and kept the list of what was lost."
    if answer.mismatch:
        yield f"{answer.mismatch} So this prompt does not change the turn's verdict."
    elif answer.doubt and answer.doubt != rendered.inexact:
        yield f"{answer.doubt} So this prompt can confirm a guess, and changes the verdict in no other way."
    if rendered.inexact:
        yield rendered.inexact
    if size and recorded_size and size != recorded_size:
        yield f"The context had {recorded_size:,} tokens when this turn was recorded, and here it has {size:,}."
    if size and rendered.tokens and rendered.tokens > size and not review.cut.happened:
        yield f"This prompt does not fit the context: it has {rendered.tokens - size:,} tokens too many."
    if review.cut.happened is None:
        yield f"It is not known whether the server cut this prompt after rendering it. {review.cut.evidence}"
    if any(message.images for message in review.request.messages):
        yield "The request has images. Whether they reach the model is not checked."
