"""Says what a call is for, from its tool's name and its command: to look, to wait, or to change something."""

import re
from collections.abc import Sequence
from functools import lru_cache

from turntap.classify.turn.stuck.results import ends_wait, is_in_progress
from turntap.wire.types import Message, ToolCall

_MAX_COMMAND = 2000  # characters searched
_MAX_EMPTY_MAILBOX = 30  # characters of a result
_COMMAND_KEYS = ("command", "cmd", "commands")
_COMMENT_KEYS = ("description", "explanation", "justification", "thought")  # beside a command, for the user

_NAME_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++")
_PLANS = frozenset({"todo", "todos", "todowrite", "plan", "think"})
_LOOKS = _PLANS | {
    "read",
    "view",
    "open",
    "cat",
    "grep",
    "glob",
    "search",
    "find",
    "list",
    "ls",
    "get",
    "fetch",
}
_WAITS = frozenset({"wait", "poll", "sleep", "watch", "monitor", "output", "stdin"})
_MAILBOXES = frozenset({"inbox", "mailbox", "messages", "events", "notifications", "updates"})
_STEPS = frozenset({"scroll", "press", "key", "move", "step", "advance", "increment", "undo"})
_DRAWS = frozenset({"random", "roll", "dice", "die", "flip", "draw", "sample", "uuid"})

_LOOKING_COMMAND = re.compile(
    r"(?:cd \S++ && )?(?:view|cat|ls|nl|head|tail|grep|rg|find|pwd|wc|sed -n|git (?:status|diff|log|show))\b"
)
_WRITING_COMMAND = re.compile(
    r"\b(?:sed|perl) -\w?i|\btee\b|<<|(?<![\d&=-])>>? ?(?!/dev/null)[\w./~]|patch\b"
)
_SLEEPING_COMMAND = re.compile(r"\bsleep \d", re.I)
_WAITING_COMMAND = re.compile(r"\b(?:wait|watch)\b(?![./])", re.I)
_SOURCE_FILE = re.compile(r"\w\.(?:py|[jt]sx?|go|rs|c|cpp|h|java|rb|php|cs|html|css|md)\Z")
_ASKS_TO_WAIT = re.compile(
    r"\b(?:poll\b|wait (?:until|till|for)|keep (?:checking|trying|polling)|check (?:again|every)|retry until)",
    re.I,
)
_ASKS_TO_REPEAT = re.compile(
    r"\b(?:run|call|try|do|repeat|send|measure)\b[^.\n]{0,60} (?:\d++|three|four|five|six|ten|several) times\b",
    re.I,
)
_EDIT_BLOCK = re.compile(r"^(?:<{5,9} SEARCH|-{5,9} SEARCH|```diff|\*\*\* Begin Patch)", re.M)


def are_same_calls(calls: Sequence[ToolCall], others: Sequence[ToolCall]) -> bool:
    if len(calls) != len(others):
        return False
    for call, other in zip(calls, others, strict=True):
        if call.name != other.name or essential_arguments(call) != essential_arguments(other):
            return False
    return True


def essential_arguments(call: ToolCall) -> object:
    """Return the arguments that decide what a call does."""
    arguments = call.arguments
    if arguments is None:
        return call.raw
    if "command" in arguments or "cmd" in arguments:
        return {key: value for key, value in arguments.items() if key not in _COMMENT_KEYS}
    return arguments


def _command(call: ToolCall) -> str:
    """Return the start of a call's shell command, or nothing if it has none."""
    arguments = call.arguments or {}
    command = next((arguments[key] for key in _COMMAND_KEYS if key in arguments), "")
    if type(command) is list:
        words = [word for word in command[:50] if type(word) is str]
        command = " ".join(words[2:] if words[1:2] in (["-c"], ["-lc"]) else words)
    return command[:_MAX_COMMAND] if type(command) is str else ""


@lru_cache(maxsize=256)
def _split_name(name: str) -> frozenset[str]:
    return frozenset(word.lower() for word in _NAME_WORD.findall(name))


def _is_named(call: ToolCall, words: frozenset[str]) -> bool:
    return not words.isdisjoint(_split_name(call.name[:200]))


def only_looks(call: ToolCall) -> bool:
    """Return whether a call plainly changes nothing."""
    if command := _command(call):
        return bool(_LOOKING_COMMAND.match(command)) and not has_writing_command(call)
    return _is_named(call, _LOOKS) and "replace" not in call.name.lower()


def has_writing_command(call: ToolCall) -> bool:
    return bool(_WRITING_COMMAND.search(_command(call)))


def is_meant_to_repeat(call: ToolCall) -> bool:
    """Return whether making a call again does something new: it takes a step, or draws at random."""
    words = _split_name(call.name[:200])
    if "file" in words or not words.isdisjoint(_LOOKS):  # such as move_file and get_api_key
        return not words.isdisjoint({"random", "uuid", "scroll"})
    return not words.isdisjoint(_STEPS | _DRAWS)


def is_polling(calls: Sequence[ToolCall], results: Sequence[Message]) -> bool:
    """Return whether a round waits, or asks about something that has not finished, other than its own plan."""
    if any(map(_sleeps, calls)) or (any(map(_waits, calls)) and not any(map(ends_wait, results))):
        return True
    is_empty = all(len(each.text) <= _MAX_EMPTY_MAILBOX for each in results)
    if is_empty and any(_is_named(call, _MAILBOXES) for call in calls):
        return not any(map(ends_wait, results))
    has_no_status = any(_is_named(call, _PLANS) or _reads_source(call) for call in calls)
    return not has_no_status and any(map(is_in_progress, results))


def _sleeps(call: ToolCall) -> bool:
    words = _split_name(call.name[:200])
    return "sleep" in words or words == {"wait"} or bool(_SLEEPING_COMMAND.search(_command(call)))


def _waits(call: ToolCall) -> bool:
    return _is_named(call, _WAITS) or (bool(_WAITING_COMMAND.search(_command(call))) and not only_looks(call))


def _reads_source(call: ToolCall) -> bool:
    values = (call.arguments or {}).values()
    return only_looks(call) and any(type(each) is str and _SOURCE_FILE.search(each[-8:]) for each in values)


def asks_to_repeat(message: Message) -> bool:
    return message.role == "user" and bool(_ASKS_TO_REPEAT.search(message.text[-300:]))


def asks_to_wait(message: Message) -> bool:
    return message.role == "user" and bool(_ASKS_TO_WAIT.search(message.text[-300:]))


def has_edit_block(text: str) -> bool:
    """Return whether a reply edits a file by a block in its text, as aider asks."""
    return ("SEARCH" in text or "```diff" in text or "*** Begin" in text) and bool(_EDIT_BLOCK.search(text))
