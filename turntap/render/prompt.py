"""Shows a prompt beside its request, with what fills the context and what was lost."""

from collections.abc import Sequence
from dataclasses import asdict
from itertools import groupby
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntap.analysis.prompt_outline import PromptRow, outline_prompt, prompt_warnings
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.prompt.fill import Section
from turntap.classify.prompt.rendered import LostKind, LostPart
from turntap.classify.prompt.review import PromptReview
from turntap.classify.prompt_answer import PromptAnswer
from turntap.render.terminal import GridRow, add_label, print_grid, print_lines, print_prose, print_warning
from turntap.stacks.registry import STACKS
from turntap.text import counted, one_line, printable
from turntap.wire.types import Json

_LABEL_WIDTH = 28
_FIRST_LINES, _LAST_LINES = 4, 2  # of a long part
_FIRST_ROWS, _LAST_ROWS = 30, 30  # of a long prompt
_MAX_LOST, _MAX_HARMLESS = 10, 2  # of each kind
_SECTION_TITLES = {Section.SYSTEM: "system prompt", Section.TEMPLATE: "template and markup"}


class _Row(NamedTuple):
    where: str
    label: str
    text: Text


def prompt_record(
    turn: ClassifiedTurn, review: PromptReview, answer: PromptAnswer, *, is_stored: bool
) -> Json:
    rendered, shares = review.rendered, [] if answer.withheld else review.shares
    return {
        "turn": turn.id,
        "upstream": answer.upstream,
        "model": answer.model,
        "stack": rendered.stack,
        "route": rendered.route or None,
        "exact": rendered.inexact is None,
        "prompt": None if answer.withheld else rendered.text,
        "lost": [asdict(part) for part in review.lost],
        "whole": review.is_whole,
        "cut": review.cut.happened,
        "cut_evidence": review.cut.evidence or None,
        "tokens": rendered.tokens if answer.withheld else sum(share.tokens for share in shares),
        "tokens_estimated": review.tokens is None,
        "context_size": rendered.context_size,
        "fill": [
            {
                "what": share.section,
                "tool": share.tool,
                "tokens": share.tokens,
                "estimated": review.counts is None,
            }
            for share in shares
        ],
        "warnings": list(prompt_warnings(turn, review, answer)),
        "stored": is_stored,
        "asked": answer.asked,
        "applies": answer.mismatch is None,
    }


def print_prompt(
    console: Console, turn: ClassifiedTurn, review: PromptReview, answer: PromptAnswer, *, full: bool
) -> None:
    stack = STACKS.get(review.rendered.stack)
    server = f"{stack.title if stack else 'The server'} ({answer.upstream})"
    print_prose(console, f"Turn {turn.id}, as {server} renders it for {answer.model or 'its model'}", "bold")
    console.print()
    if not answer.withheld:
        _print_beside_request(console, review, full=full)
        console.print()
        _print_fill(console, review)
        console.print()
    _print_lost(console, review, full=full)
    for warning in prompt_warnings(turn, review, answer):
        print_warning(console, warning)
    if not answer.mismatch and (fault := first_cause(turn)):
        console.print()
        certainty = ", as a guess" if fault.guess else ""
        print_prose(
            console, f"The turn's verdict is {fault.code}{certainty} (blame: {fault.blame}). {fault.evidence}"
        )


def _print_beside_request(console: Console, review: PromptReview, *, full: bool) -> None:
    rows = [_Row(row.where, row.label, _row_text(row)) for row in outline_prompt(review)]
    hidden = 0 if full else len(rows) - _FIRST_ROWS - _LAST_ROWS
    if hidden > 1:
        rows[_FIRST_ROWS:-_LAST_ROWS] = [_Row("", "", _ellipsis(counted(hidden, "more part")))]
    labels = [one_line(" ".join(dict.fromkeys((row.where, row.label))), _LABEL_WIDTH) for row in rows]
    label_width = max(len("sent"), *(Text(label).cell_len for label in labels))
    width = max(20, console.width - label_width - 2)
    print_lines(console, [Text("sent".ljust(label_width + 2) + "prompt", "bold")])
    for row, label in zip(rows, labels, strict=True):
        gutter = Text.assemble((label, "blue"))
        gutter.align("left", label_width + 2)
        print_lines(console, add_label(gutter, _fold(console, row.text, width, full=full)))


