"""Lists the runs of a database, in the terminal and in Markdown."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from turntap.render import markdown
from turntap.store.runs import Run
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.types import Json

RUN_COLUMNS = ("run", "kind", "created", "episodes", "turns", "exchanges", "lost", "arms")
_LINE_START = "{:<11}  {:<9}  {:>8}  {:>9}  "


def run_record(store: Store, run: Run) -> Json:
    """Return a run's JSON fields, from which every format is made."""
    totals = store.totals(run.name)
    values = (run.name, run.kind, run.created, totals.episodes, totals.turns, run.exchanges, run.lost)
    return dict(zip(RUN_COLUMNS, (*values, store.arms(run.name)), strict=True))


def print_runs(console: Console, runs: Sequence[Json]) -> None:
    """Print a line for each run and arm. Names come last, so that a long one stays whole."""
    if runs:
        heading = _LINE_START.format("created", "kind", "episodes", "turns") + "run and arms"
        console.print(heading, style="bold", soft_wrap=True)
    for run in runs:
        columns = _LINE_START.format(*_cells(run))
        line = Text.assemble(columns, (one_line(run["run"]), "blue"), (_describe_losses(run), "bold red"))
        console.print(line, soft_wrap=True)
        for arm in run["arms"]:
            print(" " * len(columns), "", one_line(arm))


def runs_markdown(runs: Sequence[Json]) -> str:
    rows = ([run["run"] + _describe_losses(run), *_cells(run), ", ".join(run["arms"])] for run in runs)
    return markdown.table(("run", "created", "kind", "episodes>", "turns>", "arms"), rows)


def _cells(run: Json) -> list[str]:
    created = time.strftime("%m-%d %H:%M", time.localtime(run["created"]))
    return [created, one_line(run["kind"]), f"{run['episodes']:,}", f"{run['turns']:,}"]


def _describe_losses(run: Json) -> str:
    return f" (+{run['lost']:,} LOST)" if run["lost"] else ""
