"""Reads from a recorded turn what its reply should be, and grades a new reply against that."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import takewhile
from typing import Any

from turntap.classify.catalogue import CallError, Rank
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause, ranked_faults
from turntap.classify.tool_need import find_unrelated_tools, may_need_tool, word_stems
from turntap.classify.turn.corrections import correct_name
from turntap.classify.verdict import Outcome
from turntap.wire.tools import find_tool
from turntap.wire.types import Json, Request, ToolCall

_MAX_CHARACTERS = 20_000  # of each text that is searched
_MAX_COMPARED_ARGUMENT = 80  # longer text, such as a file's content, is seldom written twice alike
_OPENING = 200  # a reply that gives up says so within this many characters
_LEAVES_PROSE_SOUND = {Rank.REPLY_ALTERED, Rank.COSMETIC}
# Chinese and Japanese have no spaces, so two characters stand for a word.
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\W_\u3040-\u9fff]+")
_COMMON_WORD = re.compile(
    "[^\\d\u3040-\u9fff]{1,2}|about|all|also|and|any|are|been|but|can|could|does|don|for|from|has|have|help|here|how|into"
    "|its|just|let|more|need|not|now|please|sorry|that|the|then|there|they|this|was|were|what|will|with|would|your?"
)
_GIVES_UP = re.compile(
    r"\bgiv(?:e|ing) up\b|\bno idea\b|\bbeyond me\b"
    r"|\bI(?:'m| am)? (?:\w+ )?(?:can ?not|can't|won't|will not|refuse|unable|not able"
    r"|(?:do not|don't) (?:know|have (?:\w+ ){0,2}(?:access|tools?|ability|way)))\b|\bas an AI\b",
    re.IGNORECASE,
)


class Grade(StrEnum):
    """How a reply with no fault of its own compares with the recording. The values appear in JSON."""

    GOOD = "good"
    UNCHECKED = "unchecked"  # a reply that may be right, though nothing in the recording shows it
    OTHER_TOOL = "other_tool"
    OTHER_ARGUMENTS = "other_arguments"
    UNWANTED_CALL = "unwanted_call"
    GAVE_UP = "gave_up"


@dataclass(frozen=True, kw_only=True)
class ExpectedReply:
    """What the recording shows that a turn should do. For a refused turn, that is only what its request shows."""

    calls: Sequence[tuple[str, Json]] = ()  # each recorded tool, with those of its arguments that must recur
    needs_call: bool = False
    answer: str | None = None  # the recorded prose, where the turn was right to answer
    answer_words: Collection[str] = field(default=frozenset(), repr=False)  # a good answer uses one of them
    unrelated_tools: Collection[str] = ()
    unmentioned_tools: Collection[str] = ()  # a call of one needs an argument that shares a word with `asked`
    asked: Collection[str] = field(default=frozenset(), repr=False)

    def grade(self, turn: ClassifiedTurn, prose: str) -> str:
        """Return a `Grade`, or the cause of the turn's own fault. `prose` is the text that a harness would get."""
        if fault := first_cause(turn):
            return fault.cause
        if turn.delivered_valid is False:  # such as a call that stays in the text
            return turn.outcome
        if calls := turn.delivered_calls():
            grades = (self._grade_call(call) for call in calls)
            return next((grade for grade in grades if grade is not Grade.GOOD), Grade.GOOD)
        if self.needs_call:
            return Outcome.NO_CALL
        if _gives_up(prose):
            return Grade.GAVE_UP
        is_same = self.answer is not None and _words(prose) == _words(self.answer)
        return Grade.GOOD if is_same or not _words(prose).isdisjoint(self.answer_words) else Grade.UNCHECKED

    def _grade_call(self, call: ToolCall) -> Grade:
        if self.answer is not None:
            return Grade.UNWANTED_CALL
        if not self.calls:
            if call.name in self.unrelated_tools:
                return Grade.OTHER_TOOL
            values = " ".join(map(str, (call.arguments or {}).values()))
            is_baseless = call.name in self.unmentioned_tools and _subjects(values).isdisjoint(self.asked)
            return Grade.UNCHECKED if is_baseless else Grade.GOOD
        recorded, given = (
            [arguments for name, arguments in self.calls if name == call.name],
            call.arguments or {},
        )
        if not recorded:
            return Grade.OTHER_TOOL
        agrees = any(
            all(_are_alike(value, given.get(key)) for key, value in each.items()) for each in recorded
        )
        return Grade.GOOD if agrees else Grade.OTHER_ARGUMENTS


