"""Meaning to verdicts, with no I/O.

`judge` gives one exchange its verdict. `linking` joins attempts into turns and turns into episodes.
"""

VERSION = 5
"""Raise this with any change that can alter a verdict, a link or their tables: all are then derived again."""
