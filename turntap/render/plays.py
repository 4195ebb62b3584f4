"""Lists a study's plays, with or without what the harness printed."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from turntap.classify.plays import TaskResult
from turntap.render import markdown
from turntap.render.terminal import GridRow, print_grid
from turntap.text import duration, one_line, printable

_HEADINGS = ("play", "result", "exit status>", "ended", "time>")


def _cells(result: TaskResult) -> list[str]:
    status = "-" if result.exit_status is None else str(result.exit_status)
    seconds = duration(result.ended - result.started)
    return ["succeeded" if result.succeeded else "failed", status, result.ending, seconds]


def print_plays(console: Console, results: Sequence[TaskResult]) -> None:
    rows = []
    for result in results:
        verdict, *cells = _cells(result)
        coloured = Text(verdict, "green" if result.succeeded else "red")
        rows.append(GridRow(result.episode_label, [coloured, *cells], (), f"{result.run}:{result.arm}"))
    print_grid(console, _HEADINGS, rows)


def print_outputs(console: Console, results: Sequence[TaskResult]) -> None:
    """Print each play's task and output, with any control characters spelt out."""
    for index, result in enumerate(results):
        verdict, status, ending, seconds = _cells(result)
        title = f"{result.run}:{result.arm} {result.episode_label}"
        console.print(Text("\n" * bool(index) + one_line(title, 400), "blue"), soft_wrap=True)
        facts = f"{verdict} · exit status {status} · {ending} · {seconds}\ntask: {one_line(result.task, 400)}"
        console.print(Text(facts, "dim"), soft_wrap=True)
        print(_shown_output(result))


def _shown_output(result: TaskResult) -> str:
    return printable(result.output.replace("\r\n", "\n")).rstrip("\n") or "(no output)"


def plays_markdown(results: Sequence[TaskResult], *, with_output: bool) -> str:
    rows = ([f"{each.run}:{each.arm}", each.episode_label, *_cells(each)] for each in results)
    blocks = [markdown.table(("arm", *_HEADINGS), rows)]
    for each in results if with_output else ():
        title = markdown.heading(3, f"{each.run}:{each.arm} {each.episode_label}")
        blocks += [title, markdown.code_block(_shown_output(each))]
    return markdown.document(blocks)
