"""Read tool calls that a model wrote as text. Start at `reader.read_text_calls`.

A *dialect* (`table`) is one way to write calls: a *body*, in one of a few `grammars`, between `markers`.
A *block* is a run of bodies within one set of markers. A *repair* is a slip that reading had to forgive.
"""

from turntap.wire.dialects.reader import TextCalls as TextCalls  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.dialects.reader import read_text_calls as read_text_calls  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.dialects.reader import split_thinking as split_thinking  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.dialects.markers import find_possible_call as first_opener  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.dialects.markers import find_leaked_marker as leaked_marker  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.dialects.table import PARSERS as PARSERS  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.dialects.table import TITLES as TITLES  # noqa  # isort: skip  # fmt: skip  # SHIM
from turntap.wire.dialects.literals import scan_value as value_at  # noqa  # isort: skip  # fmt: skip  # SHIM

__all__ = ['TextCalls', 'read_text_calls', 'split_thinking', 'first_opener', 'leaked_marker', 'PARSERS', 'TITLES', 'value_at']  # noqa  # fmt: skip  # SHIM
