"""Compares the growth of the server's prompt count with the growth of the history.

Where the count falls short, the server has cut the prompt or left out the results. What is missing is carried from
turn to turn, since the count grows again after a cut.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from xxhash import xxh32_intdigest

from turntap.classify.catalogue import FindingCode
from turntap.classify.episode.comparison import TurnComparison
from turntap.classify.reasons.context import ContextReason
from turntap.classify.token_estimate import estimate_text, messages_floor
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.turn.context_cut import (
    FLOOR_TRUST,
    NEARLY_FULL,
    asks_for_cut,
    cut_finding,
    is_usage_credible,
    is_window,
    least_credible_count,
    may_omit_cached_tokens,
    usable_context,
)
from turntap.classify.verdict import Finding
from turntap.wire.types import Message, format_path

_MAX_TRIMMED = 200  # characters. With more taken out of the history, the counts say nothing.
_MIN_MISSING, _MIN_MISSING_WHEN_FULL = 100, 40
_MIN_MISSING_WITH_ROOM = 50
_MOST_CHARACTERS_A_TOKEN = 5
_MIN_CALL = 8  # tokens. A count that grows by less does not even hold the call.
_SHORT_GROWTH = 0.7  # of the least growth that was due
_MARKER_SLACK = 40  # tokens that a wordy template may spend around a call and its result


class _Loss(IntEnum):
    NONE = 0
    CUT_SEEN_ALONE = 1  # the attempt has a finding of its own
    CUT = 2
    RESULTS = 3


class GrowthSummary(NamedTuple):
    """An attempt's count, and the size of what it sent. All sizes but the characters are in tokens."""

    tokens: int = 0  # 0: there is no count to trust
    context: int = 0  # 0: not known
    least: int = 0  # the lowest count that may show a cut
    setting: int = 0  # a hash of all else that changes the count
    characters: int = 0
    earlier_characters: int = 0  # before the model's last reply
    latest: int = 0  # the estimate for that reply and what follows it
    new_floor: int = 0  # for what follows it
    results_floor: int = 0  # for the results among that
    results_path: str = ""
    has_new_question: int = 0
    thinking: int = 0  # the most that a template may drop once the user speaks again
    latest_thinking: int = 0  # and at any time
    is_partial: int = 0  # the count may leave out the cached tokens
    is_too_low: int = 0  # for the messages, and so perhaps made up
    has_images: int = 0
    asks_for_cut: int = 0
    loss: int = _Loss.NONE.value
    missing: int = 0  # at least, as `_carry` finds it


def _summarise(attempt: ClassifiedExchange) -> GrowthSummary:
    sent, reply, size, stack = attempt.sent, attempt.reply, attempt.size, attempt.verdict.stack
    count = reply.prompt_tokens or 0
    if not count or sent.previous_response_id or not is_usage_credible(reply, stack):
        return GrowthSummary()
    new = sent.messages[size.latest_from + 1 :]
    results = [message for message in new if message.role == "tool"]
    results_floor = messages_floor(results) if results else 0
    others = [message for message in new if message.role != "tool"]
    replies = [message for message in sent.messages if message.role == "assistant"]
    reasoning = [len(message.reasoning) for message in replies]
    is_cut = any(finding.code is FindingCode.PROMPT_TRUNCATED for finding in attempt.verdict.findings)
    return GrowthSummary(
        tokens=count,
        context=usable_context(stack, count) or 0,
        least=least_credible_count(stack),
        setting=xxh32_intdigest(
            ascii(
                (sent.model, sent.api.value, size.tools, sent.tool_choice == "none", sent.chosen_tool)
            ).encode()
        ),
        characters=size.characters + sum(reasoning),
        earlier_characters=size.earlier_characters + sum(reasoning[:-1]),
        latest=size.latest + _most_thinking(replies[-1:], with_prose=False),
        new_floor=results_floor + (messages_floor(others) if others else 0),
        results_floor=results_floor,
        results_path=_locate_longest_result(attempt) if results_floor >= _MIN_MISSING_WITH_ROOM else "",
        has_new_question=int(bool(others) or not results),
        thinking=_most_thinking(replies),
        latest_thinking=_most_thinking(replies[-1:]),
        is_partial=int(not is_cut and may_omit_cached_tokens(sent, reply, size)),
        is_too_low=int(2 * count < size.earlier + size.latest),
        has_images=int(any(message.images for message in sent.messages)),
        asks_for_cut=int(asks_for_cut(sent)),
        loss=(_Loss.CUT_SEEN_ALONE if is_cut else _Loss.NONE).value,
    )


def _most_thinking(replies: Sequence[Message], *, with_prose: bool = True) -> int:
    """Return the most tokens that these replies spend on thinking, which may be in their text."""
    texts = [message.reasoning for message in replies]
    if with_prose:  # gpt-oss's template takes the text beside a call for thinking
        texts += [each.text for each in replies if each.calls or "<" in each.text or "[/" in each.text]
    return estimate_text("".join(texts)) * 3 // 2


def _locate_longest_result(attempt: ClassifiedExchange) -> str:
    messages = attempt.sent.messages
    results = (at for at in range(attempt.size.latest_from, len(messages)) if messages[at].role == "tool")
    return format_path(attempt.sent.message_path(max(results, key=lambda at: len(messages[at].text))))


