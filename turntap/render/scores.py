"""Scores in the terminal."""

from rich.console import Console
from rich.text import Text

from turntap.analysis.scores import ALL, Scores
from turntap.classify.describe import SHORT_ID
from turntap.render import scores_words as words
from turntap.render.grid import FAULT, Row, counted_items, print_grid
from turntap.render.notes import print_note, print_warning
from turntap.text import one_line


def print_summary(console: Console, scores: Scores) -> None:
    _print_table(console, scores)
    _print_notes(console, scores)
    if words.misses(scores, every=True)[0]:
        console.print()
        print_note(console, f"`turntap score {scores.run}` lists the misses.", "dim")


def print_scores(console: Console, scores: Scores, *, every: bool) -> None:
    _print_table(console, scores)
    print_note(console, words.LEGEND, "dim")
    tallies = [
        Row(label, items=counted_items(counts), section=group.arm if len(words.totals(scores)) > 1 else "")
        for group in words.totals(scores)
        for label, counts in (("failures", group.failures), ("repairs", group.repairs))
        if counts
    ]
    if tallies:
        console.print()
        print_grid(console, ("",), tallies)
    _print_misses(console, scores, every)
    _print_notes(console, scores)


def _print_table(console: Console, scores: Scores) -> None:
    rows = []
    for group in words.shown_groups(scores):
        cases, score, *rates = words.cells(scores, group)
        if group.score:  # so that the percent signs line up
            score = " " * (3 - score.index("%")) + score
        style = "bold" if group.category is ALL else ""
        rows.append(
            Row(words.label(group), [Text(each, style) for each in (cases, score, *rates)], section=group.arm)
        )
    print_grid(console, ("", *words.headings(scores)), rows)


def _print_misses(console: Console, scores: Scores, every: bool) -> None:
    rows, more = words.misses(scores, every=every)
    if rows:
        console.print()
        console.print("Misses", style="bold")
    arm = None if len(words.totals(scores)) > 1 else next((row.arm for row in rows), None)
    for row in rows:
        if row.arm != arm:
            arm = row.arm
            console.print(Text(one_line(arm, 400), "blue"))
        tags, evidence = words.what_went_wrong(row)
        parts = (row.turn.id[:SHORT_ID], "dim"), "  ", one_line(row.case), "  ", (tags, FAULT)
        console.print(Text.assemble("  ", *parts), soft_wrap=True)
        print_note(console, evidence, label=" " * (SHORT_ID + 4))
    if more:
        print_note(console, more, "dim", label="  ")


def _print_notes(console: Console, scores: Scores) -> None:
    for at, note in enumerate(words.notes(scores)):
        if not at:
            console.print()
        print_warning(console, note.headline, note.lines, loud=note.loud)
