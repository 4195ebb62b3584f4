"""Draws every chart of a report, and saves each as an image. The same data always gives the same bytes."""

import io
import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import matplotlib.style
from matplotlib.figure import Figure

from turntap.analysis.report.build import Report
from turntap.analysis.report.group import ReportGroup
from turntap.analysis.scoring import RunScores, ScoreGroup
from turntap.render.charts.data import ChartData, ChartImage, DrawnCharts
from turntap.render.charts.row_charts import RowName, outcomes_chart, rates_chart, scores_chart, tasks_chart
from turntap.render.charts.style import MATPLOTLIB_SETTINGS
from turntap.render.charts.sweep_chart import sweep_chart
from turntap.render.scores import category_label

T = TypeVar("T")

MAX_ROWS = 32  # with their headings, they fill a page
MAX_CHARTS = 12  # of one kind
_NO_DATE: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


def draw_charts(data: ChartData, image_format: str) -> DrawnCharts:
    """Draw the charts as svg, png or pdf."""
    images, notes = [], []
    with warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing|.* does not support .* natively")
        for kind, charts in _plan_charts(data).items():
            for number, (part, draw) in enumerate(charts[:MAX_CHARTS], 1):
                name = kind if number == 1 else f"{kind}-{number}"
                images.append(ChartImage(name, kind, part, _save_chart(draw, name, image_format)))
            if len(charts) > MAX_CHARTS:
                drawn = f"{MAX_CHARTS} of the {len(charts):,} charts of {kind}"
                notes.append(f"Only {drawn} are drawn. Name fewer runs or arms.")
    if image_format != "svg" and any("Glyph" in str(warning.message) for warning in caught):
        notes.append("The font lacks some characters of the names. Use --format svg to keep them.")
    return DrawnCharts(images, notes)


def _save_chart(draw: Callable[[], Figure], name: str, image_format: str) -> bytes:
    file = io.BytesIO()
    # The salt fixes an SVG's ids, and keeps them apart from those of the other charts on a page.
    with matplotlib.style.context(["default", MATPLOTLIB_SETTINGS, {"svg.hashsalt": name}]):
        draw().savefig(file, format=image_format, metadata=_NO_DATE[image_format])
    return file.getvalue()


def _plan_charts(data: ChartData) -> dict[str, list[tuple[int, Callable[[], Figure]]]]:
    """Return, for each kind of chart, the part of the data that each chart shows and how to draw it."""
    groups = _group_rows(data.report)
    group_pages, task_pages = _paginate(groups), _paginate([row for row in groups if row[1].plays])
    return {
        "tasks": [(0, partial(tasks_chart, page)) for page in task_pages],
        "rates": [(0, partial(rates_chart, page)) for page in group_pages],
        "outcomes": [(0, partial(outcomes_chart, page)) for page in group_pages],
        "scores": [
            (part, partial(scores_chart, page))
            for part, scores in enumerate(data.scores)
            for page in _paginate(_score_rows(scores))
        ],
        "sweep": [
            (part, partial(sweep_chart, curve, sweep.hold))
            for part, sweep in enumerate(data.sweeps)
            for curve in sweep.curves
        ],
    }


def _paginate(rows: Sequence[T]) -> list[Sequence[T]]:
    """Split rows into pages of about equal length, so that the last is not nearly empty."""
    pages = math.ceil(len(rows) / MAX_ROWS)
    return [rows[len(rows) * page // pages : len(rows) * (page + 1) // pages] for page in range(pages)]


def _group_rows(report: Report) -> list[tuple[RowName, ReportGroup]]:
    """Name each group, and put the channels of one model on one server together, to be compared."""
    if report.by:
        return [(RowName("", group.name), group) for group in report.groups]
    by_heading: dict[str, list[tuple[RowName, ReportGroup]]] = {}
    for group in report.groups:
        server, channel, variant = str(group.arm).rpartition(f"/{group.channel}")
        heading = " · ".join(filter(None, [group.run, server, *group.stacks]))
        by_heading.setdefault(heading, []).append((RowName(heading, (channel + variant).lstrip("/")), group))
    return [row for rows in by_heading.values() for row in rows]


def _score_rows(scores: RunScores) -> list[tuple[RowName, ScoreGroup]]:
    return [(RowName(f"{scores.run} · {group.arm}", category_label(group)), group) for group in scores.groups]
