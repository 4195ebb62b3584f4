"""A colour for each outcome: those of the viewer's light theme, so that a page and a paper agree."""

import re
from importlib.resources import files

from turntap.classify.verdict import Outcome

_SHEET = files("turntap").joinpath("viewer/page/styles/outcomes.css").read_text(encoding="utf-8")
_FILL = re.compile(r'\[data-outcome="(\w+)"\]\s*\{\s*--fill:[^#;]*(#\w+)')

OUTCOME_COLOURS = {Outcome(name): colour for name, colour in _FILL.findall(_SHEET)}
