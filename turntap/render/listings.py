"""Lists runs and turns, in the terminal and in Markdown. Turns go a line at a time, so that any number fits."""

import sys
import time
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import SHORT_ID, describe_turn, format_turn_line
from turntap.render import markdown
from turntap.store.runs import Run
from turntap.store.store import Store
from turntap.text import duration, one_line
from turntap.wire.types import Json

RUN_COLUMNS = ("run", "kind", "created", "episodes", "turns", "exchanges", "lost", "arms")
_RUN_LINE_START = "{:<11}  {:<9}  {:>8}  {:>9}  "
NO_TURNS = "The recording is empty: it has no turns. Record some with `turntap run` or `turntap serve`."
_MAX_LABEL = 60
_TURN_HEADINGS = f"{'episode':<12}{'turn':<12}{'outcome':<18}latency  model, calls and faults"


def run_record(store: Store, run: Run) -> Json:
    """Return a run's JSON fields, from which every format is made."""
    totals = store.totals(run.name)
    values = (run.name, run.kind, run.created, totals.episodes, totals.turns, run.exchanges, run.lost)
    return dict(zip(RUN_COLUMNS, (*values, store.arms(run.name)), strict=True))


def print_runs(console: Console, runs: Sequence[Json]) -> None:
    """Print a line for each run and arm. Names come last, so that a long one stays whole."""
    if runs:
        heading = _RUN_LINE_START.format("created", "kind", "episodes", "turns") + "run and arms"
        console.print(heading, style="bold", soft_wrap=True)
    for run in runs:
        columns = _RUN_LINE_START.format(*_run_cells(run))
        line = Text.assemble(columns, (one_line(run["run"]), "blue"), (_describe_losses(run), "bold red"))
        console.print(line, soft_wrap=True)
        for arm in run["arms"]:
            print(" " * len(columns), "", one_line(arm))


def runs_markdown(runs: Sequence[Json]) -> str:
    rows = ([run["run"] + _describe_losses(run), *_run_cells(run), ", ".join(run["arms"])] for run in runs)
    return markdown.table(("run", "created", "kind", "episodes>", "turns>", "arms"), rows)


def _run_cells(run: Json) -> list[str]:
    created = time.strftime("%m-%d %H:%M", time.localtime(run["created"]))
    return [created, one_line(run["kind"]), f"{run['episodes']:,}", f"{run['turns']:,}"]


def _describe_losses(run: Json) -> str:
    return f" (+{run['lost']:,} LOST)" if run["lost"] else ""


def print_turns(console: Console, turns: Iterable[ClassifiedTurn]) -> None:
    colour = console.is_terminal and not console.no_color

    def styled(text: str, style: str) -> str:
        """Style text without rich's slow printing: interleaved runs may need a title at every line."""
        return console.get_style(style).render(text) if colour else text

    last_title = None
    for turn in turns:
        # The arms of a replay or a study follow one another, whereas a harness may switch models at every turn.
        title = f"{turn.run}:{turn.arm}" if turn.source_turn or turn.play else turn.run
        if title != last_title:
            gap = "" if last_title is None else "\n"
            print(f"{gap}run {styled(one_line(title), 'blue')}\n{styled(_TURN_HEADINGS, 'bold')}")
            last_title = title
        label = (
            f"  {styled(f'[{one_line(turn.episode_label, _MAX_LABEL)}]', 'dim')}"
            if turn.episode_label
            else ""
        )
        sys.stdout.write(f"{turn.episode[:SHORT_ID]}  {format_turn_line(turn, colour=colour)}{label}\n")


def turns_markdown(turns: Iterable[ClassifiedTurn]) -> Iterator[str]:
    headings = ("arm", "episode", "turn", "outcome", "latency>", "calls and faults")
    return markdown.table_lines(headings, map(_turn_cells, turns))


def _turn_cells(turn: ClassifiedTurn) -> list[str]:
    ids = [f"{turn.episode[:SHORT_ID]} {turn.episode_label or ''}", turn.id[:SHORT_ID]]
    return [f"{turn.run}:{turn.arm}", *ids, turn.outcome, duration(turn.latency), describe_turn(turn)]
