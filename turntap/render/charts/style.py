"""The colours, fonts and size that every chart shares, and the wrapping of long names."""

import re
import textwrap
from importlib.resources import files
from typing import Any
from unicodedata import east_asian_width

from turntap.classify.verdict import Outcome

# Outcomes take their colours from the viewer's light theme, so that the page and a paper agree.
_STYLESHEET = files("turntap").joinpath("viewer/page/styles/outcomes.css").read_text(encoding="utf-8")
_OUTCOME_FILL = re.compile(r'\[data-outcome="(\w+)"\]\s*\{\s*--fill:[^#;]*(#\w+)')
OUTCOME_COLOURS = {Outcome(name): colour for name, colour in _OUTCOME_FILL.findall(_STYLESHEET)}

WIDTH = 7.0  # inches: a paper's text, over both columns
INK, MUTED, FAINT, STRIPE = "#1c2128", "#636c76", "#dde1e6", "#f3f4f6"
GOOD, BAD = OUTCOME_COLOURS[Outcome.NATIVE_CALL], OUTCOME_COLOURS[Outcome.REJECTION]

MATPLOTLIB_SETTINGS: dict[str, Any] = {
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

_MAX_LINES = 3
_KEPT_AT_EACH_END = 500  # characters: more than the lines can hold


def wrap_name(name: str, columns: int) -> str:
    """Wrap a name on a few lines. A very long one loses its middle, since names often differ at the end."""
    if len(name) > 2 * _KEPT_AT_EACH_END:
        name = name[:_KEPT_AT_EACH_END] + name[-_KEPT_AT_EACH_END:]
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)  # as XML requires
    wide = sum(east_asian_width(char) in "WF" for char in text)
    lines = textwrap.wrap(text, columns * len(text) // (len(text) + wide)) if text else []
    if len(lines) > _MAX_LINES:
        lines[_MAX_LINES - 1 :] = ["…" + text[1 - len(lines[0]) :]]
    return "\n".join(lines)
