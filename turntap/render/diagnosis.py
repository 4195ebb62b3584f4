"""Shows diagnoses with their evidence and fixes, and what `--verify` found, in the terminal and in Markdown."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from turntap.analysis.compare.change import MIN_EPISODES, Significance
from turntap.analysis.diagnosis.build import Diagnoses, Diagnosis
from turntap.analysis.diagnosis.verification import (
    ChannelResult,
    CheckedPrompt,
    RecoveredText,
    Verification,
    VerifyConclusion,
)
from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.render import markdown, terminal
from turntap.render.listings import NO_TURNS
from turntap.render.metrics import format_counts
from turntap.render.terminal import GridRow, print_lines, print_prose, prose_width, style_counts, wrap_prose
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import workarounds
from turntap.stacks.registry import STACKS
from turntap.text import counted, one_line, printable

_FIELD_INDENT = 12
_BLAME = {
    Blame.STACK: "the stack's fault",
    Blame.HARNESS: "the harness's fault",
    Blame.MODEL: "the model's fault",
    Blame.UNKNOWN: "blame unknown",
}
_SHELL_WORD = re.compile(r"""(?:--\S+ (?!-)|> )?(?:'[^']*'|"[^"]*"|\S)+""")  # a flag stays with its value
_CHANNEL_HEADINGS = ("channel", "good>", "fixed>", "broken>", "change (95%)")
_FAULTS_HEADING = "still wrong"
_SETTLED_BY_PROMPT = (
    FindingCode.TOOLS_DROPPED,
    FindingCode.PROMPT_TRUNCATED,
    FindingCode.PROMPT_PART_LOST,
    FindingCode.SCHEMA_KEYWORD_DROPPED,
)
_MAX_LISTED_LOSSES = 3
_MAX_QUOTED_LINES, _MAX_QUOTED_CHARACTERS = 12, 1000


def print_diagnoses(console: Console, found: Diagnoses, *, limit: int | None = None) -> None:
    """Print the first `limit` diagnoses in full, and only name the others."""
    width = prose_width(console)
    if not found.diagnoses:
        is_healthy = found.turns and not found.missing
        print_prose(console, _describe_no_diagnoses(found), "bold green" if is_healthy else "")
    shown = found.diagnoses[:limit]
    for index, diagnosis in enumerate(shown):
        if index:
            console.print()
        print_lines(console, _diagnosis_lines(diagnosis, found, width))
    others = ", ".join(f"{each.reason} ({each.turns:,})" for each in found.diagnoses[len(shown) :])
    print_lines(console, _field_lines("also", wrap_prose(others, width - _FIELD_INDENT)))
    terminal.print_warnings(console, found.notes)


def print_top_diagnosis(console: Console, found: Diagnoses, run: str) -> None:
    """Print the last lines of a recording: its main diagnosis, and the command to run next."""
    if found.turns:
        console.print()
        print_diagnoses(console, found, limit=1)
    can_verify = any(any(workarounds(each.fix_context)) for each in found.diagnoses)
    if can_verify or len(found.diagnoses) > 1:
        command = f"turntap diagnose {shlex.quote(one_line(run))}{' --verify' if can_verify else ''}"
        print_lines(console, _field_lines("next", [Text(command, "cyan")]))


def _diagnosis_lines(diagnosis: Diagnosis, found: Diagnoses, width: int) -> Iterator[Text]:
    headline = Text(diagnosis.headline, "bold red")
    share = Text(_describe_share(diagnosis, found), "bold")
    gap = width - headline.cell_len - share.cell_len
    yield from [Text.assemble(headline, " " * gap, share)] if gap > 1 else [headline, share]
    yield from wrap_prose(_describe_context(diagnosis), width, "dim")
    yield Text()
    room = width - _FIELD_INDENT
    yield from _field_lines("evidence", wrap_prose(_describe_evidence(diagnosis), room))
    if diagnosis.fix_context.where:
        yield from _field_lines("where", wrap_prose(one_line(diagnosis.fix_context.where, 400), room))
    yield from _field_lines("leads to", wrap_prose(_describe_symptoms(diagnosis), room))
    examples = " ".join(turn_id[:SHORT_ID] for turn_id in diagnosis.examples)
    yield from _field_lines("examples", wrap_prose(examples, room))
    if found.runs > 1:
        yield from _field_lines("in runs", wrap_prose(one_line(", ".join(diagnosis.runs)), room))
    yield from _field_lines("fix", _fix_lines(diagnosis.steps, room))


