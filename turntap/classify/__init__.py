"""Meaning to verdicts, with no I/O.

`judge` gives one exchange its verdict. `linking` joins attempts into turns and turns into episodes.
"""

VERSION = 2
"""Raise this with any change that can alter a verdict or a link: stored ones are then computed again."""
