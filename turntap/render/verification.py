"""Shows what `diagnose --verify` found, in the terminal and in Markdown."""

from collections.abc import Iterator
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from turntap.analysis.compare.change import MIN_EPISODES, Significance
from turntap.analysis.diagnosis.verification import (
    ChannelResult,
    RecoveredText,
    Verification,
    VerifyConclusion,
)
from turntap.classify.describe import SHORT_ID
from turntap.render import markdown, terminal
from turntap.render.fields import FIELD_INDENT, field_lines, fix_lines, fix_markdown, wrap_command
from turntap.render.metrics import format_counts
from turntap.render.terminal import GridRow, print_lines, prose_width, style_counts, wrap_prose
from turntap.text import counted, one_line, printable

_CHANNEL_HEADINGS = ("channel", "good>", "fixed>", "broken>", "change (95%)")
_FAULTS_HEADING = "still wrong"
_MAX_QUOTED_LINES, _MAX_QUOTED_CHARACTERS = 12, 1000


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
        print_lines(console, [Text(), *_recovered_lines(recovered, width - FIELD_INDENT)])
    terminal.print_warnings(console, verification.notes)
    print_lines(console, [Text(), *wrap_prose(_describe_conclusion(verification), width, "bold")])
    if verification.command:
        print_lines(console, wrap_command(verification.command, width))


def _recovered_lines(recovered: RecoveredText, width: int) -> Iterator[Text]:
    """Quote what the model wrote before the stack's parser swallowed it, and give the fix."""
    text = recovered.text.strip()
    shown = printable(text[:_MAX_QUOTED_CHARACTERS]).expandtabs(4)
    lines = [part for line in shown.split("\n") for part in wrap(line, width - 2) or [""]]
    if len(lines) > _MAX_QUOTED_LINES or len(text) > _MAX_QUOTED_CHARACTERS:
        lines = [*lines[:_MAX_QUOTED_LINES], "… (--format json has it all)"]
    quote = [Text.assemble(("│ ", "dim"), line) for line in lines]
    introduction = wrap_prose(_introduce_recovered(recovered), width)
    yield from field_lines("swallowed", [*introduction, *quote, *wrap_prose(recovered.explanation, width)])
    yield from field_lines("fix", fix_lines(recovered.steps, width))


def verification_markdown(verification: Verification) -> str:
    results = (verification.control, *verification.channels)
    rows = [[*_result_cells(result, verification), format_counts(result.faults)] for result in results]
    blocks = [
        markdown.heading(2, _describe_sample(verification)),
        markdown.table([*_CHANNEL_HEADINGS, _FAULTS_HEADING], rows),
        markdown.paragraph(_describe_scoring(verification)),
    ]
    for each in verification.recovered:
        blocks += [markdown.paragraph(_introduce_recovered(each)), markdown.code_block(each.text.strip())]
        blocks += [markdown.paragraph(each.explanation), fix_markdown(each.steps)]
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
