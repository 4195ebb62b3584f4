"""Decides which calls in a reply's text may be handed to a harness that will run them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import partial

from turntap.classify.turn.corrections import find_called_tool
from turntap.wire.dialects.cursor import TEXT_END
from turntap.wire.dialects.guesses import is_guessed
from turntap.wire.dialects.phrases import Introduction
from turntap.wire.dialects.quoting import Quote, find_quotes, has_words
from turntap.wire.dialects.reader import TextCalls, read_text_calls
from turntap.wire.dialects.scanner import CallSpan
from turntap.wire.dialects.schema_types import ValueSchema
from turntap.wire.types import Json, Tool, ToolCall

_IMAGINED_RESULT = re.compile(
    r"\s*+(?:\**Observation\b|✿RESULT✿|<\|?(?:tool|function)_(?:response|result|output))"
)
_MORE_ARGUMENTS = re.compile(r'\s*+,\s*+"\w++"\s*+:')  # a bracket closed the call too early
_PLAIN_INPUT = frozenset({"positional_arguments", "keyword_arguments"})
_MAX_NAMES = 50


class WhyText(StrEnum):
    """Why what reads as a call stays text."""

    QUOTED = "quoted"  # it is placed as a quote, and `accept_quoted` would hand it over
    EXAMPLE = "example"  # the reply says that it is an example, or is not to be run
    BROKEN = "broken"  # it is cut off or unreadable, or reading it took a guess
    DRAFT = "draft"  # the model only thought about it
    UNKNOWN_TOOL = "unknown_tool"


@dataclass(frozen=True, slots=True)
class HandoverDecision:
    """The calls to run, or why there are none. With neither, the text holds no call."""

    found: TextCalls = field(repr=False)
    spans: Sequence[CallSpan] = ()  # those of `found` that are handed over
    why_text: WhyText | None = None

    @property
    def calls(self) -> list[ToolCall]:
        """The calls, under the names that the model wrote. None keeps a `raw`, which may be no valid JSON."""
        return [replace(call, raw="") for span in self.spans for call in span.calls]

    @property
    def in_reasoning(self) -> bool:
        return bool(self.spans) and self.found.in_thinking


def decide_handover(
    text: str,
    schemas: Mapping[str, Json],
    reasoning: str = "",
    *,
    ended: bool = False,
    stop: Sequence[str] = (),
    accept_quoted: bool = False,
    offered: Sequence[Tool] | None = None,
) -> HandoverDecision:
    """Decide for a whole reply that has no structured call. The history plays no part.

    `ended` and `stop` are as for `read_text_calls`. With `offered`, a call must name one of those tools, apart
    from what `correct_name` corrects.
    """
    read = partial(read_text_calls, text, reasoning=reasoning, ended=ended, stop=stop)
    found = read(schemas)
    if offered is not None:
        unknown = dict.fromkeys(call.name for call in found.calls if call.name not in schemas)
        names = list(unknown)[:_MAX_NAMES]
        if meant := {name: tool.parameters for name in names if (tool := find_called_tool(name, offered))}:
            schemas = {**schemas, **meant}
            found = read(schemas)  # values that are written as text take their type from the schema
    if found.too_big or not found.spans:
        return HandoverDecision(found, why_text=WhyText.BROKEN if found.broken else None)

    gaps, quotes = found.prose_between_spans(), find_quotes(found)
    first = _find_action(gaps, ended) if found.in_thinking else 0
    made = [index for index in range(first, len(quotes)) if not quotes[index]]
    if found.in_thinking and not made:
        return HandoverDecision(found, why_text=WhyText.DRAFT)
    meant_indexes = made or [index for index, quote in enumerate(quotes) if quote is not Quote.EXAMPLE]

    spans, why_text = [], WhyText.EXAMPLE
    for index in meant_indexes:  # a later call may depend on an earlier one, so none is skipped
        span = found.spans[index]
        if _is_broken(span, found.text, schemas, ended):
            why_text = WhyText.BROKEN
            break
        if offered is not None and not all(call.name in schemas for call in span.calls):
            why_text = WhyText.UNKNOWN_TOOL
            break
        spans.append(span)
        if _IMAGINED_RESULT.match(gaps[index + 1]):
            break
    if spans and (made or accept_quoted):
        return HandoverDecision(found, spans)
    return HandoverDecision(found, why_text=WhyText.QUOTED if spans else why_text)


def _find_action(gaps: Sequence[str], ended: bool) -> int:
    """Return the index of the first of the spans that end the reasoning as the model's action, or one past all."""
    first = none = len(gaps) - 1
    while first and not has_words(gaps[first]):
        first -= 1
    return first if ended and not Introduction(gaps[first]).hedges else none


def _is_broken(span: CallSpan, text: str, schemas: Mapping[str, Json], ended: bool) -> bool:
    if span.is_broken or not span.calls or _MORE_ARGUMENTS.match(text, span.end):
        return True
    last = span.calls[-1]
    if TEXT_END.match(text, span.end):
        schema = schemas.get(last.name, {})
        required = ValueSchema(schema, [schema]).required_keys()
        if "missing_closer" in last.repairs and not set(required) <= set(last.arguments or ()):
            return True  # it breaks off between arguments, whatever the finish reason says
        lacks_arguments = required and not last.arguments
        is_open = span.end == len(text) and not _PLAIN_INPUT.isdisjoint(last.repairs)
        if not ended and (lacks_arguments or is_open):
            return True  # more may have been coming, as in `Action Input: rm /tmp/bu`
    return any(is_guessed(call, schemas.get(call.name, {})) for call in span.calls)
