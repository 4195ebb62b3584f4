"""Draws the charts that have a row for each group: rates, scores and outcomes. Lengths are in inches."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import PercentFormatter

from turntap.analysis.report.group import ReportGroup
from turntap.analysis.scoring import ScoreGroup
from turntap.analysis.statistics import NOT_MEASURED, Rate, percent
from turntap.classify.catalogue import FindingCode
from turntap.classify.verdict import Outcome
from turntap.render.charts.style import FAINT, GOOD, INK, MUTED, OUTCOME_COLOURS, STRIPE, WIDTH, wrap_name
from turntap.text import counted

_LABEL_CHARACTERS, _HEADING_CHARACTERS = 30, 105
_SHORT_LABEL_CHARACTERS = 18  # beside three panels
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.066, 0.145
_INDENT, _PADDING = 0.12, 0.085
_TOP_MARGIN, _BOTTOM_MARGIN, _RIGHT_MARGIN = 0.25, 0.25, 0.62
_HALF_BAR = 0.085  # half the height of a bar
_DIGIT_SHARE = 0.016  # the share of a bar that one digit needs
_MAX_LEGEND_COLUMNS = 6


class RowName(NamedTuple):
    heading: str  # printed once above the consecutive rows that share it
    label: str


class _RowFrame(NamedTuple):
    figure: Figure
    panels: list[Axes]  # side by side, each from 0 to 1 across
    row_ys: list[float]  # the middle of each row, measured down any panel


def rates_chart(rows: Sequence[tuple[RowName, ReportGroup]]) -> Figure:
    columns = {
        "Healthy": [group.healthy or "no reply seen" for _, group in rows],
        "Fidelity": [group.fidelity or _explain_missing_rate(group) for _, group in rows],
        "Call validity": [group.call_validity or _explain_missing_rate(group) for _, group in rows],
    }
    return _interval_chart([name for name, _ in rows], columns)


def tasks_chart(rows: Sequence[tuple[RowName, ReportGroup]]) -> Figure:
    columns = {
        "Task success": [group.task_success or "no play" for _, group in rows],
        "Healthy": [group.healthy or "no reply seen" for _, group in rows],
    }
    return _interval_chart([name for name, _ in rows], columns)


def scores_chart(rows: Sequence[tuple[RowName, ScoreGroup]]) -> Figure:
    cells = [group.score or ("no answer" if group.unanswered else "not sent") for _, group in rows]
    return _interval_chart([name for name, _ in rows], {"Cases passed": cells})


def outcomes_chart(rows: Sequence[tuple[RowName, ReportGroup]]) -> Figure:
    """Draw each group's outcomes as shares of a bar."""
    frame = _draw_frame([name for name, _ in rows], ["Share of turns"])
    [panel] = frame.panels
    for y, (_, group) in zip(frame.row_ys, rows, strict=True):
        start = 0.0
        for outcome, count in group.outcomes.items():
            if not count:
                continue
            share, colour, text = count / group.turns, OUTCOME_COLOURS[outcome], f"{count:,}"
            panel.add_artist(Rectangle((start, y - _HALF_BAR), share, 2 * _HALF_BAR, facecolor=colour))
            if share > _DIGIT_SHARE * (len(text) + 1):
                ink = _contrasting_ink(colour)
                panel.text(start + share / 2, y, text, ha="center", va="center_baseline", size=7, color=ink)
            start += share
        _annotate_row(panel, y, counted(group.turns, "turn"), MUTED)
    seen = [outcome for outcome in Outcome if any(group.outcomes[outcome] for _, group in rows)]
    keys = [Patch(facecolor=OUTCOME_COLOURS[outcome], label=outcome) for outcome in seen]
    ncols = len(keys) if len(keys) <= _MAX_LEGEND_COLUMNS else math.ceil(len(keys) / 2)
    frame.figure.legend(
        handles=keys, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=ncols, handlelength=1
    )
    return frame.figure


def _contrasting_ink(background: str) -> str:
    """Never INK, which a page's dark theme replaces while the bar keeps its colour."""
    red, green, blue = to_rgb(background)
    return "black" if 0.3 * red + 0.59 * green + 0.11 * blue > 0.55 else "white"


