"""Tells a call that a reply only quotes from one that it makes. A quoted call must never be run."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from turntap.wire.dialects.blocks import CALL_FENCES
from turntap.wire.dialects.cursor import NAME
from turntap.wire.dialects.fences import FenceTracker
from turntap.wire.dialects.phrases import Introduction, disowns_call
from turntap.wire.dialects.reader import TextCalls
from turntap.wire.dialects.scanner import CallSpan
from turntap.wire.types import Message

_WINDOW = 400  # characters on each side of a call
_MAX_MESSAGES = 200
_FENCE = re.compile(r"`++([\w+#-]*+)")
_UNMARKED = re.compile(rf"\{{|\[\s*+(?:\{{|{NAME}\()|{NAME}\s*+[({{]")
_BETWEEN_CALLS = re.compile(r"[\s,;]*+")
# A word, or else something that is none: a fence, a tag, or ReAct's label for a result.
_WORD = re.compile(r"[`~]{3,}+[\w+#-]*+|<[^<>\s]{1,40}+>|Observation:?|(?P<word>[^\W_])")
_BLOCK_QUOTE = re.compile(r"[ \t]*+>")
_INDENTED = re.compile(r"\n[ \t\r]*+\n(?: {4}|\t)[ \t]*+\Z")
_BACKTICKS = re.compile(r"`++")
_ENCLOSING = re.compile(
    r"<(?P<tag>pre|code|samp|blockquote|examples?|summary|state_snapshot)(?: [^<>]{0,80}+)?>|<!--|\"\"\"|'''"
)
_SENTENCE_END = re.compile(r"""(?<!\be\.g)(?<!\bi\.e)[.!?…。！？][*_]*+(?:[)"”][*_]*+ )?[ \t]*+\Z""")
_MARKER_END = re.compile(r"(?<![-=\s])(?<!<[biu])(?<!<em)(?<!<strong)>[ \t]*+\Z")  # not an arrow or emphasis
_LIST_NUMBER = re.compile(r"[ \t]*+\d++\.[ \t]*+")
_SENTENCE_GOES_ON = re.compile(r"""[.,;:!?)"'”`。，]|[ \t]*+(?:[(|—–-]|([^\W\d_]))""")
_LOWER_CASE_WORDS = re.compile(r"\s++[a-z]++ \w")
_HARNESS_NOTE = re.compile(r"\W*+(?:error|system|reminder|invalid|you did not)\b", re.IGNORECASE)
_MAX_QUESTION = 500  # characters
_ABOUT_CALLS = re.compile(r"(?:\b|_)call(?:s|ing)?\b|\bformat\b", re.IGNORECASE)
_ASKS_TO_SEE = re.compile(
    r"\b(?:looks? like|an example|(?:explain|describe|show me|what is) [^.?\n]{0,60}(?:format|syntax)\b"
    r"|how (?:do|does|is|are|would) [^.?\n]{0,60}(?:format|writ|encod))",
    re.IGNORECASE,
)


class Quote(Enum):
    """What shows that a call is quoted."""

    EXAMPLE = auto()  # the words around it say so
    PLACE = auto()  # it is in code or a block quote, or a sentence goes on after it
    DOUBT = auto()  # it ends a sentence, or is presented as something to read. Real calls may be too


def find_quotes(found: TextCalls) -> list[Quote | None]:
    """Return for each of `found.spans` what shows that it is quoted, or None if the model makes the call."""
    gaps = found.prose_between_spans()
    if len(gaps) == 1:
        return []
    has_prose = any(map(has_words, gaps))
    fences, enclosures = FenceTracker(), _Enclosures(found.text)
    quotes: list[Quote | None] = []
    for first, last in _group_spans(gaps):
        before, after, spans = gaps[first], gaps[last], found.spans[first:last]
        fences.feed(f"{before}_")  # the calls count as a word, whatever they hold
        is_enclosed = enclosures.feed(before, spans[-1].end) or bool(has_prose and fences.open_fence)
        is_marked = _is_marked(found.text, spans[0])
        quote = _judge_words(before, after, is_marked, quotes[-1] if quotes else None) if has_prose else None
        is_placed = is_enclosed or _is_placed_as_quote(before, after, has_prose)
        if has_prose and not quote and any(_FENCE.match(found.text, span.start) for span in spans):
            quote = Quote.DOUBT  # even in a model's own fence, such as ```tool_code
        for span in spans:
            is_in_code = is_placed or (has_prose and _is_fenced(found.text, span))
            quotes.append(Quote.PLACE if is_in_code and quote is not Quote.EXAMPLE else quote)
    return quotes


def has_words(text: str) -> bool:
    return any(found["word"] for found in _WORD.finditer(text))