def _field_lines(label: str, lines: Iterable[Text]) -> Iterator[Text]:
    return terminal.add_label(Text(f"  {label}".ljust(_FIELD_INDENT), "bold"), lines)


def _fix_lines(steps: Sequence[FixStep], width: int) -> Iterator[Text]:
    for step in steps:
        yield from wrap_prose(step.words, width)
        for command in step.commands:
            yield from _wrap_command(command, width)


def _wrap_command(command: str, width: int) -> Iterator[Text]:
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


def diagnoses_markdown(
    found: Diagnoses, verification: Verification | None = None, prompts: Sequence[CheckedPrompt] = ()
) -> str:
    blocks = [] if found.diagnoses else [markdown.prose(_describe_no_diagnoses(found))]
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
        blocks.append(_fix_markdown(each.steps))
    blocks += map(markdown.prose, [*found.notes, *map(describe_checked_prompt, prompts)])
    return markdown.document([*blocks, _verification_markdown(verification) if verification else ""])


def _fix_markdown(steps: Sequence[FixStep]) -> str:
    blocks = []
    for step in steps:
        blocks += [markdown.prose(step.words), markdown.code_block("\n".join(step.commands))]
    return f"**Fix.** {markdown.document(blocks)}"


def _describe_no_diagnoses(found: Diagnoses) -> str:
    if not found.turns:
        return "There are no turns to diagnose." if found.notes else NO_TURNS
    if found.missing:
        unknown = f"{counted(found.missing, 'exchange')} could not be checked"
        return f"{unknown}. No fault was found in the rest: {counted(found.turns, 'turn')}."
    untested = " The model called no tool, and no request clearly needed one." if found.only_prose else ""
    return f"Found nothing wrong in {counted(found.turns, 'turn')}.{untested}"


def _describe_symptoms(diagnosis: Diagnosis) -> str:
    return ", ".join(f"{code} ({counted(turns, 'turn')})" for code, turns in diagnosis.symptoms.items())


def _describe_share(diagnosis: Diagnosis, found: Diagnoses) -> str:
    return f"{diagnosis.turns:,} of {counted(found.turns, 'turn')}"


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


def print_verification(console: Console, verification: Verification) -> None:
    width = prose_width(console)
    rows = []
    for result in (verification.control, *verification.channels):
        label, *cells = _result_cells(result, verification)
        style = "bold green" if result is verification.winner else ""
        rows.append(GridRow(label, [Text(cell, style) for cell in cells], style_counts(result.faults)))
    print_lines(console, [Text(_describe_sample(verification), "bold"), Text()])
    faults_heading = _FAULTS_HEADING if any(row.items for row in rows) else ""
    terminal.print_grid(console, _CHANNEL_HEADINGS, rows, faults_heading)
    print_lines(console, [Text(), *wrap_prose(_describe_scoring(verification), width, "dim")])
    for recovered in verification.recovered:
        print_lines(console, [Text(), *_recovered_lines(recovered, width - _FIELD_INDENT)])
    terminal.print_warnings(console, verification.notes)
    print_lines(console, [Text(), *wrap_prose(_describe_conclusion(verification), width, "bold")])
    if verification.command:
        print_lines(console, _wrap_command(verification.command, width))


def _recovered_lines(recovered: RecoveredText, width: int) -> Iterator[Text]:
    """Quote what the model wrote before the stack's parser swallowed it, and give the fix."""
    text = recovered.text.strip()
    shown = printable(text[:_MAX_QUOTED_CHARACTERS]).expandtabs(4)
    lines = [part for line in shown.split("\n") for part in wrap(line, width - 2) or [""]]
    if len(lines) > _MAX_QUOTED_LINES or len(text) > _MAX_QUOTED_CHARACTERS:
        lines = [*lines[:_MAX_QUOTED_LINES], "… (--format json has it all)"]
    quote = [Text.assemble(("│ ", "dim"), line) for line in lines]
    introduction = wrap_prose(_introduce_recovered(recovered), width)
    yield from _field_lines("swallowed", [*introduction, *quote, *wrap_prose(recovered.explanation, width)])
    yield from _field_lines("fix", _fix_lines(recovered.steps, width))


