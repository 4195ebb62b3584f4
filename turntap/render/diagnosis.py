"""Shows diagnoses, with their evidence and fixes, in the terminal and in Markdown."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from turntap.analysis.diagnosis.result import Diagnoses, Diagnosis
from turntap.classify.catalogue import Blame
from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.render import markdown
from turntap.render.terminal import (
    add_label,
    print_lines,
    print_prose,
    print_warnings,
    prose_width,
    wrap_prose,
)
from turntap.render.turn_list import NO_TURNS
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import workarounds
from turntap.text import counted, one_line

FIELD_INDENT = 12
_BLAME = {
    Blame.STACK: "the stack's fault",
    Blame.HARNESS: "the harness's fault",
    Blame.MODEL: "the model's fault",
    Blame.UNKNOWN: "blame unknown",
}
_SHELL_WORD = re.compile(r"""(?:--\S+ (?!-)|> )?(?:'[^']*'|"[^"]*"|\S)+""")  # a flag stays with its value


def print_diagnoses(console: Console, found: Diagnoses, *, limit: int | None = None) -> None:
    """Print the first `limit` diagnoses in full, and only name the others."""
    width = prose_width(console)
    if not found.diagnoses:
        print_prose(console, _describe_no_diagnoses(found), "bold green" if found.turns else "")
    shown = found.diagnoses[:limit]
    for index, diagnosis in enumerate(shown):
        if index:
            console.print()
        print_lines(console, _diagnosis_lines(diagnosis, found, width))
    others = ", ".join(f"{each.cause} ({each.turns:,})" for each in found.diagnoses[len(shown) :])
    print_lines(console, field_lines("also", wrap_prose(others, width - FIELD_INDENT)))
    print_warnings(console, found.notes)


def print_top_diagnosis(console: Console, found: Diagnoses, run: str) -> None:
    """Print the last lines of a recording: its main diagnosis, and the command to run next."""
    if found.turns:
        console.print()
        print_diagnoses(console, found, limit=1)
    can_verify = any(any(workarounds(each.fix_context)) for each in found.diagnoses)
    if can_verify or len(found.diagnoses) > 1:
        command = f"turntap diagnose {shlex.quote(one_line(run))}{' --verify' if can_verify else ''}"
        print_lines(console, field_lines("next", [Text(command, "cyan")]))


def _diagnosis_lines(diagnosis: Diagnosis, found: Diagnoses, width: int) -> Iterator[Text]:
    headline = Text(diagnosis.headline, "bold red")
    share = Text(_describe_share(diagnosis, found), "bold")
    gap = width - headline.cell_len - share.cell_len
    yield from [Text.assemble(headline, " " * gap, share)] if gap > 1 else [headline, share]
    yield from wrap_prose(_describe_context(diagnosis), width, "dim")
    yield Text()
    room = width - FIELD_INDENT
    yield from field_lines("evidence", wrap_prose(_describe_evidence(diagnosis), room))
    yield from field_lines(
        "examples", wrap_prose(" ".join(id_[:SHORT_ID] for id_ in diagnosis.examples), room)
    )
    if found.runs > 1:
        yield from field_lines("in runs", wrap_prose(one_line(", ".join(diagnosis.runs)), room))
    yield from field_lines("fix", fix_lines(diagnosis.steps, room))


def field_lines(label: str, lines: Iterable[Text]) -> Iterator[Text]:
    return add_label(Text(f"  {label}".ljust(FIELD_INDENT), "bold"), lines)


def fix_lines(steps: Sequence[FixStep], width: int) -> Iterator[Text]:
    for step in steps:
        yield from wrap_prose(step.words, width)
        for command in step.commands:
            yield from wrap_command(command, width)


def wrap_command(command: str, width: int) -> Iterator[Text]:
    """Break a long command with backslashes, so that it still works when pasted into a shell."""
    line = " "
    words = _SHELL_WORD.findall(command)
    for number, word in enumerate(words, 1):
        backslash_width = 2 if number < len(words) else 0
        if line.strip() and len(f"{line} {word}") + backslash_width > width:
            yield Text(f"{line} \\", "cyan")
            line = "   "
        line += f" {word}"
    yield Text(line, "cyan")


def diagnoses_markdown(found: Diagnoses) -> str:
    blocks = [] if found.diagnoses else [markdown.prose(_describe_no_diagnoses(found))]
    for each in found.diagnoses:
        blocks += [
            markdown.heading(2, each.headline),
            markdown.paragraph(f"{_describe_share(each, found)} · {_describe_context(each)}"),
            f"**Evidence.** {markdown.prose(_describe_evidence(each))}",
            "**Examples.** " + ", ".join(f"`{turn_id[:SHORT_ID]}`" for turn_id in each.examples),
        ]
        if found.runs > 1:
            blocks.append(f"**In runs.** {markdown.paragraph(one_line(', '.join(each.runs)))}")
        blocks.append(fix_markdown(each.steps))
    return markdown.document([*blocks, *map(markdown.prose, found.notes)])


def fix_markdown(steps: Sequence[FixStep]) -> str:
    blocks = []
    for step in steps:
        blocks += [markdown.prose(step.words), markdown.code_block("\n".join(step.commands))]
    return f"**Fix.** {markdown.document(blocks)}"


def _describe_no_diagnoses(found: Diagnoses) -> str:
    if not found.turns:
        return "There are no turns to diagnose." if found.notes else NO_TURNS
    return f"Found nothing wrong in {counted(found.turns, 'turn')}."


def _describe_share(diagnosis: Diagnosis, found: Diagnoses) -> str:
    return f"{diagnosis.turns:,} of {counted(found.turns, 'turn')}"


def _describe_context(diagnosis: Diagnosis) -> str:
    """Return the blame, the cause, the model and the server, on one line."""
    case = diagnosis.fix_context
    server = (
        case.upstream
        if case.stack.name == UNKNOWN_STACK
        else f"{case.stack_title} {case.stack.version or ''}"
    )
    parts = (_BLAME[diagnosis.blame], diagnosis.cause, one_line(case.model, 80), one_line(server, 80))
    return " · ".join(filter(None, parts))


def _describe_evidence(diagnosis: Diagnosis) -> str:
    notes = ["That is a guess.", *diagnosis.notes] if diagnosis.guess else diagnosis.notes
    return " ".join([f"{diagnosis.evidence.rstrip('.')}.", *notes]) if notes else diagnosis.evidence