def _explain_missing_rate(group: ReportGroup) -> str:
    if not group.turns:
        return "no request"
    if group.fidelity:
        return "not checked" if group.unjudged else "no calls"
    reason = max(group.left_out, key=group.left_out.__getitem__)
    if reason == "unanswered":
        return "refused" if 2 * group.outcomes[Outcome.REJECTION] > group.left_out[reason] else "no answer"
    if reason == "prompt_lost":
        return "tools dropped" if FindingCode.TOOLS_DROPPED in group.findings else "prompt cut"
    return "no tools"


def _interval_chart(names: Sequence[RowName], columns: dict[str, list[Rate | str]]) -> Figure:
    """Draw each rate as a point with its interval. A string says why there is no rate, and gets no point."""
    frame = _draw_frame(names, [f"{title} (95% interval)" for title in columns])
    for panel, cells in zip(frame.panels, columns.values(), strict=True):
        for y, cell in zip(frame.row_ys, cells, strict=True):
            if isinstance(cell, str):
                panel.axhspan(y - _HALF_BAR, y + _HALF_BAR, -0.01, 1.01, facecolor=STRIPE, clip_on=False)
                reason = f"{NOT_MEASURED}: {cell}"
                panel.text(0.5, y, reason, ha="center", va="center_baseline", size=7, color=MUTED)
            else:
                ends = [cell.ci_low, cell.ci_high]
                panel.plot(ends, [y, y], color=GOOD, alpha=0.4, linewidth=2.5, solid_capstyle="butt")
                panel.plot(cell.episode_mean, y, "o", color=GOOD, markersize=4.5, clip_on=False)
                _annotate_row(panel, y, percent(cell.episode_mean))
    return frame.figure


def _annotate_row(panel: Axes, y: float, text: str, colour: str = INK) -> None:
    panel.annotate(text, (1, y), (7, 0), textcoords="offset points", va="center", color=colour)


def _draw_frame(names: Sequence[RowName], titles: Sequence[str]) -> _RowFrame:
    """Draw the rows' headings and labels, and an empty panel for each title."""
    is_crowded = len(titles) > 2
    headings, labels, spans, depth = [], [], [], 0.0
    for heading, rows in groupby(names, key=lambda name: name.heading):
        text = wrap_name(heading, _HEADING_CHARACTERS)
        if text:
            headings.append((depth + _PADDING, text))
            depth += _LINE_HEIGHT * len(text.splitlines()) + 1.3 * _PADDING
        top = depth
        for row in rows:
            text = wrap_name(row.label, _SHORT_LABEL_CHARACTERS if is_crowded else _LABEL_CHARACTERS)
            row_height = _LINE_HEIGHT * max(len(text.splitlines()), 1) + _PADDING
            labels.append((depth + row_height / 2, text))
            depth += row_height
        spans.append((top, depth))

    height = _TOP_MARGIN + depth + _BOTTOM_MARGIN
    figure = Figure(figsize=(WIDTH, height))
    longest_label = max(len(line) for _, text in labels for line in text.split("\n"))
    left = 2 * _INDENT + _CHARACTER_WIDTH * max(longest_label, 8)
    pitch = (WIDTH - left) / len(titles)
    ticks, panels = [0, 0.25, 0.5, 0.75, 1], []
    for index, title in enumerate(titles):
        x, width = left + index * pitch, pitch - _RIGHT_MARGIN
        box = (x / WIDTH, _BOTTOM_MARGIN / height, width / WIDTH, depth / height)
        panel = figure.add_axes(box, xlim=(0, 1), ylim=(depth, 0), yticks=[], frame_on=False)
        panel.set_title(title)
        panel.set_xticks(ticks[::2] if is_crowded else ticks)
        panel.xaxis.set_major_formatter(PercentFormatter(1))
        for top, bottom in spans:  # so that no line runs through a heading
            panel.vlines(ticks, top, bottom, FAINT, linewidth=0.6, zorder=0, clip_on=False)
        panels.append(panel)
    for y, text in headings:
        figure.text(0, 1 - (_TOP_MARGIN + y) / height, text, va="top", color=MUTED)
    label_x = (left - _INDENT) / WIDTH
    for y, text in labels:  # aligned to the panel, so that wide letters grow away from it
        figure.text(label_x, 1 - (_TOP_MARGIN + y) / height, text, va="center", ha="right", color=INK)
    return _RowFrame(figure, panels, [y for y, _ in labels])
