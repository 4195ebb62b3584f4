"""Builds LaTeX tables from plain text, which is escaped so that it can never become a command.

The output is ASCII, and needs the packages booktabs and graphicx.
"""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from turntap.text import one_line

PREAMBLE_NOTE = r"% Needs \usepackage{booktabs,graphicx}."

_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",  # the default font has other signs in the places of these four
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # a row that began with either of these two would be read as an option of the rule before it
    "*": "{*}",
    "–": "--",
    "·": r"\textperiodcentered{}",
    "†": r"\dag{}",
    "…": r"\ldots{}",
}
_SPECIAL = re.compile(rf"[{re.escape(''.join(_ESCAPES))}]|-(?=-)|[^ -~]")
_ACCENTS = {
    "\u0300": "`",
    "\u0301": "'",
    "\u0302": "^",
    "\u0303": "~",
    "\u0308": '"',
    "\u030c": "v",
    "\u0327": "c",
}


def escape(text: str) -> str:
    """Return ASCII that prints as the text. A character that pdfLaTeX may lack prints as its code, as U+4E2D."""
    return _SPECIAL.sub(lambda found: _spell(found[0]), one_line(text, len(text) * 6 + 1))


def _spell(character: str) -> str:
    if character == "-":
        return "-{}"  # two would join into a dash
    if character in _ESCAPES:
        return _ESCAPES[character]
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    return f"{{[}}U+{ord(character):04X}]"


def comment(text: str) -> str:
    return f"% {one_line(text, 1000).encode('ascii', 'backslashreplace').decode()}"


def table(caption: str, headings: Sequence[str], sections: Iterable[Iterable[Sequence[str]]]) -> str:
    """Return a floating table, with a rule above each section of rows. A heading that ends in `>` is of numbers."""
    columns = "".join("r" if heading.endswith(">") else "l" for heading in headings)
    lines = [r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{escape(caption)}}}"]
    lines += [
        _SHRINK_TO_FIT,
        rf"\begin{{tabular}}{{{columns}}}",
        r"\toprule",
        _row(each.rstrip(">") for each in headings),
    ]
    for rows in sections:
        lines += [r"\midrule", *map(_row, rows)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}}", r"\end{table}"])


def _row(cells: Iterable[str]) -> str:
    return " & ".join(map(escape, cells)) + r" \\"
