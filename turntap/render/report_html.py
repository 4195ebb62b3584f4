"""Writes a report as one self-contained HTML page, from its Markdown and its charts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from itertools import pairwise
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markdown_it import MarkdownIt
from markdown_it.token import Token

from turntap.analysis.diagnosis.build import Diagnoses
from turntap.analysis.report.build import Report
from turntap.analysis.report.group import ReportGroup
from turntap.analysis.statistics import NOT_MEASURED, format_interval, percent
from turntap.classify.verdict import Outcome
from turntap.render.charts.data import ChartData, ChartImage, DrawnCharts
from turntap.render.charts.style import FAINT, INK, MUTED, OUTCOME_COLOURS, STRIPE
from turntap.render.diagnosis import diagnoses_markdown
from turntap.render.report import report_markdown
from turntap.render.scores import scores_markdown
from turntap.render.sweep import curves_markdown
from turntap.text import counted, one_line
from turntap.version import __version__

_MAX_OPEN_DIAGNOSES = 5  # more would bury the charts, so the rest are folded away
_MAX_MAIN_RATES = 6  # more would bury the diagnosis
_LONG_CELL = 32  # characters. On a phone, a longer cell gets a line of its own.
# The colours of a chart that follow the page's theme, each with its variable in the page's style.
_THEMED = {INK: "ink", MUTED: "muted", FAINT: "line", STRIPE: "wash"}
_THEMED_SHAPES = _THEMED | {"#ffffff": "page", OUTCOME_COLOURS[Outcome.RETRY_EXHAUSTION]: "darkest"}

# With no rule for HTML, links or images, nothing in a text can become one.
_MARKDOWN = MarkdownIt("zero").enable(["heading", "table", "list", "code", "backticks", "emphasis", "escape"])


class _HtmlSection(NamedTuple):
    title: str
    charts: Sequence[str]  # SVG
    body: str  # HTML


class _MainRate(NamedTuple):
    group: str
    mean: str
    words: str


def report_html(data: ChartData, found: Diagnoses, charts: DrawnCharts) -> str:
    runs = data.report.runs
    first, rest = found.diagnoses[:_MAX_OPEN_DIAGNOSES], found.diagnoses[_MAX_OPEN_DIAGNOSES:]
    source = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = Environment(autoescape=True, trim_blocks=True, undefined=StrictUndefined).from_string(source)
    return template.render(
        runs=one_line(", ".join(run.name for run in runs)),
        size=f"{counted(found.turns, 'turn')} in {counted(len(runs), 'run')}",
        version=__version__,
        main_rates=list(map(_main_rate, data.report.groups[:_MAX_MAIN_RATES])),
        about_main_rates=_describe_main_rates(data.report),
        diagnosis=_to_html(diagnoses_markdown(replace(found, diagnoses=first))),
        folded=len(rest),
        rest=_to_html(
            diagnoses_markdown(replace(found, diagnoses=rest, notes=(), tasks=(), server_changes=()))
        ),
        notes=charts.notes,
        sections=list(_build_sections(data, charts.images)),
    )


def _main_rate(group: ReportGroup) -> _MainRate:
    label, rate = ("task success", group.task_success) if group.plays else ("healthy", group.healthy)
    name = one_line(group.name, 400)
    if rate is None:
        return _MainRate(name, "", f"{label}: {NOT_MEASURED}")
    return _MainRate(name, percent(rate.episode_mean), f"{label} ({format_interval(rate)})")


def _describe_main_rates(report: Report) -> str:
    if not report.groups:
        return ""
    hidden, headlines = (
        len(report.groups) - _MAX_MAIN_RATES,
        {each.headline: each for each in report.warnings},
    )
    sentences = [
        "In brackets are 95% intervals.",
        f"The tables have {counted(hidden, 'more group')}." if hidden > 0 else "",
        *(headline for headline, warning in headlines.items() if warning.blocking),
        f"See the {counted(len(headlines), 'warning')} under Rates." if headlines else "",
    ]
    return " ".join(filter(None, sentences))


def _build_sections(data: ChartData, images: Sequence[ChartImage]) -> Iterator[_HtmlSection]:
    """Yield the sections of the Markdown report, with scores and sweeps before its last one, Methods."""

    def section(title: str, kind: str, markdown: str, part: int = 0) -> _HtmlSection:
        charts = [_inline_svg(image.content) for image in images if (image.kind, image.part) == (kind, part)]
        return _HtmlSection(title, charts, _to_html(markdown))

    _, *pieces = re.split(r"(?m)^## (.*)$", report_markdown(data.report))
    own = [section(title, title.lower(), body) for title, body in zip(pieces[::2], pieces[1::2], strict=True)]
    yield from own[:-1]
    for part, scores in enumerate(data.scores):
        _title, _, body = scores_markdown(scores, full=True).partition("\n")
        yield section(f"Scores of {one_line(scores.run)}", "scores", body, part)
    for part, sweep in enumerate(data.sweeps):
        yield section(f"Curves of {one_line(sweep.run)}", "sweep", curves_markdown(sweep), part)
    yield from own[-1:]


def _to_html(markdown: str) -> str:
    tokens = _MARKDOWN.parse(re.sub(r"(?m)^#+ ", "### ", markdown))
    _name_columns(tokens)
    html: str = _MARKDOWN.renderer.render(tokens, _MARKDOWN.options, {})
    # A long arm's name may break between its parts, though not inside a tag.
    html = re.sub(r"(<[^>]*>)|(?<=\w)/(?=\w)", lambda found: found[1] or "/<wbr>", html)
    html = re.sub(r"(?<=% )\([\d.]+–[\d.]+\)(?=[^<>]*<)", r'<span class="interval">\g<0></span>', html)
    return html.replace("<table>", '<div class="table"><table>').replace("</table>", "</table></div>")


def _name_columns(tokens: Sequence[Token]) -> None:
    """Give each cell its column's name, which a phone shows beside it."""
    names: list[str] = []
    column = 0
    for token, inline in pairwise(tokens):
        text = "".join(child.content for child in inline.children or ())
        if token.type == "table_open":
            names = []
        elif token.type == "th_open":
            names.append(text)
        elif token.type == "td_open":
            token.attrSet("data-column", names[column])
            if len(text) > _LONG_CELL:
                token.attrSet("class", "long")
            column = (column + 1) % len(names)


def _follow_theme(tag: re.Match[str]) -> str:
    """Replace a tag's colours with the page's. White text stays, since it is on a bar that keeps its colour."""
    themed = _THEMED if tag[0].startswith(("<text", "<tspan")) else _THEMED_SHAPES
    return re.sub(
        r"#\w{6}\b", lambda each: f"var(--{themed[each[0]]})" if each[0] in themed else each[0], tag[0]
    )


def _inline_svg(svg: bytes) -> str:
    """Strip an SVG file's header and metadata, and the group ids that would repeat in every chart, and theme it."""
    drawing = re.sub(r"(?s)\A.*?(?=<svg)|<metadata>.*?</metadata>", "", svg.decode())
    return re.sub(r'<g id="[^"]*"', "<g", re.sub(r"<\w[^>]*>", _follow_theme, drawing))