def _verification_markdown(verification: Verification) -> str:
    results = (verification.control, *verification.channels)
    rows = [[*_result_cells(result, verification), format_counts(result.faults)] for result in results]
    blocks = [
        markdown.heading(2, _describe_sample(verification)),
        markdown.table([*_CHANNEL_HEADINGS, _FAULTS_HEADING], rows),
        markdown.paragraph(_describe_scoring(verification)),
    ]
    for each in verification.recovered:
        blocks += [markdown.paragraph(_introduce_recovered(each)), markdown.code_block(each.text.strip())]
        blocks += [markdown.paragraph(each.explanation), _fix_markdown(each.steps)]
    blocks += map(markdown.paragraph, [*verification.notes, _describe_conclusion(verification)])
    return markdown.document([*blocks, markdown.code_block(verification.command or "")])


def _result_cells(result: ChannelResult, verification: Verification) -> list[str]:
    good = f"{result.good + result.still_passing:,} of {result.failing + result.passing:,}"
    change = result.change
    if result is verification.control:
        return ["unchanged", good, "", "", ""]
    if change is None:
        return [result.channel, "not sent", "", "", ""]
    points, low, high = (round(share * 100) for share in (change.change, change.ci_low, change.ci_high))
    signed = f"{points:+}" if points else "0"
    return [result.channel, good, f"{result.fixed:,}", f"{result.broken:,}", f"{signed:>4} ({low} to {high})"]


def _describe_sample(verification: Verification) -> str:
    sample = verification.sample
    passing = f" and {len(sample.passing):,} passing" if sample.passing else ""
    return f"Sent again: {counted(len(sample.failing), 'failing turn')}{passing}"


def _describe_scoring(verification: Verification) -> str:
    good = "Good means a valid call."
    if verification.sample.may_be_prose:
        turns = counted(len(verification.sample.may_be_prose), "turn")
        good += f" Prose is good too in the {turns} that followed a tool's result or first got prose."
    return f"{good} The change is in points, against the same turns sent unchanged."


def _introduce_recovered(recovered: RecoveredText) -> str:
    return f"Turn {recovered.turn[:SHORT_ID]} was sent again. Before any parser saw it, the model wrote:"


def _describe_conclusion(verification: Verification) -> str:
    if verification.conclusion is VerifyConclusion.CONTROL_PASSES:
        return "The control passes now: sent unchanged, every failing turn was good. No channel is needed."
    winner = verification.winner
    if winner is None or winner.change is None:
        if not verification.next_fault:
            return "No channel helped. Fix the cause itself, as described above."
        return (
            f"No channel helped yet: with them, most turns fail for another reason, {verification.next_fault}. "
            f"`turntap diagnose {one_line(verification.run)}` has its fix."
        )
    if winner.passing or winner.broken:
        effect = f"fixes {counted(winner.fixed, 'turn')} and breaks {winner.broken or 'none'}"
    else:
        effect = f"fixes {winner.fixed:,} of {counted(winner.failing, 'turn')}"
    if winner.prose and winner.fixed == winner.good:
        effect += f" ({counted(winner.calls, 'call')}, {counted(winner.prose, 'answer')})"
    if winner.cut:
        caveat = (
            f"The server cuts its prompt too, in {counted(winner.cut, 'turn')}, so raise the context first"
        )
        return f"The {winner.channel} channel {effect}. {caveat}. To try it:"
    if winner.change.verdict is Significance.BETTER:
        return f"Verified: the {winner.channel} channel {effect}. To use it:"
    too_few = winner.change.episodes < MIN_EPISODES
    caveat = f"Proof takes {MIN_EPISODES} episodes or more" if too_few else "That could still be chance"
    return f"The {winner.channel} channel {effect}. {caveat}. To try it:"
