"""Says what a tool's result or a harness's message means, from the words that real harnesses use."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from turntap.wire.types import Message

_HEAD = 400  # characters at each end of a result in which a harness says how the call went
_MAX_COMPARED = 16_000  # characters in the lines that differ. Results with more are different.
_MAX_STATUS = 1000  # characters. A longer result is content, whatever words it has.

# What Cline and Claude Code append to any message: the time, the cost, the open files.
_APPENDED = ("<environment_details>", "<system-reminder>")

_NUMBER = r"\d++(?:\.\d++)?"
_ID_OR_TIME = re.compile(
    r"\b\d{4}[-/]\d\d[-/]\d\d[T _]\d\d[:-]\d\d[\d:.,]*+(?:Z|[+-]\d\d:?\d\d)?"
    r"|\b\d\d?:\d\d:\d\d(?:[.,]\d++)?(?: ?[ap]m)?\b"
    r"|\b1[6-9]\d{8}(?:\d{3}|\.\d++)?\b"  # Unix time
    rf"|\b{_NUMBER} ?(?:[nµum]s|s|secs?|seconds?|milliseconds)\b"
    rf"|(?:elapsed|duration|took|latency|runtime|(?:wall|exec|execution)[ _]time)\w{{0,12}}+\W{{1,4}}{_NUMBER}"
    r"|(?:(?:request|req|trace|span|chunk|call|session|run|correlation|execution)[ _-]?id|\bp(?:g|p)?id)"
    r"\W{1,4}[\w-]++"
    r"|\b(?:attempt|retry|reminder) #?\d++"  # a harness's count of the repeats themselves
    r"|\bid\W{1,4}(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[a-z])[\w-]++"
    r"|\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b|\b0x[\da-f]{6,}+"
    r"|\b(?=[a-f]{0,64}\d)(?=\d{0,64}[a-f])[\da-f]{6,}+\b"
    r"|\b(?:req|call|toolu|msg|run)[_-](?=[a-z]{0,40}\d)[a-z\d]++|/tmp/tmp\w++|\bpytest-\d++",
    re.I,
)
_CLOCK_OR_ID_ALONE = re.compile(r"\W*+(?:(?:time|now|timestamp|uuid)\W*+)?(?:UTC\W*+)?", re.I)

# How a harness introduces a result that it sends as a user's message.
_LEAD_IN = re.compile(
    r"(?:\s*+(?:\[[^\n]{1,300}?\] Result:|Observation:|<tool_(?:response|result)>|Call id: \S++"
    r"|(?:Execution )?Result of [^\n:]{1,80}:|Tool (?:result|output):|The tool \S++ returned:)){0,3}\s*+",
    re.I,
)
_EXIT_CODE = re.compile(
    r"(?:exit(?:ed with)?[ _]?(?:code|status)|return[ _]?code|\bexit(?=[=:]))[\"'>:= ]{1,4}(-?\d{1,3})\b"
)
_ERROR_WORDS = re.compile(
    r"<(?:tool_use_)?error>|\[error\]|❌|(?!no |0 |without )(?:[a-z]{1,20} )?[\w.]{0,60}(?:error|exception)"
    r"(?:(?: -?\d++(?=: ))?:|\s*+\Z| (?:executing|calling|invoking|in|while)\b| - [^\n]*+\Z)"
    r"|(?-i:E(?!RROR)[A-Z]{4,12}):|HTTP\S{0,4} [45]\d\d\b|missing (?:required|argument|parameter)|failed:"
    r"|[a-z_]{1,40} failed (?:with|-) |(?:the )?(?:arguments|parameters|input)\b[^\n.]{0,40} (?:is|are) invalid"
    r"|(?:failed|unable) to |could not |cannot |invalid |unknown (?:tool|function)|unsupported call|fatal:"
    r"|(?:the )?tool\b[^\n]{0,80}?\b(?:failed|not found|invalid)|an error occurred|traceback \(most"
    r"|\w{1,40} (?:verification )?failed[:.]|\d++ validation errors?|no replacement was performed"
    r"|[\w ]{1,30} (?:not found|does not exist)\b|no such file|permission denied",
    re.I,
)
_ERROR_FIELD = re.compile(
    r"""["'](?:error["']: ?(?:["'{][^"'}]|\{["']|true)|(?:success|ok)["']: ?false|is_?error["']: ?true"""
    r"""|status["']: ?["'](?:error|fail))""",
    re.I,
)
_EDIT_REFUSED = re.compile(  # aider
    r"SEARCH/REPLACE \w++ failed|SearchReplaceNoExactMatch|UnifiedDiffNo(?:Match|tUnique)|Bad/missing filename"
    r"|did not conform to the edit format|\^\^\^ Expected `"
)
_NOT_THE_ERROR = re.compile(  # the lines that a harness puts around a command's output
    r"^(?:Chunk ID|Wall time|Original token count|Output|Command|Directory|Signal|\w++ PIDs|Process Group PGID):.*"
    r"|^.{0,24}(?:exit(?:ed with)? (?:code|status)|<returncode>)\W{0,2}-?\d++[^\w\n]*+(?:returncode>)?$"
    r"|^\w++: \((?:none|empty)\)$|^The tool execution failed.*|</?(?:tool_use_error|tool_response|error|output)>",
    re.I | re.M,
)

_IN_PROGRESS = re.compile(
    r"(?<![/.])(?<!while )(?<!error )\b(?:running(?! \d| tests?\b)|pending|queued|waiting|processing|in[ _-]progress"
    r"|starting|building|deploying|(?:container)?creating|terminating|compiling|installing|syncing|rendering"
    r"|provisioning|(?:pod)?initiali[sz]ing|(?:up|down)?loading|still \w{2,20}ing|busy|not yet"
    r"|not (?:ready|done|finished|completed?)|no new \w++|(?:try again|retry) (?:later|in|after)"
    r"|läuft|en cours|en curso|em andamento|in corso|выполняется)\b(?!\.\w|[/(]| =)"  # not a name in a path or code
    r"""|\b(?:done|ready|finished|completed?)["']?: ?false"""
    r"|(?:status|state|phase)\W{1,4}(?:(?!missing|failing|passing)[a-z]{2,20}ing|scheduled|submitted|started)\b"
    r"|(?:进行|运行|处理|排队|等待|実行|処理)中",
    re.I,
)
_NO_SUCH_THING = re.compile(r"not found|no such|does not exist|ENOENT|\bno \w++ (?:with|found)\b", re.I)
_ENDED = r"(?:done|finished|completed?|succeeded|success|failed|cancell?ed|exited)\b"
_FINISHED = re.compile(
    rf"\A\W*+(?:\w++ \w++ (?:is |has )?)?{_ENDED}\W*+\Z|(?:status|state)\W{{1,4}}{_ENDED}", re.I
)
_ABOUT_FORMAT = re.compile(
    r"\b(?:(?:no|did not use an?|didn't use an?) (?:valid )?(?:tool|function|action)|format|pars(?:e|ing)\b)",
    re.I,
)
_NUDGE = re.compile(
    r"\s*+(?:\[\w[\w ]{1,20}\]|<[\w-]++>|(?:system|error|reminder|warning)\b|\Z)"
    r"|.{0,300}?\b(?:(?:no|a|any|one|the|\w++_\w++) tools?\b|(?:tool|function)[ _]call"
    r"|continue|proceed|keep going|invalid format|could not parse|call `?\w++_\w)",
    re.I | re.S,
)


class ToolFailure(NamedTuple):
    """A result that reports a failure."""

    error: str  # its words, less the harness's framing
    is_exit_code: bool = False  # a command ran and ended badly, which a test that fails does too


def are_same_results(results: Sequence[Message], others: Sequence[Message]) -> bool:
    """Return whether two rounds got the same answers, apart from ids and times."""
    return len(results) == len(others) and all(
        one.images == other.images and is_same_text(one.text, other.text)
        for one, other in zip(results, others, strict=True)
    )


def is_same_text(text: str, other: str) -> bool:
    """Return whether two texts differ only in ids and times. Any other number is meaningful."""
    if text == other:
        return True
    text, other = _without_appended(text), _without_appended(other)
    if abs(len(text) - len(other)) > _HEAD or text.count("\n") != other.count("\n"):
        return False
    compared = 0
    for line, other_line in zip(text.split("\n"), other.split("\n"), strict=True):
        if line != other_line:
            compared += max(len(line), len(other_line))
            if compared > _MAX_COMPARED or without_ids(line) != without_ids(other_line):
                return False
    return not compared or len(text) > _HEAD or not _CLOCK_OR_ID_ALONE.fullmatch(without_ids(text))


@lru_cache(maxsize=64)  # a line is compared with several others, in several turns
def without_ids(text: str) -> str:
    return _ID_OR_TIME.sub("#", text)


def _without_appended(text: str) -> str:
    for opening in _APPENDED:
        before, found, after = text.partition(opening)
        if found:
            text = before + after.rpartition(f"</{opening[1:]}")[2]
    return text.strip()


def read_failure(result: Message) -> ToolFailure | None:
    """Return the failure that a result reports: by an exit code, by `is_error`, or in its first words."""
    text = result.text[len(_lead_in(result)) :]
    head = text[:_HEAD]
    code = _find_exit_code(head + text[max(_HEAD, len(text) - _HEAD // 4) :])
    if code:
        return ToolFailure(_error_text(text), is_exit_code=True)
    if code == 0 and not result.is_error:
        return None
    has_error_field = head.startswith(("{", "[")) and _ERROR_FIELD.search(head)
    if result.is_error or has_error_field or _ERROR_WORDS.match(head):
        return ToolFailure(_error_text(text))
    return None


def _find_exit_code(text: str) -> int | None:
    lowered = text.lower()
    may_have_one = "exit" in lowered or "code" in lowered  # much faster than the search
    found = _EXIT_CODE.search(lowered) if may_have_one else None
    return int(found[1]) if found else None


def _lead_in(message: Message) -> str:
    found = _LEAD_IN.match(message.text, 0, _HEAD)
    return found[0] if found else ""


def is_labelled_result(message: Message) -> bool:
    """Return whether a message says that it is a tool's result, as "Observation:" does."""
    return bool(_lead_in(message).strip())


def read_refused_edit(message: Message) -> ToolFailure | None:
    """Return the failure, if this is a harness's message that an edit block could not be applied."""
    if not _EDIT_REFUSED.search(message.text, 0, 4 * _HEAD):
        return None
    return ToolFailure(message.text[:_HEAD].lstrip("# \n").partition("\n")[0])


def _error_text(text: str) -> str:
    if len(text) > 4 * _HEAD:
        text = _without_appended(text)
        text = f"{text[: 2 * _HEAD]}\n{text[2 * _HEAD :][-2 * _HEAD :]}"
    error = _NOT_THE_ERROR.sub("", _without_appended(text)).strip()
    return error.rpartition("\n")[2] if error.startswith("Traceback") else error


def is_in_progress(result: Message) -> bool:
    """Return whether a result is a short status which says that something has not finished."""
    text = _without_appended(result.text)
    return len(text) <= _MAX_STATUS and bool(_IN_PROGRESS.search(text))


def ends_wait(result: Message) -> bool:
    """Return whether a result shows that there is nothing to wait for: the job has ended, or does not exist."""
    head = result.text[len(_lead_in(result)) :][:_HEAD].removesuffix("</tool_response>")
    has_ended = _FINISHED.search(head) or (_NO_SUCH_THING.search(head) and read_failure(result))
    return bool(has_ended) and not is_in_progress(result)


def is_not_found(failure: ToolFailure) -> bool:
    return bool(_NO_SUCH_THING.search(failure.error, 0, _HEAD))


def is_about_format(message: Message) -> bool:
    """Return whether a harness's message speaks of how a call was written, or of its lack."""
    return message.role != "tool" and bool(_ABOUT_FORMAT.search(message.text, 0, _HEAD // 2))


def is_nudge(message: Message) -> bool:
    """Return whether a message reads like a harness's demand for a call or for more, and not like a question."""
    if message.role == "system":
        return True
    is_question = message.text.endswith("?")
    return bool(_NUDGE.match(message.text, 0, _HEAD)) and not (is_question or is_labelled_result(message))