def expect_reply(
    turn: ClassifiedTurn, request: Request, reply_text: str, *, failed: bool, follows_result: bool
) -> ExpectedReply:
    """Read a recorded turn. `follows_result` is whether the model had just been given a tool's result."""
    if calls := _read_calls(turn, request, reply_text):
        return ExpectedReply(calls=calls, needs_call=True)
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(request.messages)))
    earlier = request.messages[: len(request.messages) - len(latest)] if follows_result else request.messages
    question = next((message.text for message in reversed(earlier) if message.role == "user"), "")
    answer = reply_text if _answered_rightly(turn, reply_text, failed) else None
    sources = [answer or "", *(message.text for message in latest if follows_result)]
    # Whoever gives up may repeat the question, so its words show nothing.
    words = set[str]().union(*map(_subjects, sources)) - _words(question)
    if answer is not None:
        return ExpectedReply(answer=answer, answer_words=words)
    is_due = turn.attempted_call or request.tool_choice == "required"
    asked = [text[-_MAX_CHARACTERS:] for text in (question, *sources)]
    return ExpectedReply(
        calls=[(request.chosen_tool, {})] if request.chosen_tool else (),
        needs_call=is_due or (not follows_result and may_need_tool(request, "")),
        answer_words=words,
        unrelated_tools=() if earlier is not request.messages else find_unrelated_tools(request, question),
        unmentioned_tools=_find_unmentioned_tools(request, asked),
        asked=set[str]().union(*map(_subjects, asked)),
    )


def _find_unmentioned_tools(request: Request, asked: Sequence[str]) -> set[str]:
    """Return the tools whose name and description share no word with these texts. A lone tool is no wrong choice."""
    stems = {stem for stem in word_stems(" ".join(asked)) if not _COMMON_WORD.fullmatch(stem)}
    return {
        tool.name
        for tool in request.tools
        if len(request.tools) > 1
        and stems.isdisjoint(word_stems(f"{tool.name} {tool.description[:_MAX_CHARACTERS]}"))
    }


def _answered_rightly(turn: ClassifiedTurn, text: str, failed: bool) -> bool:
    if turn.outcome is not Outcome.NO_CALL or _gives_up(text):
        return False
    ranks = ranked_faults(turn).keys()
    return ranks <= _LEAVES_PROSE_SOUND if ranks else not failed


def _read_calls(turn: ClassifiedTurn, request: Request, reply_text: str) -> list[tuple[str, Json]]:
    """Return the offered tools that the recorded reply called or tried to call."""
    if not turn.calls and turn.outcome is Outcome.MALFORMED_CALL:
        written = set(re.findall(r"""(?<![\w-])[\w-]++(?=["'(\[{<>])""", reply_text[:_MAX_CHARACTERS]))
        return [(tool.name, {}) for tool in request.tools if tool.name in written]
    said = set[str]().union(
        *(_words(message.text) for message in request.messages if message.role != "system")
    )
    calls = []
    for call in turn.delivered_calls():
        is_offered = CallError.HALLUCINATED_TOOL not in call.errors
        if name := call.name if is_offered else correct_name(call.name, request.tools):
            tool = find_tool(request.tools, name)
            required = tool.parameters.get("required") if tool else None
            calls.append((name, _pick_arguments(call, required if isinstance(required, list) else [], said)))
    return calls


def _pick_arguments(call: ToolCall, required: Collection[Any], said: set[str]) -> Json:
    """Return the required, valid and short arguments that are one word long, or whose words the conversation gave."""
    invalid, picked = {problem.path for problem in call.problems}, {}
    for key, value in (call.arguments or {}).items():
        if (
            key in invalid
            or not isinstance(value, str | int | float)
            or len(str(value)) > _MAX_COMPARED_ARGUMENT
        ):
            continue
        if key in required and (len(str(value).split()) == 1 or set() < _words(str(value)) <= said):
            picked[key] = value
    return picked


def _are_alike(recorded: object, given: object) -> bool:
    """Return whether two arguments may mean the same: "Paris" and "paris, France" do."""
    if not (isinstance(recorded, str) and isinstance(given, str)):
        return recorded == given or str(recorded) == str(given)
    fewer, more = sorted((_words(recorded), _words(given)), key=len)
    return fewer <= more if fewer else not more


def _gives_up(text: str) -> bool:
    return _GIVES_UP.search(text.strip()[:_OPENING].replace("\u2019", "'")) is not None


def _subjects(text: str) -> set[str]:
    return {word for word in _words(text) if not _COMMON_WORD.fullmatch(word)}


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text[:_MAX_CHARACTERS].casefold()))
