"""The cross-stack table."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from turntap.cli.output import print_trimmed, table
from turntap.render import markdown
from turntap.render.notes import print_note
from turntap.replay.checks import CHECKS, Answer
from turntap.replay.probe import Probed
from turntap.text import one_line

_WORDS = {True: ("yes", "green"), False: ("no", "red"), None: ("?", "dim")}


def print_probes(console: Console, results: Sequence[Probed]) -> None:
    grid = table("", *("\n".join(_heading(result)) + " " for result in results))
    grid.columns[0].no_wrap = True
    for name, check in CHECKS.items():
        answers = [result.answers[name] for result in results]
        grid.add_row(check.title, *(Text(_cell(answer), _WORDS[answer.holds][1]) for answer in answers))
    print_trimmed(console, grid)
    for result in results:
        faults = (answer.evidence for answer in result.answers.values() if answer.holds is False)
        if evidence := list(dict.fromkeys(faults)):
            console.print(Text(f"\n{one_line(result.upstream)}, {one_line(result.model)}:", "blue"))
            for sentence in evidence:
                print_note(console, one_line(sentence, 400), label="- ")


def probes_markdown(results: Sequence[Probed]) -> str:
    rows = (
        [check.title, *(_cell(result.answers[name]) for result in results)] for name, check in CHECKS.items()
    )
    return markdown.table(["check", *(", ".join(_heading(result)) for result in results)], rows)


def _heading(result: Probed) -> list[str]:
    stack = " ".join(filter(None, (result.stack.name, result.stack.version)))
    named = [] if result.upstream == result.stack.name else [result.upstream.rpartition("://")[2]]
    return [one_line(line, 60) for line in (*named, stack, result.model)]


def _cell(answer: Answer) -> str:
    return _WORDS[answer.holds][0] + (f" ({answer.note})" if answer.note else "")
