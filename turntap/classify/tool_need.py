"""Guesses whether a request that got prose needed a tool. A greeting, or a question of knowledge, does not."""

import re

from turntap.wire.types import Request

_MAX_CHARACTERS = 4000  # of each text that is searched
_STEM_LENGTH = 5
# Harnesses put their own notes before the user's words, between tags.
_LEADING_NOTES = re.compile(r"(?s).*</[\w-]+>\s*(?=\S)")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}|[^\W\d_a-zA-Z]{2,}")
_COMMON_WORD = re.compile(
    "about|all|and|any|are|can|current|for|from|get|given?|has|help|how|list|make|new|not|one|returns?|set|tell|that"
    "|the|this|tool|user?|what|when|which|who|will|with|work|write|your?"
)
_TASK = re.compile(
    r"(?:^|[.!?,:]\s+|\b(?:please|and|then|you)\s+)(?:add|book|build|change|check|commit|convert|create|debug"
    r"|delete|edit|fetch|find|fix|implement|install|look|move|open|read|refactor|remove|rename|run|save"
    r"|search|send|(?:list|show(?: me)?|test)(?= (?:the|all|my|our|what|this|it|files)\b)|update)\b"
    r"|\b(?:use|call) (?:\w+ ){0,2}(?:tool|function)s?\b|\w\.(?:py|js|ts|go|rs|c|h|java|md|txt|json|ya?ml|toml)\b",
    re.IGNORECASE | re.MULTILINE,
)
_LIBRARY = re.compile(r"\b(?:node|next|nuxt|vue|react|express|three|d3)\.js\b", re.IGNORECASE)  # not a file
_SMALL_TALK = re.compile(
    r"(?:\W*+(?:hi|hello|hey|there|good \w++|thanks|thank you|ok(?:ay)?|ping|test(?:ing)?|who are you|how are you"
    r"|what (?:can you do|tools do you have))\b)++\W*+",
    re.IGNORECASE,
)
# One sentence that asks about things in general, with no word that points at the user's own.
_GENERAL_QUESTION = re.compile(
    r"(?!.*\b(?:this|these|my|our|here|current|today|now|latest)\b)"
    r"(?:how (?:do|can|would) (?:I|you|one) |what(?: is|'s) (?:an? |the difference )|(?:show|give) me an example )"
    r"(?:[^.?!\n]|\.\w){1,200}+[.?!]?",
    re.IGNORECASE,
)
_MEANT_TO_ACT = re.compile(
    r"\b(?:I(?:'ll| will)|let me) (?:\w+ )?(?:call|check|fetch|look|read|run|search|use)\b"
    r"|\bI (?:do not|don't|cannot|can't) (?:have )?(?:access|browse|real-time)",
    re.IGNORECASE,
)
_MAX_DESCRIBED_TOOLS = 5  # with more, their descriptions share a word with any request


def may_need_tool(request: Request, reply_text: str) -> bool:
    """Return whether the user gave a task or named a tool's subject, or the model meant to act and did not."""
    asked = next((message.text for message in reversed(request.messages) if message.role == "user"), "")
    asked = asked[-_MAX_CHARACTERS:]
    if notes := _LEADING_NOTES.match(asked):
        asked = asked[notes.end() :]
    asked = _LIBRARY.sub("", asked).strip()
    if _SMALL_TALK.fullmatch(asked):
        return False
    if _MEANT_TO_ACT.search(reply_text[:_MAX_CHARACTERS]):
        return True
    if _GENERAL_QUESTION.fullmatch(asked):
        return False
    if _TASK.search(asked):
        return True
    subjects = [tool.name for tool in request.tools]
    if len(subjects) <= _MAX_DESCRIBED_TOOLS:
        subjects += [tool.description.partition(".")[0][:_MAX_CHARACTERS] for tool in request.tools]
    return not word_stems(asked).isdisjoint(word_stems(" ".join(subjects)))


def find_unrelated_tools(request: Request, asked: str) -> set[str]:
    """Return the tools that share no word with a question that names another. With many tools, words show nothing."""
    stems = word_stems(asked[-_MAX_CHARACTERS:])
    if len(request.tools) > _MAX_DESCRIBED_TOOLS or all(
        stems.isdisjoint(word_stems(t.name)) for t in request.tools
    ):
        return set()
    subjects = {tool.name: f"{tool.name} {tool.description[:_MAX_CHARACTERS]}" for tool in request.tools}
    return {name for name, subject in subjects.items() if stems.isdisjoint(word_stems(subject))}


def word_stems(text: str) -> set[str]:
    """Return the first letters of each word that may name a subject, also inside names such as getWeather."""
    words = {word.lower() for word in _WORD.findall(text)}
    return {word.removesuffix("s")[:_STEM_LENGTH] for word in words if not _COMMON_WORD.fullmatch(word)}
