"""Read a reply's text: find its calls, and separate them from its thinking and its prose."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from turntap.wire.dialects.cursor import LimitExceeded
from turntap.wire.dialects.markers import may_hold_thinking
from turntap.wire.dialects.scanner import TRIGGER, CallSpan, Scanner, Stretch
from turntap.wire.json_values import fix_surrogates
from turntap.wire.types import Json, ToolCall


@dataclass(slots=True)
class TextCalls:
    """The calls that a text holds, and what is left of it."""

    calls: Sequence[ToolCall] = ()  # whole calls only, in order
    dialect: str | None = None  # that of the first call, or of the broken attempt
    broken: str | None = None  # why a plain attempt at a call cannot be read
    cut: bool = False  # the broken attempt ran into the end of the text
    outside_call: bool = False  # what is broken is a list or a marker, and no further call has begun
    prose: str = ""  # the text less the calls, their markers and thinking
    in_thinking: bool = False  # the calls or the attempt came from thinking, with no answer after it
    too_big: bool = False  # a limit was passed, and `broken` says which
    # Where things are in `text`, which is the thinking if `in_thinking`.
    text: str = field(default="", compare=False, repr=False)
    spans: Sequence[CallSpan] = field(default=(), compare=False, repr=False)
    thoughts: Sequence[Stretch] = field(default=(), compare=False, repr=False)
    framing: Sequence[Stretch] = field(default=(), compare=False, repr=False)  # and stray closing markers

    def prose_between_spans(self) -> list[str]:
        """Return the prose before each span, and that after the last."""
        stretches = [(*each, "") for each in self.framing] + [(*each, "\n") for each in self.thoughts]
        gaps: list[list[str]] = [[]]
        position = 0
        for start, end, filler in sorted(stretches + [(span.start, span.end, "call") for span in self.spans]):
            gaps[-1].append(self.text[position:start])
            if filler == "call":
                gaps.append([])
            else:
                gaps[-1].append(filler)
            position = end
        gaps[-1].append(self.text[position:])
        return ["".join(gap) for gap in gaps]


def read_text_calls(
    text: str,
    tools: Mapping[str, Json] | None,
    reasoning: str = "",
    *,
    ended: bool = False,
    stop: Sequence[str] = (),
) -> TextCalls:
    """Read the calls in a reply's text, or in its thinking if it has no answer. Never raises.

    `tools` maps names to JSON Schemas, and is None when unknown.
    `ended`: the output did not stop at a limit, so a missing last marker was a stop token and not a cut.
    `stop`: the request's stop sequences. If the output ended, one of them may stand for a closing marker.
    """
    stop = stop if ended else ()
    found, thinking = _scan(text, tools or {}, ended, stop)
    if found.calls or found.broken or found.prose or not (reasoning or thinking):
        return found
    if thinking and not text.endswith(thinking[-1]):  # the output went on after the thinking
        stop = ()
    thought, inner = _scan("\n".join([reasoning, *thinking]), tools or {}, ended, stop)
    if inner and not (thought.calls or thought.broken):  # the field kept its tags
        thought, _ = _scan("\n".join(inner), tools or {}, ended, stop)
    if not (thought.calls or thought.broken):
        return found
    thought.prose, thought.in_thinking = "", True
    return thought


def _scan(
    text: str, tools: Mapping[str, Json], ended: bool, stop: Sequence[str]
) -> tuple[TextCalls, Sequence[str]]:
    """Return the calls outside thinking, and each stretch of thinking."""
    text = fix_surrogates(text)
    if not TRIGGER.search(text):
        return TextCalls(prose=text.strip(), text=text), ()
    scanner = Scanner(text, tools)
    scanner.cursor.ended, scanner.cursor.stop = ended, stop
    try:
        scanner.run()
    except LimitExceeded as limit:
        calls = scanner.calls or ()
        return TextCalls(calls, scanner.dialect, str(limit), prose=scanner.prose, too_big=True, text=text), ()
    found = TextCalls(scanner.calls or (), scanner.dialect, prose=scanner.prose, text=text)
    found.spans, found.thoughts, found.framing = scanner.spans, scanner.thoughts, scanner.framing
    if scanner.fault:
        found.cut, found.outside_call = scanner.fault.cut, scanner.fault.outside_call
        found.broken = f"cut off: {scanner.fault.reason}" if found.cut else scanner.fault.reason
    return found, scanner.thinking


def split_thinking(text: str) -> tuple[str, str]:
    """Return the thinking, and the answer with its calls. Text with no thinking comes back as it is."""
    text = fix_surrogates(text)
    if not may_hold_thinking(text):
        return "", text
    scanner = Scanner(text, {})
    with suppress(LimitExceeded):  # what lies past the limit counts as answer
        scanner.run()
    if not scanner.thinking:
        return "", scanner.text
    return "\n".join(part.strip() for part in scanner.thinking).strip(), scanner.answer.strip()
