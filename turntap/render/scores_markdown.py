"""Scores as Markdown."""

from collections.abc import Iterator

from turntap.analysis.scores import Scores
from turntap.render import scores_words as words
from turntap.render.markdown import document, heading, paragraph, prose, table


def scores_markdown(scores: Scores, *, every: bool) -> str:
    return document(_blocks(scores, every))


def _blocks(scores: Scores, every: bool) -> Iterator[str]:
    yield heading(1, f"Scores of {scores.run}")
    rows = (
        [group.arm, words.label(group), *words.cells(scores, group)] for group in words.shown_groups(scores)
    )
    yield table(["arm", "category", *words.headings(scores)], rows)
    yield paragraph(words.LEGEND)
    missed, more = words.misses(scores, every=every)
    if missed:
        yield heading(2, "Misses")
        listed = ([row.arm, row.case, *words.what_went_wrong(row)] for row in missed)
        yield table(["arm", "case", "failures", "evidence"], listed)
        yield paragraph(more)
    for note in words.notes(scores):
        yield heading(2, note.headline)
        yield "\n".join(f"- {prose(line)}" for line in note.lines)
