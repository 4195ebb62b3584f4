"""Compares a reply's reasoning with what the next request returns of it, and with the growth of the prompt."""

from collections.abc import Iterator
from typing import NamedTuple

from turntap.classify.catalogue import FindingCode
from turntap.classify.episode.comparison import TurnComparison
from turntap.classify.reasons.history import HistoryReason
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.turn.history.reasoning import (
    find_reasoning_fields,
    has_reasoning,
    needs_reasoning,
    stumbles,
)
from turntap.classify.verdict import NATIVE_CHANNEL, Finding
from turntap.text import counted
from turntap.wire.types import Api, format_path

_MIN_WORDS = 20  # fewer would be lost in a template's own tokens


class ReasoningSummary(NamedTuple):
    """The reasoning that came with a reply's calls, and that of the request's latest round."""

    words: int = 0  # in the reply's
    field: str = ""  # in which the server wrote it
    prompt_tokens: int = 0
    messages: int = 0
    # Of the latest round, where only results follow its calls.
    place: str = ""  # of its reasoning, or of the message that has none
    returned_words: int | None = None  # None: it has no reasoning
    is_needed: bool = False  # this model is known to need it
    stumbled: bool = False


def _summarise(attempt: ClassifiedExchange) -> ReasoningSummary:
    request, reply, calls = attempt.request, attempt.reply, attempt.verdict.calls
    is_needed = needs_reasoning(request.model)
    if attempt.channel != NATIVE_CHANNEL or is_needed is False:
        return ReasoningSummary()
    words = len(reply.reasoning.split()) if calls else 0
    field = "thinking" if request.api is Api.OLLAMA_CHAT else reply.stack_hints.get("reasoning_field", "")
    own = words, field, reply.prompt_tokens or 0, len(request.messages)
    found = attempt.request_history.latest_round
    if found is None or not found.is_mid_task:
        return ReasoningSummary(*own)
    if not has_reasoning(request, found):
        stumbled = stumbles(attempt.verdict.outcome, calls, found)
        return ReasoningSummary(
            *own, format_path(request.message_path(found.start)), None, bool(is_needed), stumbled
        )
    fields = find_reasoning_fields(request, found)
    if len(fields) != 1:
        return ReasoningSummary(*own)
    return ReasoningSummary(*own, fields[0].place, sum(len(each.reasoning.split()) for each in found.replies))


def _detect(before: ReasoningSummary, now: ReasoningSummary) -> Iterator[Finding]:
    if not (before.words and now.place):
        return
    if now.returned_words is None:
        # Many harnesses drop it, and a task of one step ends well all the same.
        goes_on = bool(before.place) and before.returned_words is None
        if now.is_needed or now.stumbled or goes_on:
            evidence = (
                f"The previous reply had {counted(before.words, 'word')} of reasoning with its calls. {now.place} "
                "returns the calls without it, in the middle of a task."
            )
            reason = HistoryReason.REASONING_DROPPED
            yield Finding.new(
                FindingCode.HISTORY_ALTERED, evidence, guess=not now.is_needed, reason=reason, where=now.place
            )
        return
    growth = now.prompt_tokens - before.prompt_tokens
    is_renamed = before.field and not now.place.endswith(f".{before.field}")
    is_comparable = (
        before.prompt_tokens and now.messages > before.messages and now.returned_words >= _MIN_WORDS
    )
    if is_renamed and is_comparable and 0 < growth < now.returned_words:  # a word takes a token at least
        evidence = (
            f"The server wrote the reasoning in `{before.field}`, and it went back at {now.place}. It has "
            f"{now.returned_words:,} words, and the prompt grew by only {counted(growth, 'token')}."
        )
        reason = HistoryReason.REASONING_WRONG_FIELD
        yield Finding.new(FindingCode.HISTORY_ALTERED, evidence, guess=True, reason=reason, where=now.place)


RETURNED_REASONING = TurnComparison(summary_type=ReasoningSummary, summarise=_summarise, detect=_detect)
