"""Writes a report as one self-contained HTML page, from its Markdown and its charts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markdown_it import MarkdownIt

from turntap.analysis.diagnosis.build import Diagnoses
from turntap.render.charts.data import ChartData, ChartImage, DrawnCharts
from turntap.render.diagnosis import diagnoses_markdown
from turntap.render.report import report_markdown
from turntap.render.scores import scores_markdown
from turntap.render.sweep import curves_markdown
from turntap.text import counted, one_line
from turntap.version import __version__

_MAX_OPEN_DIAGNOSES = 5  # more would bury the charts, so the rest are folded away

# With no rule for HTML, links or images, nothing in a text can become one.
_MARKDOWN = MarkdownIt("zero").enable(["heading", "table", "list", "code", "backticks", "emphasis", "escape"])


class _HtmlSection(NamedTuple):
    title: str
    charts: Sequence[str]  # SVG
    body: str  # HTML


def report_html(data: ChartData, found: Diagnoses, charts: DrawnCharts) -> str:
    runs = data.report.runs
    first, rest = found.diagnoses[:_MAX_OPEN_DIAGNOSES], found.diagnoses[_MAX_OPEN_DIAGNOSES:]
    source = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = Environment(autoescape=True, trim_blocks=True, undefined=StrictUndefined).from_string(source)
    return template.render(
        runs=one_line(", ".join(run.name for run in runs)),
        size=f"{counted(found.turns, 'turn')} in {counted(len(runs), 'run')}",
        version=__version__,
        diagnosis=_to_html(diagnoses_markdown(replace(found, diagnoses=first))),
        folded=len(rest),
        rest=_to_html(diagnoses_markdown(replace(found, diagnoses=rest, notes=(), tasks=()))),
        notes=charts.notes,
        sections=list(_build_sections(data, charts.images)),
    )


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
    html: str = _MARKDOWN.render(re.sub(r"(?m)^#+ ", "### ", markdown))
    html = re.sub(r"(?<=\w)/(?=\w)", "/<wbr>", html)  # a long arm's name may break between its parts
    return html.replace("<table>", '<div class="table"><table>').replace("</table>", "</table></div>")


def _inline_svg(svg: bytes) -> str:
    """Strip an SVG file's header and metadata, and the group ids that would repeat in every chart."""
    drawing = re.sub(r"(?s)\A.*?(?=<svg)|<metadata>.*?</metadata>", "", svg.decode())
    return re.sub(r'<g id="[^"]*"', "<g", drawing)
