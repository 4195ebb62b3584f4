"""The warnings of a report or a comparison, each said once."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from rich.console import Console

from turntap.analysis.cautions import HEADLINES, LOUD, Caution
from turntap.render.notes import print_warning

_MOST_CAUTION_LINES = 4


def gather_cautions(
    cautions: Sequence[Caution], subjects: Sequence[str]
) -> Iterator[tuple[str, str, list[str]]]:
    """Each code once, with its headline and a line for each thing that it is about."""
    for code, same in groupby(cautions, key=lambda caution: caution.code):
        found = [caution for caution in same if caution.detail]
        details = {caution.detail for caution in found}
        if code == "few_episodes" and len(found) > 1:  # common, and the table shows which
            lines = [f"{len(found):,} of the {len(subjects):,} groups"]
        elif len(details) == 1 and {caution.subject for caution in found} == set(subjects):
            lines = [("every group: " if len(subjects) > 1 else "") + details.pop()]
        else:
            lines = [caution.particulars for caution in found]
        yield code, HEADLINES[code], lines


def print_cautions(console: Console, cautions: Sequence[Caution], subjects: Sequence[str] = ()) -> None:
    """`subjects` names all the groups shown, so that what holds for each of them is said once."""
    if cautions:
        console.print()
    for code, headline, lines in gather_cautions(cautions, subjects):
        if len(lines) > _MOST_CAUTION_LINES + 1 and code not in LOUD:
            more = len(lines) - _MOST_CAUTION_LINES
            lines = [*lines[:_MOST_CAUTION_LINES], f"and {more:,} more, listed by --format json"]
        print_warning(console, headline, lines, loud=code in LOUD)
