"""A report as one page that needs no other file. Its words and tables are those of the Markdown views."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING, NamedTuple

from jinja2 import Environment, StrictUndefined
from markdown_it import MarkdownIt

from turntap.analysis.diagnosis import Diagnoses
from turntap.render.charts.material import Material
from turntap.render.diagnosis_markdown import diagnoses_markdown
from turntap.render.report_markdown import report_markdown
from turntap.render.scores_markdown import scores_markdown
from turntap.render.sweep import curves_markdown
from turntap.text import counted, one_line
from turntap.version import __version__

if TYPE_CHECKING:
    from turntap.render.charts.images import Image

_UNFOLDED = 5  # diagnoses: more would bury the figures

# With no rule for HTML, links or images, nothing in a text can become one.
_MARKDOWN = MarkdownIt("zero").enable(["heading", "table", "list", "code", "backticks", "emphasis", "escape"])


class Section(NamedTuple):
    title: str
    figures: Sequence[str]  # SVG
    body: str  # HTML


def report_html(material: Material, found: Diagnoses, images: Sequence["Image"], notes: Sequence[str]) -> str:
    """`notes` are about figures that are not there."""
    report = material.report
    first, rest = found.diagnoses[:_UNFOLDED], found.diagnoses[_UNFOLDED:]
    source = files(__package__).joinpath("report.html.jinja").read_text(encoding="utf-8")
    template = Environment(autoescape=True, trim_blocks=True, undefined=StrictUndefined).from_string(source)
    return template.render(
        runs=one_line(", ".join(run.name for run in report.runs)),
        size=f"{counted(found.turns, 'turn')} in {counted(len(report.runs), 'run')}",
        version=__version__,
        diagnosis=_html(diagnoses_markdown(replace(found, diagnoses=first))),
        folded=len(rest),
        rest=_html(diagnoses_markdown(replace(found, diagnoses=rest, notes=()))),
        notes=notes,
        sections=list(_sections(material, images)),
    )


def _sections(material: Material, images: Sequence["Image"]) -> Iterator[Section]:
    def section(title: str, kind: str, markdown: str, part: int = 0) -> Section:
        figures = [_inline(image.content) for image in images if (image.kind, image.part) == (kind, part)]
        return Section(title, figures, _html(markdown))

    _, *pieces = re.split(r"(?m)^## (.*)$", report_markdown(material.report))
    own = [section(title, title.lower(), body) for title, body in zip(pieces[::2], pieces[1::2], strict=True)]
    yield from own[:-1]
    for part, scores in enumerate(material.scores):
        _, _, body = scores_markdown(scores, every=True).partition("\n")
        yield section(f"Scores of {one_line(scores.run)}", "scores", body, part)
    for part, sweep in enumerate(material.sweeps):
        yield section(f"Curves of {one_line(sweep.run)}", "sweep", curves_markdown(sweep), part)
    yield from own[-1:]  # the methods


def _html(markdown: str) -> str:
    html: str = _MARKDOWN.render(re.sub(r"(?m)^#+ ", "### ", markdown))
    html = re.sub(r"(?<=\w)/(?=\w)", "/<wbr>", html)  # a long arm's name may break between its parts
    return html.replace("<table>", '<div class="table"><table>').replace("</table>", "</table></div>")


def _inline(svg: bytes) -> str:
    """Without what belongs to a file, and without the ids of groups, which every figure repeats."""
    drawing = re.sub(r"(?s)\A.*?(?=<svg)|<metadata>.*?</metadata>", "", svg.decode())
    return re.sub(r'<g id="[^"]*"', "<g", drawing)
