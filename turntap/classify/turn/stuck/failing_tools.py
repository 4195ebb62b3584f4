"""Detects `tool_keeps_failing`: a reply tries a tool that has just failed several times, with nothing changed."""

import re
from collections.abc import Iterator, Sequence

from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.turn.answer import Answer
from turntap.classify.turn.rounds import History, ReplyRound
from turntap.classify.turn.stuck.calls import has_edit_block, has_writing_command, is_polling, only_looks
from turntap.classify.turn.stuck.results import (
    ToolFailure,
    is_about_format,
    is_not_found,
    read_failure,
    read_refused_edit,
    without_ids,
)
from turntap.classify.verdict import Finding
from turntap.text import one_line
from turntap.wire.types import Message, ToolCall, format_path

MIN_FAILURES = 3
_MAX_ROUNDS = 12
_MAX_CALLS = 100  # of one round. The history is not read beyond a larger one.
_MAX_TOOLS = 4  # of one reply
_EDIT_BLOCK = "The edit block"

_FAILED_TEST = re.compile(
    r"assert|(?-i:\bFAIL(?:ED|URES?)?\b)|\bfailures:|\b\d++ (?:tests? )?fail"
    r"|\btests?\b.{0,40}fail|\bfail.{0,40}\btest",
    re.I,
)
_ABOUT_AN_EDIT = re.compile(
    r"\b(?:(?:apply_)?patch|edit|to replace|replacement|old_?str(?:ing)?|sed)\b", re.I
)
_PARTICULARS = re.compile(r"""'[^'\n]*+'|"[^"\n:]*+"(?![:,}])|`[^`\n]*+`|\S*[/.\d]\S++|\d""")
_NOT_THE_CALL_S_FAULT = re.compile(
    r"connection (?:refused|reset|error)|ECONN|could not resolve|name resolution|unreachable|rate limit"
    r"|service unavailable|bad gateway|internal server error|api key|unauthori[sz]ed|no space left",
    re.I,
)

_Failures = list[tuple[ReplyRound, ToolFailure]]  # latest first


def detect_tool_keeps_failing(answer: Answer) -> Finding | None:
    history = answer.history
    if len(history.latest(MIN_FAILURES)) < MIN_FAILURES:
        return None
    if not answer.calls and has_edit_block(answer.reply.text):
        return _report(answer, _EDIT_BLOCK, _find_refused_edits(history))
    for call in {call.name: call for call in answer.calls[:_MAX_TOOLS]}.values():
        failures = _find_failures(history, call)
        if len(failures) == MIN_FAILURES and only_looks(call) and all(is_not_found(f) for _, f in failures):
            continue  # to look in a few likely places is ordinary work
        if finding := _report(answer, one_line(call.name), failures):
            return finding
    return None


def has_recovered(history: History) -> bool:
    """Return whether the latest round succeeds with a tool that had kept failing until then."""
    rounds = history.latest(MIN_FAILURES + 1)
    if len(rounds) <= MIN_FAILURES or not rounds[0].results:
        return False
    latest = rounds[0]
    if not latest.reply.calls and has_edit_block(latest.reply.text):
        return not any(map(read_refused_edit, latest.results))
    return any(
        len(_find_failures(history, call, skip=1)) >= MIN_FAILURES and not read_failure(result)
        for call, result in list(_pair_results(history, latest))[:_MAX_TOOLS]
    )


def _report(answer: Answer, tool: str, failures: _Failures) -> Finding | None:
    if len(failures) < MIN_FAILURES:
        return None
    round_, (error, _) = failures[0]
    evidence = f"{tool} failed on its last {len(failures)} tries, and is tried again."
    if error:
        evidence += f' The last error: "{one_line(error)}"'
    where = None if answer.via_channel else format_path(answer.sent.message_path(round_.position))
    blame = Blame.UNKNOWN if _NOT_THE_CALL_S_FAULT.search(error) else Blame.MODEL
    return Finding.new(FindingCode.TOOL_KEEPS_FAILING, evidence, blame, where=where)


def _find_failures(history: History, tried: ToolCall, skip: int = 0) -> _Failures:
    """Return the rounds in which a tool has failed since anything last succeeded, a mere look aside."""
    failures: _Failures = []
    tried_looks = only_looks(tried)
    for round_ in history.latest(skip + _MAX_ROUNDS)[skip : skip + _MAX_ROUNDS]:
        pairs = list(_pair_results(history, round_))
        if not 0 < len(pairs) <= _MAX_CALLS:  # with none it is an answer, so what follows is a new task
            break
        latest = None
        for call, result in pairs:
            is_same_tool, looks = call.name == tried.name, only_looks(call)
            if looks and not (tried_looks and is_same_tool):
                continue
            failure = read_failure(result)
            if failure is None or is_about_format(result):  # the latter: the tool never ran
                return failures
            if is_same_tool:
                if not _is_misuse(call, failure) or (failures and _differ(failure, failures[0][1])):
                    return failures
                latest = failure
        if latest:
            failures.append((round_, latest))
    return failures


def _pair_results(history: History, round_: ReplyRound) -> Iterator[tuple[ToolCall, Message]]:
    """Yield each call with its result: by id, or else in order. Text calls may share one message."""
    results: Sequence[Message] = [each for each in round_.results if each.role == "tool"] or round_.results
    by_id = {result.call_id: result for result in results if result.call_id}
    for number, call in enumerate(history.calls(round_) if results else ()):
        yield call, by_id.get(call.id) or results[min(number, len(results) - 1)]


def _is_misuse(call: ToolCall, failure: ToolFailure) -> bool:
    """Return whether a failure is the tool's, and not the ordinary news of a test, a search or a wait."""
    if is_polling([call], [Message("tool", failure.error.partition("\n")[0])]):
        return False
    if failure.is_exit_code and not failure.error:  # as from grep with no match
        return False
    if _ABOUT_AN_EDIT.search(failure.error.partition("\n")[0]):
        return True
    # A command that writes a file and then fails may have made a different edit each time.
    return not (_FAILED_TEST.search(failure.error) or has_writing_command(call))


def _differ(failure: ToolFailure, other: ToolFailure) -> bool:
    """Return whether a command failed in two different ways, which is progress."""
    return (failure.is_exit_code or other.is_exit_code) and _error_kind(failure) != _error_kind(other)


def _error_kind(failure: ToolFailure) -> str:
    """Return the first line of an error, less the names and numbers in it."""
    line = without_ids(failure.error.partition("\n")[0][:300])
    return "command not found" if "command not found" in line else _PARTICULARS.sub("#", line)


def _find_refused_edits(history: History) -> _Failures:
    """Return the latest edit blocks, as far back as each was refused.

    aider puts rounds of its own, such as the files and an "Ok.", between an edit block and its error.
    """
    failures: _Failures = []
    refusal = None
    for round_ in history.latest(_MAX_ROUNDS)[:_MAX_ROUNDS]:
        refusal = next(filter(None, map(read_refused_edit, round_.results)), refusal)
        if has_edit_block(round_.reply.text):
            if refusal is None:
                break
            failures.append((round_, refusal))
            refusal = None
    return failures
