"""Shows diagnoses with their evidence and fixes, in the terminal and in Markdown."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from turntap.analysis.diagnosis.build import Diagnoses, Diagnosis
from turntap.analysis.diagnosis.failed_task_words import FailedTaskWords, word_failed_tasks
from turntap.analysis.diagnosis.server_change_words import ChangedServer
from turntap.analysis.diagnosis.verification import (
    CheckedPrompt,
    Verification,
)
from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.render import markdown, terminal
from turntap.render.fields import FIELD_INDENT, field_lines, fix_lines, fix_markdown
from turntap.render.listings import NO_TURNS
from turntap.render.terminal import GridRow, print_lines, print_prose, prose_width, wrap_prose
from turntap.render.verification import verification_markdown
from turntap.stacks.registry import STACKS
from turntap.text import counted, one_line

_BLAME = {
    Blame.STACK: "the stack's fault",
    Blame.HARNESS: "the harness's fault",
    Blame.MODEL: "the model's fault",
    Blame.UNKNOWN: "blame unknown",
}
_SETTLED_BY_PROMPT = (
    FindingCode.TOOLS_DROPPED,
    FindingCode.PROMPT_TRUNCATED,
    FindingCode.PROMPT_PART_LOST,
    FindingCode.SCHEMA_KEYWORD_DROPPED,
)
_MAX_LISTED_LOSSES = 3


def print_diagnoses(console: Console, found: Diagnoses, *, limit: int | None = None) -> None:
    """Print the first `limit` diagnoses in full, and only name the others. Repaired ones are always in full."""
    width = prose_width(console)
    if failed_tasks := word_failed_tasks(found):
        _print_failed_tasks(console, failed_tasks)
        console.print()
    for change in found.server_changes[:limit]:
        print_lines(console, [*_change_lines(change, width), Text()])
    if not found.diagnoses:
        is_healthy = found.turns and not found.missing and not found.tasks
        print_prose(console, _describe_no_diagnoses(found), "bold green" if is_healthy else "")
    unrepaired = [each for each in found.diagnoses if not each.is_repaired]
    named = unrepaired[len(unrepaired[:limit]) :]
    shown = [each for each in found.diagnoses if each not in named]
    for index, diagnosis in enumerate(shown):
        if index:
            console.print()
        print_lines(console, _diagnosis_lines(diagnosis, found, width))
    turns_by_reason: Counter[str] = Counter()  # a reason has a diagnosis for each model and server
    for each in named:
        turns_by_reason[each.reason] += each.turns
    others = ", ".join(f"{reason} ({turns:,})" for reason, turns in turns_by_reason.items())
    print_lines(console, field_lines("also", wrap_prose(others, width - FIELD_INDENT)))
    terminal.print_warnings(console, found.notes)


def print_top_diagnosis(console: Console, found: Diagnoses, run: str) -> None:
    """Print the last lines of a recording: its main diagnosis, and the command to run next."""
    if found.turns or found.tasks:
        console.print()
        print_diagnoses(console, found, limit=1)
    can_verify = any(each.workarounds for each in found.diagnoses)
    if can_verify or sum(not each.is_repaired for each in found.diagnoses) > 1:
        command = f"turntap diagnose {shlex.quote(one_line(run))}{' --verify' if can_verify else ''}"
        print_lines(console, field_lines("next", [Text(command, "cyan")]))


def _print_failed_tasks(console: Console, words: FailedTaskWords) -> None:
    print_prose(console, words.headline, "bold red")
    rows = []
    for arm in words.arms:
        section, _, label = arm.name.rpartition("/")
        rows.append(
            GridRow(label, [arm.share], [Text(each, terminal.FAULT_STYLE) for each in arm.evidence], section)
        )
    terminal.print_grid(console, ("", ""), rows)
    for sentence in words.advice:
        print_prose(console, sentence, "dim")
    print_lines(console, field_lines("output", [Text(words.command, "cyan")]))


def _failed_tasks_markdown(words: FailedTaskWords) -> list[str]:
    rows = ([arm.name, arm.share, ", ".join(arm.evidence)] for arm in words.arms)
    table = markdown.table(("Arm", "failed>", "what turntap saw"), rows)
    return [markdown.heading(2, words.headline), table, *map(markdown.prose, words.all_advice)]


def _change_lines(change: ChangedServer, width: int) -> Iterator[Text]:
    yield Text(change.headline, "bold red")
    yield from wrap_prose(change.context, width, "dim")
    yield Text()
    for label, words in change.fields:
        yield from field_lines(label, wrap_prose(words, width - FIELD_INDENT))
    yield from field_lines("fix", fix_lines(change.steps, width - FIELD_INDENT))


def _change_markdown(change: ChangedServer) -> list[str]:
    fields = (f"**{label.capitalize()}.** {markdown.paragraph(words)}" for label, words in change.fields)
    return [
        markdown.heading(2, change.headline),
        markdown.paragraph(change.context),
        *fields,
        fix_markdown(change.steps),
    ]


def _diagnosis_lines(diagnosis: Diagnosis, found: Diagnoses, width: int) -> Iterator[Text]:
    headline = Text(diagnosis.headline, "bold yellow" if diagnosis.is_repaired else "bold red")
    share = Text(_describe_share(diagnosis, found), "bold")
    gap = width - headline.cell_len - share.cell_len
    yield from [Text.assemble(headline, " " * gap, share)] if gap > 1 else [headline, share]
    yield from wrap_prose(_describe_context(diagnosis), width, "dim")
    yield Text()
    room = width - FIELD_INDENT
    yield from field_lines("evidence", wrap_prose(_describe_evidence(diagnosis), room))
    if diagnosis.fix_context.where:
        yield from field_lines("where", wrap_prose(one_line(diagnosis.fix_context.where, 400), room))
    yield from field_lines("leads to", wrap_prose(_describe_symptoms(diagnosis), room))
    examples = " ".join(turn_id[:SHORT_ID] for turn_id in diagnosis.examples)
    yield from field_lines("examples", wrap_prose(examples, room))
    if found.runs > 1:
        yield from field_lines("in runs", wrap_prose(one_line(", ".join(diagnosis.runs)), room))
    yield from field_lines("fix", fix_lines(diagnosis.steps, room))


def diagnoses_markdown(
    found: Diagnoses, verification: Verification | None = None, prompts: Sequence[CheckedPrompt] = ()
) -> str:
    failed_tasks = word_failed_tasks(found)
    blocks = _failed_tasks_markdown(failed_tasks) if failed_tasks else []
    blocks += [block for change in found.server_changes for block in _change_markdown(change)]
    if not found.diagnoses:
        blocks.append(markdown.prose(_describe_no_diagnoses(found)))
    for each in found.diagnoses:
        blocks += [
            markdown.heading(2, each.headline),
            markdown.paragraph(f"{_describe_share(each, found)} · {_describe_context(each)}"),
            f"**Evidence.** {markdown.prose(_describe_evidence(each))}",
            f"**Where.** {markdown.paragraph(one_line(each.fix_context.where, 400))}"
            if each.fix_context.where
            else "",
            f"**Leads to.** {markdown.paragraph(_describe_symptoms(each))}" if each.symptoms else "",
            "**Examples.** " + ", ".join(f"`{turn_id[:SHORT_ID]}`" for turn_id in each.examples),
        ]
        if found.runs > 1:
            blocks.append(f"**In runs.** {markdown.paragraph(one_line(', '.join(each.runs)))}")
        blocks.append(fix_markdown(each.steps))
    blocks += map(markdown.prose, [*found.notes, *map(describe_checked_prompt, prompts)])
    return markdown.document([*blocks, verification_markdown(verification) if verification else ""])


def _describe_no_diagnoses(found: Diagnoses) -> str:
    if not found.turns:
        return "There are no turns to diagnose." if found.notes or found.plays else NO_TURNS
    turns = counted(found.turns, "selected turn" if found.subset else "turn")
    if found.missing:
        unknown = f"{counted(found.missing, 'exchange')} could not be checked"
        return f"{unknown}. No fault was found in the rest: {turns}."
    untested = " The model called no tool, and no request clearly needed one." if found.only_prose else ""
    if found.tasks:
        return f"No fault was found in {turns}.{untested}"
    return f"Found nothing wrong in {turns}.{untested}"


def _describe_symptoms(diagnosis: Diagnosis) -> str:
    return ", ".join(f"{code} ({counted(turns, 'turn')})" for code, turns in diagnosis.symptoms.items())


def _describe_share(diagnosis: Diagnosis, found: Diagnoses) -> str:
    share = f"{diagnosis.turns:,} of {counted(found.turns, 'selected turn' if found.subset else 'turn')}"
    return f"repaired in {share}" if diagnosis.is_repaired else share


def _describe_context(diagnosis: Diagnosis) -> str:
    """Return the blame, the cause, the model and the server, on one line."""
    fix, stack = diagnosis.fix_context, diagnosis.fix_context.stack
    server = fix.upstream if stack.name == UNKNOWN_STACK else f"{fix.stack_title} {stack.version or ''}"
    parts = (_BLAME[diagnosis.blame], diagnosis.reason, one_line(fix.model, 80), one_line(server, 80))
    return " · ".join(filter(None, parts))


def _describe_evidence(diagnosis: Diagnosis) -> str:
    notes = [_describe_guess(diagnosis), *diagnosis.notes] if diagnosis.guess else diagnosis.notes
    return " ".join([f"{diagnosis.evidence.rstrip('.')}.", *notes]) if notes else diagnosis.evidence


def _describe_guess(diagnosis: Diagnosis) -> str:
    if diagnosis.cause in _SETTLED_BY_PROMPT and diagnosis.fix_context.stack.name in STACKS:
        return f"That is a guess. `turntap prompt {diagnosis.examples[0][:SHORT_ID]}` checks it."
    return "That is a guess."


def describe_checked_prompt(checked: CheckedPrompt) -> str:
    """Say in a sentence or two what a failing turn's prompt lacks."""
    subject, answer, lost = f"The prompt of turn {checked.turn[:SHORT_ID]}", checked.answer, checked.lost
    if answer is None:
        return f"{subject} was not checked. {checked.error}"
    if answer.mismatch:
        return f"{subject} can no longer be checked. {answer.mismatch}"
    if not lost:
        open_cut = " It is not known whether the server cut it afterwards." if answer.was_cut is None else ""
        return f"{subject} was rendered with nothing lost.{open_cut}"
    listed = ", ".join(f"{part.what} {one_line(part.where)}" for part in lost[:_MAX_LISTED_LOSSES])
    more = f" and {len(lost) - _MAX_LISTED_LOSSES:,} more" if len(lost) > _MAX_LISTED_LOSSES else ""
    return f"{subject} lacks: {listed}{more}. `turntap prompt {checked.turn[:SHORT_ID]}` shows it."


def print_checked_prompts(console: Console, prompts: Sequence[CheckedPrompt]) -> None:
    for checked in prompts:
        print_lines(console, [Text(), *wrap_prose(describe_checked_prompt(checked), prose_width(console))])
