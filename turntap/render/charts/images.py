"""Every figure of a report, as files' contents. The same material gives the same bytes."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar

import matplotlib.style
from matplotlib.figure import Figure

from turntap.analysis.group import ReportGroup
from turntap.analysis.report import Report
from turntap.analysis.scores import ALL, Scores
from turntap.render.charts.curves import curve_chart
from turntap.render.charts.material import Material
from turntap.render.charts.outcomes import outcomes_chart
from turntap.render.charts.rates import rates_chart, scores_chart
from turntap.render.charts.rows import Name
from turntap.render.charts.style import SETTINGS

T = TypeVar("T")

MOST_ROWS = 32  # with their headings, they fill a page
MOST_FIGURES = 12  # of one kind
_UNDATED: dict[str, dict[str, Any]] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}


class Image(NamedTuple):
    name: str  # fit for a file: `rates`, then `rates-2`
    kind: str  # outcomes, rates, scores or sweep
    part: int  # which of the material's scores or sweeps it shows
    content: bytes


class Drawn(NamedTuple):
    images: list[Image]
    notes: list[str]  # on what the images lack


def draw(material: Material, form: str) -> Drawn:
    """`form` is svg, png or pdf."""
    drawn = Drawn([], [])
    with warnings.catch_warnings(record=True) as lacking:
        warnings.filterwarnings("always", "Glyph .* missing|.* does not support .* natively")
        for kind, charts in _charts(material).items():
            for number, (part, chart) in enumerate(charts[:MOST_FIGURES], 1):
                name = kind if number == 1 else f"{kind}-{number}"
                drawn.images.append(Image(name, kind, part, _saved(chart, name, form)))
            if len(charts) > MOST_FIGURES:
                drawn.notes.append(
                    f"Only {MOST_FIGURES} of the {len(charts):,} figures of {kind} are drawn. Name fewer runs or arms."
                )
    if form != "svg" and any("Glyph" in str(each.message) for each in lacking):
        drawn.notes.append("The font lacks some characters of the names. --format svg keeps them.")
    return drawn


def _saved(chart: Callable[[], Figure], name: str, form: str) -> bytes:
    file = io.BytesIO()
    # The salt fixes an SVG's ids, and keeps them apart from those of the other figures on a page.
    with matplotlib.style.context(["default", SETTINGS, {"svg.hashsalt": name}]):
        chart().savefig(file, format=form, metadata=_UNDATED[form])
    return file.getvalue()


def _charts(material: Material) -> dict[str, list[tuple[int, Callable[[], Figure]]]]:
    groups = list(_pages(_group_rows(material.report)))
    return {
        "rates": [(0, partial(rates_chart, page)) for page in groups],
        "outcomes": [(0, partial(outcomes_chart, page)) for page in groups],
        "scores": [
            (part, partial(scores_chart, page))
            for part, scores in enumerate(material.scores)
            for page in _pages(_score_rows(scores))
        ],
        "sweep": [
            (part, partial(curve_chart, curve, sweep.hold))
            for part, sweep in enumerate(material.sweeps)
            for curve in sweep.curves
        ],
    }


def _pages(rows: Sequence[T]) -> Iterator[Sequence[T]]:
    """Of about one length, so that the last is no stub."""
    pages = -(-len(rows) // MOST_ROWS)
    return (rows[len(rows) * page // pages : len(rows) * (page + 1) // pages] for page in range(pages))


def _group_rows(report: Report) -> list[tuple[Name, ReportGroup]]:
    """The channels of one model on one server stand together, to be compared."""
    if report.by:
        return [(Name("", group.name), group) for group in report.groups]
    families: dict[str, list[tuple[Name, ReportGroup]]] = {}
    for group in report.groups:
        served, channel, variant = str(group.arm).rpartition(f"/{group.channel}")
        heading = " · ".join(filter(None, [group.run, served, *group.stacks]))
        families.setdefault(heading, []).append((Name(heading, (channel + variant).lstrip("/")), group))
    return [row for rows in families.values() for row in rows]


def _score_rows(scores: Scores) -> list[tuple[Name, Any]]:
    return [
        (Name(f"{scores.run} · {group.arm}", "all" if group.category is ALL else str(group.category)), group)
        for group in scores.groups
    ]
