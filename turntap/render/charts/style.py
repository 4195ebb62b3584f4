"""How every chart looks. Lengths are in inches."""

import textwrap
from typing import Any
from unicodedata import east_asian_width

from turntap.classify.verdict import Outcome
from turntap.render.charts.palette import OUTCOME_COLOURS

WIDTH = 7.0  # of a paper's text, over both columns
LINE = 0.145
INK, MUTED, FAINT, STRIPE = "#1c2128", "#636c76", "#dde1e6", "#f3f4f6"
GOOD, BAD = OUTCOME_COLOURS[Outcome.NATIVE_CALL], OUTCOME_COLOURS[Outcome.REJECTION]

SETTINGS: dict[str, Any] = {
    "font.size": 8,
    "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],  # matplotlib brings the first
    "text.color": INK,
    "text.parse_math": False,  # a name may hold dollar signs
    "axes.edgecolor": FAINT,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.titlesize": 8,
    "axes.titlepad": 8,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "grid.color": FAINT,
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "legend.frameon": False,
    "legend.borderpad": 0,
    "legend.borderaxespad": 0,
    "legend.columnspacing": 1.4,
    "legend.handletextpad": 0.5,
    "savefig.dpi": 300,
    "savefig.bbox": "tight",
    "savefig.pad_inches": 0.05,
    "svg.fonttype": "none",  # text stays text, in any script that the reader's fonts have
    "pdf.fonttype": 42,  # publishers refuse Type 3
}

_MOST_LINES = 3
_END = 500  # characters: more than the lines can hold


def wrapped(name: str, columns: int) -> str:
    """A name on a few lines. One that is too long loses its middle, since names often differ at the end."""
    ends = name if len(name) <= 2 * _END else name[:_END] + name[-_END:]
    text = "".join(
        each if each.isprintable() else ascii(each)[1:-1] for each in ends
    )  # XML allows few others
    wide = sum(east_asian_width(each) in "WF" for each in text)
    lines = textwrap.wrap(text, columns * len(text) // (len(text) + wide)) if text else []
    if len(lines) > _MOST_LINES:
        lines[_MOST_LINES - 1 :] = ["…" + text[1 - len(lines[0]) :]]
    return "\n".join(lines)


def height_of(text: str) -> float:
    return LINE * len(text.splitlines())