def is_in_sentence(line: str) -> bool:
    """Return whether what follows this start of a line is within a sentence, a list item or a table."""
    has_ended = _SENTENCE_END.search(line) or _MARKER_END.search(line)
    return bool(line.strip()) and (not has_ended or bool(_LIST_NUMBER.fullmatch(line)))


def _group_spans(gaps: Sequence[str]) -> Iterator[tuple[int, int]]:
    """Yield each run of spans with no prose between them. They share the words before and after."""
    first = 0
    for index in range(1, len(gaps)):
        if index == len(gaps) - 1 or not _BETWEEN_CALLS.fullmatch(gaps[index]):
            yield first, index
            first = index


def _is_marked(text: str, span: CallSpan) -> bool:
    return not (_is_fenced(text, span) or _UNMARKED.match(text, span.start)) or text[span.end - 1] == ">"


def _is_fenced(text: str, span: CallSpan) -> bool:
    """Return whether code opens here. A fence such as ```tool_code is a model's own marker for a call."""
    fence = _FENCE.match(text, span.start)
    return fence is not None and fence[1].lower() not in CALL_FENCES


def _is_placed_as_quote(before: str, after: str, has_prose: bool) -> bool:
    line, rest = before.rpartition("\n")[2], after[:_WINDOW].partition("\n")[0]
    if _BLOCK_QUOTE.match(line):
        return True
    if not has_prose:
        return False
    if _INDENTED.search(before[-_WINDOW:]) or (len(_BACKTICKS.findall(line)) % 2 and "`" in rest):
        return True
    goes_on = _SENTENCE_GOES_ON.match(rest)
    if goes_on and goes_on[1]:
        return not goes_on[1].isupper() or is_in_sentence(line[-_WINDOW:])
    return bool(goes_on) and (has_words(rest) or is_in_sentence(line[-_WINDOW:]))


def _judge_words(before: str, after: str, is_marked: bool, previous: Quote | None) -> Quote | None:
    introduction = Introduction(before)
    if introduction.names_an_example or disowns_call(after):
        return Quote.EXAMPLE
    if introduction.breaks_off or (before.rstrip()[-1:].isalpha() and _LOWER_CASE_WORDS.match(after)):
        return Quote.DOUBT  # a sentence runs over the line's end
    line = before[-_WINDOW:].rpartition("\n")[2]
    if is_in_sentence(line):
        is_announced = introduction.states_intent and line.rstrip("* \t").endswith((":", "："))
        is_joined = is_marked and line[-1].isalnum()  # some templates leave no space before a marker
        if not (is_announced or is_joined):
            return Quote.DOUBT
    if introduction.states_intent:
        return None
    if previous:  # "or", "And in XML:"
        return Quote.EXAMPLE if previous is Quote.EXAMPLE else Quote.DOUBT
    is_amid_prose = has_words(before) and has_words(after)
    signs = (introduction.points_ahead, introduction.discusses_calls, not is_marked, is_amid_prose)
    is_placed_as_call = is_marked and not has_words(after)  # a model stops after a call that it makes
    is_presented = introduction.presents(is_placed_as_call=is_placed_as_call)
    return Quote.DOUBT if is_presented or sum(signs) > 1 else None


class _Enclosures:
    """Follows the tags, comments and triple quotes that hold text to be read."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._closer = ""
        self._last_places: dict[str, int] = {}

    def feed(self, prose: str, end: int) -> bool:
        """Return whether one is open after this prose, and is closed after `end`."""
        position = 0
        while (closed_at := prose.find(self._closer, position)) >= 0:
            opening = _ENCLOSING.search(prose, closed_at + len(self._closer))
            if not opening:
                self._closer = ""
                return False
            self._closer = f"</{opening['tag']}>" if opening["tag"] else opening[0].replace("<!--", "-->")
            position = opening.end()
        if self._closer not in self._last_places:
            self._last_places[self._closer] = self._text.rfind(self._closer)
        return self._last_places[self._closer] >= end


def is_only_quoted(found: TextCalls, history: Sequence[Message]) -> bool:
    """Return whether the calls `found` in a reply's text are all examples, which makes the reply an answer.

    A verdict needs more than a doubt. Unless the words say so, either the model has made structured calls before,
    or the user asked what a call looks like.
    """
    if not (found.spans and found.prose) or found.in_thinking or found.cut or found.too_big:
        return False
    has_called = any(message.calls for message in history[-_MAX_MESSAGES:])
    trusts_place = has_called or any(map(_asks_for_example, history[-1:]))
    return all(
        quote is Quote.EXAMPLE or (trusts_place and quote is Quote.PLACE) for quote in find_quotes(found)
    )


def _asks_for_example(message: Message) -> bool:
    question = message.text[-_MAX_QUESTION:]
    if message.role != "user" or _HARNESS_NOTE.match(question):
        return False
    return bool(_ABOUT_CALLS.search(question) and _ASKS_TO_SEE.search(question))
