"""The list of runs."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from turntap.cli.formats import Record
from turntap.render import markdown
from turntap.text import one_line

_LINE = "{:<11}  {:<9}  {:>8}  {:>9}  "


def print_runs(console: Console, runs: Sequence[Record]) -> None:
    """Names come last, so that a long one stays whole."""
    if runs:
        heading = _LINE.format("created", "kind", "episodes", "turns") + "run and arms"
        console.print(heading, style="bold", soft_wrap=True)
    for run in runs:
        figures = _LINE.format(*_cells(run))
        line = Text.assemble(figures, (one_line(run["run"]), "blue"), (_lost(run), "bold red"))
        console.print(line, soft_wrap=True)
        for arm in run["arms"]:
            print(" " * len(figures), "", one_line(arm))


def runs_markdown(runs: Sequence[Record]) -> str:
    rows = ([run["run"] + _lost(run), *_cells(run), ", ".join(run["arms"])] for run in runs)
    return markdown.table(("run", "created", "kind", "episodes>", "turns>", "arms"), rows)


def _cells(run: Record) -> list[str]:
    created = time.strftime("%m-%d %H:%M", time.localtime(run["created"]))
    return [created, one_line(run["kind"]), f"{run['episodes']:,}", f"{run['turns']:,}"]


def _lost(run: Record) -> str:
    return f" (+{run['lost']:,} LOST)" if run["lost"] else ""
