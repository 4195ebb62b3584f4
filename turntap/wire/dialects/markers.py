"""The table's markers as patterns, with those for thinking and for the framing of messages."""

import re
from collections.abc import Iterable

from turntap.wire.dialects.cursor import NAME
from turntap.wire.dialects.grammars import spelling
from turntap.wire.dialects.table import DIALECTS

_THINK = r"(?:\w{1,8}[:|])?(?:think|thinking|think_fast|think_faster|thought|reasoning)(?::\w{1,32})?>"
_THINKING = (
    (f"<{_THINK}", f"</{_THINK}"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    ("◁think▷", "◁/think▷"),  # Kimi-VL
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|plamo:begin_think:plamo\|>", r"<\|plamo:end_think:plamo\|>"),
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
)
THINK_OPEN = "|".join(opening for opening, _ in _THINKING)
THINK_CLOSE = "|".join(closing for _, closing in _THINKING)

# Harmony, Muse and Inkling think in a message of its own, which ends as any other does.
THINK_MESSAGE = (
    r"<\|channel\|>analysis<\|message\|>|to=self<\|message\|>|<\|content_thinking\|>"
    r"|\Aanalysis(?=[A-Z])"  # Harmony with its special tokens stripped
)
MESSAGE_END = r"<\|(?:end|eom|eot|call|return|end_message|im_end|eom_id|eot_id)\|>"

# What surrounds any message, call or not.
FRAMING = (
    rf"{MESSAGE_END}|<\|start\|>(?:assistant)?|<\|channel\|>(?:final|commentary)<\|message\|>"
    rf"|to=user<\|message\|>|to={NAME}<\|message\|>(?=\s*+<atem:)"
    r"|<\|(?:message_sep|message_model|content_text|START_RESPONSE|END_RESPONSE)\|>"
    r"|<\|(?:open|close)\|>(?:response|message)<\|sep\|>"
)


def _markers(lines: Iterable[str]) -> list[str]:
    """Longest first. A fence is no marker, since most fences hold no call."""
    found = {marker for each in lines for marker in each.splitlines() if not marker.startswith("`")}
    return sorted(found, key=lambda marker: (-len(marker), marker))


def _any_of(patterns: Iterable[str]) -> str:
    return "|".join(dict.fromkeys(filter(None, patterns)))


# Put before a long list of markers, this spares a search most of its tries.
AHEAD = r"(?=<[^<>]{4}|\[[A-Z]|\]<\])"

OPENERS = _markers(row.openers for row in DIALECTS)
CLOSERS = _markers(row.closers for row in DIALECTS)
# A plain word opens a call only before a list of objects.
OPENER = _any_of(spelling(each) + r"(?=\s*+\[\s*+(?:\{|\Z))" * each.isalpha() for each in OPENERS)
CLOSER = f"{AHEAD}(?:{_any_of([*map(spelling, CLOSERS), '</function_call>', MESSAGE_END])})"
MARK = _any_of(row.body.mark for row in DIALECTS)
JOINT = _any_of(row.body.joint for row in DIALECTS)
CUES = [cue for row in DIALECTS for cue in row.body.cues]
CUE = _any_of([r"Action(?=[ \d*]{0,6}:)", *map(re.escape, CUES)])


def beginnings(markers: Iterable[str]) -> frozenset[str]:
    return frozenset(marker[:length] for marker in markers for length in range(1, len(marker) + 1))
