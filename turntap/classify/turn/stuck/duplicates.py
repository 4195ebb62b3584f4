"""Detects `duplicate_calls_in_reply`: one reply makes the same call many times."""

import re
from collections import Counter
from itertools import groupby

import orjson

from turntap.classify.catalogue import FindingCode
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.stuck.calls import essential_arguments, is_meant_to_repeat
from turntap.classify.verdict import Finding
from turntap.text import one_line
from turntap.wire.types import Request

_MIN_COPIES = 4
_NUMBER_WORDS = dict(
    enumerate(("four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"), 4)
)


def detect_duplicate_calls(answer: Answer) -> Finding | None:
    calls = answer.calls
    if len(calls) < _MIN_COPIES:
        return None
    keys = [
        (call.name, orjson.dumps(essential_arguments(call), option=orjson.OPT_SORT_KEYS)) for call in calls
    ]
    counts = Counter(keys)
    [(key, copies)] = counts.most_common(1)
    # Tests that are run after each of several edits are neither side by side nor most of the reply.
    in_a_row = max(len(list(run)) for each, run in groupby(keys) if each == key)
    if in_a_row < _MIN_COPIES and len(calls) < _MIN_COPIES * len(counts):
        return None
    if is_meant_to_repeat(calls[keys.index(key)]) or _was_asked_for(answer.sent, copies):
        return None
    among = f", among {len(calls):,} calls" if copies < len(calls) else ""
    evidence = f"The reply makes the same call of {one_line(key[0])} {copies:,} times{among}."
    if not answer.sent.parallel_calls:
        evidence += " The request asked for one call at most, and the server did not hold the model to that."
    return Finding.new(FindingCode.DUPLICATE_CALLS_IN_REPLY, evidence)


def _was_asked_for(request: Request, copies: int) -> bool:
    number = re.compile(rf"\b(?:{copies}|{_NUMBER_WORDS.get(copies, copies)})x?\b", re.I)
    return any(each.role == "user" and number.search(each.text[-1000:]) for each in request.messages[-1:])