def _carry(previous: GrowthSummary, current: GrowthSummary) -> GrowthSummary:
    """Return the summary with what its prompt is known to lack, given the turn before it."""
    trimmed = max(previous.characters - current.earlier_characters, 0)
    if not (previous.tokens and current.tokens) or previous.setting != current.setting:
        return current
    if trimmed > _MAX_TRIMMED or previous.has_images:
        return current
    if (previous.is_partial or previous.is_too_low) and not previous.loss:
        return current
    droppable = previous.thinking if current.has_new_question else previous.latest_thinking
    due = int(current.new_floor * FLOOR_TRUST) - droppable - trimmed  # the least that the count should grow
    missing = previous.missing + due - (current.tokens - previous.tokens)
    loss = current.loss or _find_loss(previous, current, due, missing)
    return current._replace(loss=int(loss), missing=max(missing, 0)) if loss else current


def _find_loss(previous: GrowthSummary, current: GrowthSummary, due: int, missing: int) -> _Loss:
    if previous.loss == _Loss.NONE:
        return _find_new_loss(previous, current, due)
    if previous.loss == _Loss.RESULTS:
        return _Loss.RESULTS if missing >= _MIN_MISSING_WITH_ROOM else _Loss.NONE
    # What did not fit this context still does not.
    is_still_too_long = current.context == previous.context > 0 and previous.missing + due >= 0
    return _Loss.CUT if is_still_too_long or missing > 0 else _Loss.NONE


def _find_new_loss(previous: GrowthSummary, current: GrowthSummary, due: int) -> _Loss:
    growth, context = current.tokens - previous.tokens, current.context
    highest = max(previous.tokens, current.tokens)
    likely_context = context or 1 << (highest - 1).bit_length()
    is_full = highest >= NEARLY_FULL * likely_context and highest >= current.least
    fits = previous.tokens + 2 * current.latest < NEARLY_FULL * context
    # A gateway may estimate its count from the length, which is too low for a dense result.
    fits_the_length = growth * _MOST_CHARACTERS_A_TOKEN >= current.characters - previous.characters
    if fits and not fits_the_length and _lacks_a_result(current, growth, due):
        return _Loss.RESULTS
    overflows = is_full and 0 < context < previous.tokens + current.latest
    if overflows and growth < 0 < due:  # with short messages, a cut takes only a few tokens off the count
        return _Loss.CUT
    if due - growth < (_MIN_MISSING_WHEN_FULL if is_full and context else _MIN_MISSING):
        return _Loss.NONE
    if not fits and is_window(current.tokens, context) and current.tokens >= current.least:
        return _Loss.CUT
    is_round = not context and current.tokens % 10 == previous.tokens % 10 == 0
    if growth == 0 or is_round:  # a test double gives every request the same count, or counts in tens
        return _Loss.NONE
    all_but_results = current.latest - current.results_floor + _MARKER_SLACK
    if current.results_floor >= _MIN_MISSING and 0 < growth <= min(all_but_results, due // 3):
        lacks_last_message = current.tokens < current.results_floor * FLOOR_TRUST  # which a cut would keep
        if fits or lacks_last_message or not (context or is_full):
            return _Loss.RESULTS
    if 0 < context < previous.tokens + due:
        return _Loss.CUT
    barely_grew = growth <= due // 3 or (is_full and context > 0)
    is_cut = barely_grew and not (fits or current.is_partial) and previous.tokens >= current.least
    return _Loss.CUT if is_cut else _Loss.NONE


def _lacks_a_result(current: GrowthSummary, growth: int, due: int) -> bool:
    """Return whether a prompt that fits its context lacks a short result, or one of several."""
    if current.has_new_question or growth < _MIN_CALL or (current.is_partial and growth > _MARKER_SLACK):
        return False
    return due - growth >= _MIN_MISSING_WITH_ROOM and growth <= _SHORT_GROWTH * due


def _detect(previous: GrowthSummary, current: GrowthSummary) -> Iterator[Finding]:
    if current.loss not in (_Loss.CUT, _Loss.RESULTS):
        return
    counts = (
        f"The server counted {previous.tokens:,} prompt tokens in the turn before and {current.tokens:,} now"
    )
    if previous.loss:
        fault = "was cut" if current.loss == _Loss.CUT else "lacked results"
        evidence = f"{counts}. That prompt {fault}, and this request repeats it and adds more."
    elif due := int(current.new_floor * FLOOR_TRUST):
        added = "results" if current.new_floor == current.results_floor else "messages"
        evidence = f"{counts}, although the request gained {added} of at least {due:,} tokens."
    else:
        evidence = f"{counts}, although the request did not shrink."
    if current.context:
        evidence += f" Its context is {current.context:,}."
    if current.loss == _Loss.CUT:
        yield cut_finding(evidence, was_asked=bool(current.asks_for_cut))
    else:
        reason, where = ContextReason.TOOL_RESULT_NOT_RENDERED, current.results_path or None
        yield Finding.new(FindingCode.PROMPT_PART_LOST, evidence, guess=True, reason=reason, where=where)


PROMPT_GROWTH = TurnComparison(summary_type=GrowthSummary, summarise=_summarise, carry=_carry, detect=_detect)