def _ellipsis(what: str) -> Text:
    return Text(f"… {what} (--full shows all)", "yellow")


def _fold(console: Console, text: Text, width: int, *, full: bool) -> list[Text]:
    if full:
        return list(text.wrap(console, width))
    # Only the ends are shown, so only they are wrapped.
    head, tail = width * (_FIRST_LINES + 1), width * (_LAST_LINES + 1)
    if (
        len(text) <= head + tail
        and len(lines := list(text.wrap(console, width))) <= _FIRST_LINES + _LAST_LINES + 1
    ):
        return lines
    first = list(text[:head].wrap(console, width))[:_FIRST_LINES]
    last = list(text[max(0, len(text) - tail) :].wrap(console, width))[-_LAST_LINES:]
    return [*first, _ellipsis(f"{len(text):,} characters in all"), *last]


def _row_text(row: PromptRow) -> Text:
    if row.is_lost:
        return Text(f"LOST: {one_line(row.spans[0].text, 70)}", "red")
    return Text.assemble(*((printable(span.text), "dim" if span.is_template else "") for span in row.spans))


def _print_fill(console: Console, review: PromptReview) -> None:
    shares, size = review.shares, review.rendered.context_size
    total, mark = sum(share.tokens for share in shares), "~" if review.counts is None else ""

    def row(label: str, tokens: int, mark: str = mark) -> GridRow:
        return GridRow(Text(label), [f"{mark}{tokens:,}", f"{tokens / (size or total or 1):.0%}"])

    rows = []
    for section, group in groupby(shares, lambda share: share.section):
        members = list(group)
        title = (
            counted(len(members), "tool")
            if section is Section.TOOL
            else _SECTION_TITLES.get(section, section)
        )
        rows.append(row(title, sum(share.tokens for share in members)))
        rows += (row(f"  {one_line(share.tool, 50)}", share.tokens) for share in members if share.tool)
    rows.append(row("in all", total, "" if review.tokens else "~"))
    heading = f"of {size:,}>" if size else "share>"
    print_grid(console, ["What fills the context", "tokens>", heading], rows)
    if mark:
        print_prose(console, "~ marks an estimate: the server did not count these tokens.", "dim")


def _print_lost(console: Console, review: PromptReview, *, full: bool) -> None:
    harmful = [part for part in review.lost if not part.harmless]
    sections = {
        "Lost to fit the context": [part for part in harmful if part.to_fit],
        "Lost": [part for part in harmful if not part.to_fit],
        "Left out by design, and harmless": [part for part in review.lost if part.harmless],
    }
    for title, parts in sections.items():
        if parts:
            console.print(Text(f"{title} ({len(parts):,})", "bold" if parts[0].harmless else "bold red"))
        for kind in LostKind:
            _print_parts(console, [part for part in parts if part.what is kind], full=full)
    if review.is_whole:
        nothing = "Nothing else was lost." if review.lost else "Nothing was lost."
        print_prose(console, f"{nothing} {review.cut.evidence}", "green")
    elif not harmful:
        doubt = "the model may have got less" if review.is_whole is None else "it is too long for the model"
        print_prose(console, f"The rendered text lacks nothing that matters, but {doubt}.")


def _print_parts(console: Console, parts: Sequence[LostPart], *, full: bool) -> None:
    limit = _MAX_HARMLESS if parts and parts[0].harmless else _MAX_LOST
    shown = parts if full or len(parts) <= limit + 1 else parts[:limit]
    for part in shown:
        place = Text.assemble(f"  {part.what}  ", (printable(part.where).replace("\n", "\\n"), "blue"))
        detail = Text(one_line(part.detail, 300))
        if place.cell_len + 2 + detail.cell_len <= console.width:
            print_lines(console, [Text.assemble(place, "  ", detail)])
        else:
            print_lines(console, [place])
            print_prose(console, detail.plain, label="    ")
    if len(shown) < len(parts):
        print_lines(console, [Text.assemble("  ", _ellipsis(f"{len(parts) - limit:,} more of this kind"))])
