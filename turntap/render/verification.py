"""Shows what `diagnose --verify` found, in the terminal and in Markdown."""

from collections.abc import Iterator
from textwrap import wrap

from rich.console import Console
from rich.text import Text

from turntap.analysis.compare.change import MIN_EPISODES
from turntap.analysis.diagnosis.channel_choice import NOT_SENT, ChannelResult
from turntap.analysis.diagnosis.expected_reply import Grade
from turntap.analysis.diagnosis.recovered_text import RecoveredText
from turntap.analysis.diagnosis.verification import Verification, VerifyConclusion
from turntap.analysis.statistics import percent
from turntap.channels.registry import RepairChannel
from turntap.classify.describe import SHORT_ID
from turntap.render import markdown, terminal
from turntap.render.fields import FIELD_INDENT, field_lines, fix_lines, fix_markdown, wrap_command
from turntap.render.terminal import GridRow, print_lines, prose_width, style_counts, wrap_prose
from turntap.text import counted, format_counts, one_line, printable

_CHANNEL_HEADINGS = ("channel", "good>", "fixed>", "broken>", "change (95%)")
_FAULTS_HEADING = "still wrong"
_MAX_QUOTED_LINES, _MAX_QUOTED_CHARACTERS = 12, 1000


def print_verification(console: Console, verification: Verification) -> None:
    width = prose_width(console)
    rows = []
    for result in (verification.control, *verification.channels):
        label, *cells = _result_cells(result, verification)
        style = "bold green" if result is verification.winner else ""
        rows.append(
            GridRow(label, [Text(cell, style) for cell in cells], style_counts(_list_problems(result)))
        )
    print_lines(console, [Text(_describe_sample(verification), "bold"), Text()])
    faults_heading = _FAULTS_HEADING if any(row.items for row in rows) else ""
    terminal.print_grid(console, _CHANNEL_HEADINGS, rows, faults_heading)
    print_lines(console, [Text(), *wrap_prose(_describe_scoring(verification), width, "dim")])
    for recovered in verification.recovered:
        print_lines(console, [Text(), *_recovered_lines(recovered, width - FIELD_INDENT)])
    terminal.print_warnings(console, verification.notes)
    print_lines(console, [Text(), *wrap_prose(_describe_conclusion(verification), width, "bold")])
    if command := verification.command(verification.winner or verification.candidate):
        print_lines(console, wrap_command(command, width))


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
    rows = [
        [*_result_cells(result, verification), format_counts(_list_problems(result))] for result in results
    ]
    blocks = [
        markdown.heading(2, _describe_sample(verification)),
        markdown.table([*_CHANNEL_HEADINGS, _FAULTS_HEADING], rows),
        markdown.paragraph(_describe_scoring(verification)),
    ]
    for each in verification.recovered:
        blocks += [markdown.paragraph(_introduce_recovered(each)), markdown.code_block(each.text.strip())]
        blocks += [markdown.paragraph(each.explanation), fix_markdown(each.steps)]
    blocks += map(markdown.prose, [*verification.notes, _describe_conclusion(verification)])
    command = verification.command(verification.winner or verification.candidate)
    return markdown.document([*blocks, markdown.code_block(command or "")])


def _list_problems(result: ChannelResult) -> dict[str, int]:
    return result.faults | ({Grade.UNCHECKED.value: result.unchecked} if result.unchecked else {})


def _result_cells(result: ChannelResult, verification: Verification) -> list[str]:
    good = f"{result.good + result.still_passing:,} of {result.failing + result.passing:,}"
    change = result.change
    if result is verification.control:
        return ["unchanged", good, "", "", ""]
    if change is None or result.faults.get(NOT_SENT) == result.failing + result.passing:
        return [result.channel, "not sent", "", "", ""]
    points, low, high = (round(share * 100) for share in (change.change, change.ci_low, change.ci_high))
    signed = f"{points:+}" if points else "0"
    return [result.channel, good, f"{result.fixed:,}", f"{result.broken:,}", f"{signed:>4} ({low} to {high})"]


def _describe_sample(verification: Verification) -> str:
    passing = f" and {verification.passing:,} passing" if verification.passing else ""
    return f"Sent again: {counted(verification.failing, 'failing turn')}{passing}"


