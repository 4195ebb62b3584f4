"""Reads the calls in a reply's text, or else in its thinking."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from turntap.wire.dialects.cursor import TooBig
from turntap.wire.dialects.scan import TRIGGER, Scan
from turntap.wire.json_values import fix_surrogates
from turntap.wire.types import Json, ToolCall


@dataclass(slots=True)
class TextCalls:
    calls: Sequence[ToolCall] = ()  # whole calls only, in order
    dialect: str | None = None  # that of the first call, or of the broken attempt
    broken: str | None = None  # why a plain attempt at a call cannot be read
    cut: bool = False  # the broken attempt ran into the end of the text
    prose: str = ""  # the text less the calls, their markers and thinking
    in_thinking: bool = False  # the calls or the attempt came from thinking, with no answer after it
    too_big: bool = False  # a limit was passed, and `broken` says which


def read_text_calls(
    text: str, tools: Mapping[str, Json] | None, reasoning: str = "", *, ended: bool = False
) -> TextCalls:
    """`tools` maps names to JSON Schemas, and is None when unknown. Never raises.

    `ended`: the model stopped by itself, so a missing last marker was its stop token and not a cut.
    """
    found, thinking = _read(text, tools or {}, ended)
    if found.calls or found.broken or found.prose or not (reasoning or thinking):
        return found
    thought, inner = _read("\n".join([reasoning, *thinking]), tools or {}, ended)
    if inner and not (thought.calls or thought.broken):  # the field kept its tags
        thought, _ = _read("\n".join(inner), tools or {}, ended)
    if not (thought.calls or thought.broken):
        return found
    thought.prose, thought.in_thinking = "", True
    return thought


def _read(text: str, tools: Mapping[str, Json], ended: bool) -> tuple[TextCalls, Sequence[str]]:
    text = fix_surrogates(text)
    if not TRIGGER.search(text):
        return TextCalls(prose=text.strip()), ()
    scan = Scan(text, tools)
    scan.cursor.ended = ended
    try:
        scan.run()
    except TooBig as limit:
        return TextCalls(scan.calls or (), scan.dialect, str(limit), prose=scan.prose, too_big=True), ()
    found = TextCalls(scan.calls or (), scan.dialect, prose=scan.prose)
    if fault := scan.fault:
        found.broken, found.cut = f"cut off: {fault.reason}" if fault.cut else fault.reason, fault.cut
    return found, scan.thinking


def split_thinking(text: str) -> tuple[str, str]:
    """The thinking, and the answer with its calls. Text with no thinking comes back as it is."""
    scan = Scan(fix_surrogates(text), {})
    with suppress(TooBig):  # what lies past the limit counts as answer
        scan.run()
    if not scan.thinking:
        return "", scan.text
    return "\n".join(part.strip() for part in scan.thinking).strip(), scan.answer.strip()
