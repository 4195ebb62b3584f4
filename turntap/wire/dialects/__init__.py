"""Tool calls that a model wrote as text.

A *dialect* is one way to write them: a *body* in one of a few grammars, between *markers*. A *block* is a
run of bodies within one set of markers. A *repair* is a slip that reading had to forgive.
"""

from turntap.wire.dialects.reader import TextCalls, read_text_calls, split_thinking
from turntap.wire.dialects.spotting import first_opener, leaked_marker
from turntap.wire.dialects.table import PARSERS, TITLES
from turntap.wire.dialects.values import value_at

__all__ = [
    "PARSERS",
    "TITLES",
    "TextCalls",
    "first_opener",
    "leaked_marker",
    "read_text_calls",
    "split_thinking",
    "value_at",
]
