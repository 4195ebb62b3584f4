"""The frame of a chart with a row for each thing, under headings, and panels side by side."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from turntap.render.charts.style import FAINT, INK, MUTED, WIDTH, height_of, wrapped

_LABEL_COLUMNS, _HEADING_COLUMNS = 30, 105
_CHARACTER = 0.066
_INDENT, _PADDING = 0.12, 0.085
_ABOVE, _BELOW, _BESIDE = 0.25, 0.25, 0.62


class Name(NamedTuple):
    heading: str  # rows that follow one another under the same heading share it
    label: str


class Frame(NamedTuple):
    figure: Figure
    panels: list[Axes]  # from 0 to 1 across
    places: list[float]  # each row's, down any panel


def frame(names: Sequence[Name], titles: Sequence[str]) -> Frame:
    headings, labels, spans, depth = [], [], [], 0.0
    for heading, rows in groupby(names, key=lambda name: name.heading):
        if text := wrapped(heading, _HEADING_COLUMNS):
            headings.append((depth + _PADDING, text))
            depth += height_of(text) + 1.3 * _PADDING
        top = depth
        for row in rows:
            text = wrapped(row.label, _LABEL_COLUMNS)
            height = height_of(text or " ") + _PADDING
            labels.append((depth + height / 2, text))
            depth += height
        spans.append((top, depth))

    whole = _ABOVE + depth + _BELOW
    figure = Figure(figsize=(WIDTH, whole))
    longest = max(len(line) for _, text in labels for line in text.split("\n"))
    left = 2 * _INDENT + _CHARACTER * max(longest, 8)
    each = (WIDTH - left) / len(titles)
    panels = []
    for at, title in enumerate(titles):
        box = ((left + at * each) / WIDTH, _BELOW / whole, (each - _BESIDE) / WIDTH, depth / whole)
        panel = figure.add_axes(box, xlim=(0, 1), ylim=(depth, 0), yticks=[], frame_on=False)
        panel.set_title(title)
        panel.set_xticks(ticks := [0, 0.25, 0.5, 0.75, 1])
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        for top, bottom in spans:  # so that no line runs through a heading
            panel.vlines(ticks, top, bottom, FAINT, linewidth=0.6, zorder=0, clip_on=False)
        panels.append(panel)
    for down, text in headings:
        figure.text(0, 1 - (_ABOVE + down) / whole, text, va="top", color=MUTED)
    for down, text in labels:  # set against the panel, so that wide letters grow away from it
        figure.text(
            (left - _INDENT) / WIDTH, 1 - (_ABOVE + down) / whole, text, va="center", ha="right", color=INK
        )
    return Frame(figure, panels, [down for down, _ in labels])


def beside(panel: Axes, place: float, text: str, colour: str = INK) -> None:
    """A row's figure, to the right of the panel."""
    panel.annotate(text, (1, place), (7, 0), textcoords="offset points", va="center", color=colour)
