"""How to mend a stack, as data with no I/O.

A *case* is what is known about one fault. Its *fix* is a few steps, each some words and the commands for them.
"""

from turntap.stacks.fixes.case import Case, Step, fix_text
from turntap.stacks.fixes.choose import fix_for, headline_of, mending, serve_command, ways_round
from turntap.stacks.fixes.parsers import parser_for

__all__ = [
    "Case",
    "Step",
    "fix_for",
    "fix_text",
    "headline_of",
    "mending",
    "parser_for",
    "serve_command",
    "ways_round",
]