def _describe_scoring(verification: Verification) -> str:
    """Say what was checked, and what was not."""
    calls, answers = verification.with_recorded_call, verification.with_recorded_answer
    unknown, turns = len(verification.trial.turns) - calls - answers, sum(verification.trial.size)
    sentences = []
    if calls:
        good = "a valid call of the recorded tool, with the same short arguments"
        sentences.append(f"In {counted(calls, 'turn')}, good means {good}.")
    if answers:
        good = "an answer that shares words with the recorded one, or with a tool's result"
        sentences.append(f"In {counted(answers, 'turn')}, good means {good}.")
    if unknown:
        good = (
            "good means a valid call that fits the question's words, or an answer that uses a tool's result"
        )
        sentences.append(f"For {counted(unknown, 'turn')} the recording shows no right reply, so {good}.")
    if verification.trial.repairs_only_replies:
        sentences.append(
            "repair changed no request, so its replies are compared with what the server gave it."
        )
    sentences.append("Not checked: whether the task gets done.")
    whole = f"the {_name_whole(verification)}'s {counted(turns, 'turn')}"
    return " ".join([*sentences, f"The change is in points, for {whole} with tools."])


def _name_whole(verification: Verification) -> str:
    return "selection" if verification.is_subset else "run"


def _introduce_recovered(recovered: RecoveredText) -> str:
    return f"Turn {recovered.turn[:SHORT_ID]} was sent again. Before any parser saw it, the model wrote:"


def _describe_conclusion(verification: Verification) -> str:
    if verification.conclusion is VerifyConclusion.CONTROL_PASSES:
        return "The control passes now: sent unchanged, no failing turn failed again. No channel is needed."
    if winner := verification.winner:
        return f"Verified: {_describe_effect(winner)}. To use it, {_describe_use(winner, verification)}"
    if candidate := verification.candidate:
        doubt, use = _explain_doubt(candidate, verification), _describe_use(candidate, verification)
        return f"Not proven: {_describe_effect(candidate)}. {doubt} To try it, {use}"
    leader = verification.find_result(verification.trial.leader)
    if leader and leader.change:
        rates = f"from about {percent(leader.change.a)} good to {percent(leader.change.b)}"
        whole = _name_whole(verification)
        return f"No channel helped: {_describe_effect(leader)}, which would take the whole {whole} {rates}."
    if verification.next_fault:
        return (
            f"No channel helped yet: with them, most turns fail for another reason, {verification.next_fault}. "
            f"`turntap diagnose {one_line(verification.run)}` has its fix."
        )
    if any(each.unchecked for each in verification.channels):
        return (
            "No channel was shown to help. The recording cannot tell whether the unchecked replies are right: "
            f"`turntap turns {one_line(verification.run)}` lists them."
        )
    return "No channel helped. Fix the cause itself, as described above."


def _describe_use(result: ChannelResult, verification: Verification) -> str:
    """Lead up to the `serve` command. A recording does not say whether `run` made it, so both are given."""
    return f"add {verification.flags(result)} to `turntap run`, or run:"


def _describe_effect(result: ChannelResult) -> str:
    if result.passing or result.broken:
        effect = f"fixes {counted(result.fixed, 'turn')} and breaks {result.broken or 'none'}"
    else:
        effect = f"fixes {result.fixed:,} of {counted(result.failing, 'turn')}"
    if result.prose and result.fixed == result.good:
        effect += f" ({counted(result.calls, 'call')}, {counted(result.prose, 'answer')})"
    subject = "--repair" if result.channel == RepairChannel.name else f"the {result.channel} channel"
    return f"{subject} {effect}"


def _explain_doubt(candidate: ChannelResult, verification: Verification) -> str:
    """Say why a gain is not proven, and how to get more evidence."""
    if candidate.cut:
        return f"The server cuts its prompt too, in {counted(candidate.cut, 'turn')}, so raise the context first."
    if not candidate.saw_tools:
        return "It made no call, so nothing shows that the model saw the tools. Record a task that needs one."
    episodes = verification.failing_episodes
    if episodes < min(MIN_EPISODES, verification.trial.size.failing):
        return (
            f"The failing turns come from just {counted(episodes, 'episode')}, so this may not hold for other tasks. "
            f"Proof takes {MIN_EPISODES} episodes with a fix at the least, whatever the --budget. "
            "Record more tasks in this run, and verify again."
        )
    if verification.next_budget is None:
        return (
            f"That could be chance: proof takes {MIN_EPISODES} episodes with a fix at the least, and often 10. "
            "Record more tasks, and verify again."
        )
    is_harmless = candidate.channel == RepairChannel.name and verification.trial.repairs_only_replies
    unsent = 0 if is_harmless else verification.trial.size.passing - candidate.passing
    risk = f", or be outweighed by breaks in the {counted(unsent, 'passing turn')} not sent" if unsent else ""
    flags = f"--channel {candidate.channel} --budget {verification.next_budget}"
    return f"That could be chance{risk}. For more evidence, verify again with `{flags}`."
