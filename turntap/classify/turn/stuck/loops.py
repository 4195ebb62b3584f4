"""Detects `loop`: a reply that begins a cycle's third pass, or that says one thing over and over."""

import re

from turntap.classify.catalogue import FindingCode
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.rounds import History, ReplyRound
from turntap.classify.turn.stuck.calls import are_same_calls, has_edit_block
from turntap.classify.turn.stuck.cycles import MAX_POLLS, Cycle, find_cycles, is_same_prose, name_steps
from turntap.classify.turn.stuck.results import read_failure, read_refused_edit
from turntap.classify.verdict import ANSWERED, Finding
from turntap.text import one_line
from turntap.wire.types import format_path

_QUOTE = 100  # characters
_MIN_SENTENCE, _MAX_SENTENCE = 20, 600  # characters of prose that one reply repeats
_MIN_SENTENCE_REPEATS = 10
_WORDS = re.compile(r"[^\W\d]++ [^\W\d]++,? [^\W\d]")
_ASKS_FOR_REPEATS = re.compile(r"\b(?:times|repeat|copies|lines)\b", re.I)


def detect_loop(answer: Answer) -> Finding | None:
    if answer.outcome not in ANSWERED:
        return None
    history = answer.history
    for cycle in find_cycles(history):
        first = cycle.rounds[0]
        if _does_again(answer, first):
            where = format_path(answer.sent.message_path(first.position))
            evidence = _describe(history, cycle)
            # A channel's messages are not numbered as the harness's are.
            return Finding.new(
                FindingCode.LOOP, evidence, guess=cycle.is_wait, where=None if answer.via_channel else where
            )
    return None if answer.calls else _detect_repeated_sentence(answer)


def _does_again(answer: Answer, earlier: ReplyRound) -> bool:
    if answer.calls:
        return are_same_calls(answer.calls, answer.history.calls(earlier))
    if has_edit_block(answer.reply.text) and any(map(read_refused_edit, earlier.results)):
        return False  # `tool_keeps_failing` says more
    return not earlier.reply.calls and is_same_prose(answer.reply.text, earlier.reply.text)


def _describe(history: History, cycle: Cycle) -> str:
    first = cycle.rounds[0]
    times = {2: "twice", MAX_POLLS: f"at least {MAX_POLLS} times"}.get(cycle.passes, f"{cycle.passes} times")
    if len(cycle.rounds) > 1:
        steps = f"A cycle of {len(cycle.rounds)} replies ({name_steps(history, cycle)})"
        evidence = f"{steps} came {times} just before, with the same results{_caveat(history, cycle)}."
    elif history.calls(first):
        made = f"The same call of {name_steps(history, cycle)} was made {times} just before"
        evidence = f"{made}, with the same result{_caveat(history, cycle)}."
    else:
        evidence = f'The same prose came {times} just before: "{one_line(first.reply.text, _QUOTE)}"'
        nudge = one_line(first.results[-1].text, _QUOTE) if first.results else ""
        return f'{evidence} Each time the harness answered: "{nudge}"' if nudge else evidence
    failure = next(filter(None, map(read_failure, first.results)), None)
    return (
        f'{evidence} It fails: "{one_line(failure.error, _QUOTE)}"' if failure and failure.error else evidence
    )


def _caveat(history: History, cycle: Cycle) -> str:
    latest, earlier = history.latest(0)[0], history.latest(0)[len(cycle.rounds)]
    is_exact = [each.text for each in latest.results] == [each.text for each in earlier.results]
    return "" if is_exact else " apart from ids and times"


def _detect_repeated_sentence(answer: Answer) -> Finding | None:
    """Find prose that ends in many copies of one passage."""
    text = answer.reply.text[-_MAX_SENTENCE * (_MIN_SENTENCE_REPEATS + 1) :].rstrip()
    if len(text) < _MIN_SENTENCE * _MIN_SENTENCE_REPEATS:
        return None
    ending = len(text) - _MIN_SENTENCE
    length = ending - text.rfind(text[ending:], 0, ending)
    passage = text[-length:]
    if not text.endswith(passage * _MIN_SENTENCE_REPEATS) or not _WORDS.search(passage * 2):
        return None
    if any(_ASKS_FOR_REPEATS.search(each.text[-1000:]) for each in answer.sent.messages[-1:]):
        return None
    repeats = f"The reply ends in at least {_MIN_SENTENCE_REPEATS} copies of the same prose"
    return Finding.new(FindingCode.LOOP, f'{repeats}: "{one_line(passage, _QUOTE)}"')
