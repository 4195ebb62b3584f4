"""Splits a prompt into what fills the context: the system prompt, each tool, the history and the results."""

from collections import defaultdict
from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from turntap.classify.prompt.history_layout import Piece
from turntap.classify.prompt.layout import PromptLayout
from turntap.classify.prompt.words import PromptWords, Span
from turntap.classify.token_estimate import (
    estimate_messages,
    estimate_prompt,
    estimate_text,
    estimate_tool_list,
    estimate_tools,
)
from turntap.wire.types import Message, Request, format_path


class Section(StrEnum):
    """What a stretch of a prompt counts towards."""

    SYSTEM = "system"
    TOOL = "tool"
    HISTORY = "history"  # what the user and the model wrote, with calls and reasoning
    RESULTS = "results"
    TEMPLATE = "template"  # all the rest: its own words, and the markup around each part


class Stretch(NamedTuple):
    """Characters of a prompt that come from one place in the request."""

    start: int
    end: int
    section: Section
    where: str
    label: str  # a role, or a tool's name


class Share(NamedTuple):
    """The tokens of one section, or of one tool."""

    section: Section
    tool: str | None
    tokens: int


_SECTIONS = {"system": Section.SYSTEM, "tool": Section.RESULTS}


def find_stretches(layout: PromptLayout) -> list[Stretch]:
    """Return the stretches in the prompt's order. None overlaps another."""
    request = layout.request
    found = [
        Stretch(*each.characters, Section.TOOL, each.tool.place, each.tool.name)
        for each in layout.tools
        if each.head
    ]
    for piece in layout.pieces:
        role, where = request.messages[piece.message].role, format_path(request.message_path(piece.message))
        section = _SECTIONS.get(role, Section.HISTORY)
        found += (
            Stretch(*_characters(layout.prompt, piece, span), section, where, role) for span in piece.spans
        )
    stretches: list[Stretch] = []
    for each in sorted(found):
        start = max(each.start, stretches[-1].end if stretches else 0)
        if start < each.end:
            stretches.append(each._replace(start=start))
    return stretches


def _characters(prompt: PromptWords, piece: Piece, span: Span) -> Span:
    """Return the span's characters, with the punctuation around them if the prompt has the piece letter for letter."""
    inner, text = prompt.characters(span), piece.text.strip()
    slack = len(text) - (inner.end - inner.start)
    start = (
        prompt.text.find(text, max(0, inner.start - slack), inner.end + slack)
        if len(piece.spans) == 1
        else -1
    )
    return inner if start < 0 else Span(start, start + len(text))


def measure_shares(
    text: str, stretches: list[Stretch], total: int | None, counts: Mapping[str, int] | None
) -> list[Share]:
    """Sum the stretches' `counts` by section and tool. Without counts, estimate, and scale to a known `total`."""
    sums: dict[tuple[Section, str | None], float] = {}
    for each in stretches:
        key, own = (
            (each.section, each.label if each.section is Section.TOOL else None),
            text[each.start : each.end],
        )
        sums[key] = sums.get(key, 0) + (counts[own] if counts is not None else estimate_text(own))
    scale = 1.0
    if counts is None or total is None:
        edges = [0, *(edge for each in stretches for edge in (each.start, each.end)), len(text)]
        markup = "".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        estimated = sum(sums.values()) + estimate_prompt(markup)
        scale, total = (total / estimated if total and estimated else 1.0), total or round(estimated)
    shares = _in_order(
        [Share(section, tool, int(tokens * scale)) for (section, tool), tokens in sums.items()]
    )
    return [*shares, Share(Section.TEMPLATE, None, max(0, total - sum(share.tokens for share in shares)))]


def estimate_shares(request: Request) -> list[Share]:
    """Estimate the shares from a request alone, as a usual template would render all of it."""
    messages = defaultdict[Section, list[Message]](list)
    for message in request.messages:
        messages[_SECTIONS.get(message.role, Section.HISTORY)].append(message)
    tools = [tool for tool in request.tools if not tool.deferred]
    shares = [Share(section, None, estimate_messages(group)) for section, group in messages.items()]
    shares += (Share(Section.TOOL, tool.name, estimate_tools([tool])) for tool in tools)
    if tools:  # the words in which a template introduces them
        shares.append(Share(Section.TEMPLATE, None, estimate_tool_list(tools) - estimate_tools(tools)))
    return _in_order(shares)


def _in_order(shares: list[Share]) -> list[Share]:
    order = list(Section)
    return sorted(shares, key=lambda share: (order.index(share.section), -share.tokens))
