"""Diagnoses and their verification in the terminal."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from turntap.analysis.diagnosis import Diagnoses, Diagnosis
from turntap.analysis.diagnosis.recovered import Recovered
from turntap.analysis.diagnosis.verification import Verification
from turntap.render import diagnosis_words as words
from turntap.render.grid import Row, counted_items, print_grid
from turntap.render.notes import beside, print_lines, print_note, print_warnings, prose_width, wrapped
from turntap.stacks.fixes import Step, ways_round
from turntap.text import one_line, printable

_MARGIN = 12
_MOST_RECOVERED_LINES, _MOST_RECOVERED = 12, 1000
_SHELL_WORD = re.compile(r"""(?:--\S+ (?!-)|> )?(?:'[^']*'|"[^"]*"|\S)+""")  # a flag stays with its value


def print_diagnoses(console: Console, found: Diagnoses, *, most: int | None = None) -> None:
    """Past the first `most`, they are only named."""
    width = prose_width(console)
    if not found.diagnoses:
        print_note(console, words.all_clear(found), "bold green" if found.turns else "")
    shown = found.diagnoses[:most]
    for at, diagnosis in enumerate(shown):
        print_lines(console, [*[Text()] * bool(at), *_diagnosis_lines(diagnosis, found, width)])
    if rest := found.diagnoses[len(shown) :]:
        others = ", ".join(f"{each.cause} ({each.turns:,})" for each in rest)
        print_lines(console, _field("also", wrapped(others, width - _MARGIN)))
    print_warnings(console, found.notes)


def print_top_diagnosis(console: Console, found: Diagnoses, run: str) -> None:
    """The last lines of a recording."""
    if found.turns:
        console.print()
        print_diagnoses(console, found, most=1)
    provable = any(any(ways_round(each.case)) for each in found.diagnoses)
    if provable or len(found.diagnoses) > 1:
        command = f"turntap diagnose {shlex.quote(one_line(run))}" + " --verify" * provable
        print_lines(console, _field("next", [Text(command, "cyan")]))


def print_verification(console: Console, made: Verification) -> None:
    width = prose_width(console)
    rows = []
    for tried in (made.control, *made.channels):
        label, *cells = words.cells(tried, made)
        style = "bold green" if tried is made.winner else ""
        rows.append(Row(label, [Text(cell, style) for cell in cells], counted_items(tried.faults)))
    print_lines(console, [Text(words.scope(made), "bold"), Text()])
    print_grid(console, words.HEADINGS, rows, words.STILL_WRONG * any(row.items for row in rows))
    print_lines(console, [Text(), *wrapped(words.rule(made), width, "dim")])
    for each in made.recovered:
        print_lines(console, [Text(), *_recovered_lines(each, width)])
    print_warnings(console, made.notes)
    print_lines(console, [Text(), *wrapped(words.conclusion(made), width, "bold")])
    if made.command:
        print_lines(console, _command_lines(made.command, width))


def _diagnosis_lines(diagnosis: Diagnosis, found: Diagnoses, width: int) -> Iterator[Text]:
    headline = Text(diagnosis.headline, "bold red")
    share = Text(words.share(diagnosis, found), "bold")
    gap = width - headline.cell_len - share.cell_len
    yield from [Text.assemble(headline, " " * gap, share)] if gap > 1 else [headline, share]
    yield from wrapped(f"{words.FAULTS[diagnosis.blame]} · {words.setting(diagnosis)}", width, "dim")
    yield Text()
    room = width - _MARGIN
    yield from _field("evidence", wrapped(words.evidence(diagnosis), room))
    yield from _field("examples", wrapped(" ".join(words.examples(diagnosis)), room))
    yield from _field("in runs", wrapped(words.runs(diagnosis, found), room))
    yield from _field("fix", _step_lines(diagnosis.steps, room))


def _recovered_lines(recovered: Recovered, width: int) -> Iterator[Text]:
    room = width - _MARGIN
    text = printable(recovered.text.strip()[:_MOST_RECOVERED]).expandtabs(4)
    lines = [part for line in text.split("\n") for part in wrap(line, room - 2) or [""]]
    if len(lines) > _MOST_RECOVERED_LINES or len(recovered.text.strip()) > _MOST_RECOVERED:
        lines = [*lines[:_MOST_RECOVERED_LINES], "… (--format json has it all)"]
    quoted = (Text.assemble(("│ ", "dim"), line) for line in lines)
    told = [*wrapped(words.sent_again(recovered), room), *quoted, *wrapped(recovered.reading, room)]
    yield from _field("swallowed", told)
    yield from _field("fix", _step_lines(recovered.steps, room))


def _step_lines(steps: Sequence[Step], width: int) -> Iterator[Text]:
    for advice, commands in steps:
        yield from wrapped(advice, width)
        for command in commands:
            yield from _command_lines(command, width)


def _command_lines(command: str, width: int) -> Iterator[Text]:
    """Broken only where a shell would join it again."""
    line = " "
    pieces = _SHELL_WORD.findall(command)
    for at, piece in enumerate(pieces, 1):
        if line.strip() and len(f"{line} {piece}") + 2 * (at < len(pieces)) > width:
            yield Text(f"{line} \\", "cyan")
            line = "   "
        line += f" {piece}"
    yield Text(line, "cyan")


def _field(label: str, lines: Iterable[Text]) -> Iterator[Text]:
    return beside(Text(f"  {label}".ljust(_MARGIN), "bold"), lines)
