"""Prints one turn for `turntap show`: its verdict, setting, conversation, reply and attempts."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import OUTCOME_COLOURS, SHORT_ID, describe_purpose
from turntap.classify.live_repairs import DESCRIPTIONS, LiveRepair
from turntap.classify.verdict import RESENT, Outcome
from turntap.http.headers import readable_target
from turntap.render.terminal import FAULT_STYLE, make_table, print_trimmed
from turntap.store.store import StoredAttempt
from turntap.text import counted, duration, json_text, one_line, printable
from turntap.wire.exchange import Exchange
from turntap.wire.message_labels import attachment_labels, written_role
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Message, Reply, Request, ToolCall

_MAX_MESSAGES = 8
_MAX_CHARACTERS = 700


def print_turn(
    console: Console,
    turn: ClassifiedTurn,
    attempts: Sequence[StoredAttempt],
    deciding: Exchange,
    *,
    full: bool,
) -> None:
    parsed = parse_exchange(deciding)
    console.print(Text.assemble((turn.outcome, f"bold {OUTCOME_COLOURS[turn.outcome]}"), f"  turn {turn.id}"))
    sections = {
        "Verdict": _verdict_table(turn),
        "Setting": _setting_table(turn, deciding),
        "Conversation": _conversation_table(parsed.request, full),
        "Reply": _reply_table(turn, parsed.reply, deciding, full),
        "Attempts": _attempts_table(attempts),
    }
    if full:
        sections["Request headers"] = _field_table(deciding.request_headers)
        sections["Response headers"] = _field_table(deciding.response_headers)
    for title, body in sections.items():
        if body.row_count:
            console.print(f"\n{title}", style="bold")
            print_trimmed(console, Padding(body, (0, 0, 0, 2), expand=False))


def _field_table(rows: Sequence[tuple[str, str | None]]) -> Table:
    """Return a table of names and values, without the rows that have no value."""
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", min_width=11)
    table.add_column(overflow="fold")
    for name, value in rows:
        if value:
            table.add_row(one_line(name, 40), printable(value))
    return table


def _mark_guess(evidence: str, guess: bool) -> str:
    return f"{evidence} (This is a guess.)" if guess else evidence


def _verdict_table(turn: ClassifiedTurn) -> Table:
    rows = [
        ("evidence", _mark_guess(turn.evidence, turn.guess)),
        ("cause", turn.cause),
        ("blame", turn.blame or "nothing went wrong"),
        ("provisional", "A retry may still come." if turn.provisional else None),
        ("dialect", turn.dialect),
    ]
    rows += [("call", _format_call(call, _MAX_CHARACTERS)) for call in turn.calls]
    rows += [("finding", f"{each.code}: {_mark_guess(each.evidence, each.guess)}") for each in turn.findings]
    rows += [
        ("live repair", f"{code}: turntap {DESCRIPTIONS[LiveRepair(code)]}") for code in turn.live_repairs
    ]
    rows += [("corrected to", _format_call(call, _MAX_CHARACTERS)) for call in turn.corrected_calls]
    if turn.calls:
        words = {
            True: "yes",
            False: "no",
            None: "not checked: the tools are unknown, a schema is broken, or the check hit its limit",
        }
        rows.append(("valid", words[turn.valid]))
    return _field_table([*rows, ("in the rates", "yes" if turn.counted else "no")])


def _setting_table(turn: ClassifiedTurn, exchange: Exchange) -> Table:
    stack = turn.stack
    facts = [
        " ".join(filter(None, (stack.name, stack.version))),
        stack.tool_parser and f"parser {stack.tool_parser}",
        stack.template_hash and f"template {stack.template_hash}",
        {True: "takes tools", False: "takes no tools", None: None}[stack.takes_tools],
        stack.quantisation,
        f"context {stack.context_size:,}" if stack.context_size else None,
    ]
    link = "first turn"
    if turn.link:
        link = f"joined by {turn.link}{'' if turn.link_certain else ', uncertain'}"
    rows = [
        ("arm", one_line(f"{turn.run}:{turn.arm}")),
        ("episode", f"{turn.episode[:SHORT_ID]} ({link})"),
        ("label", turn.episode_label and one_line(turn.episode_label)),
        ("purpose", describe_purpose(turn) or turn.purpose),
        ("replays", turn.source_turn and turn.source_turn[:SHORT_ID]),
        (
            "request",
            one_line(
                f"{exchange.method} {readable_target(exchange.path)}{', streamed' if turn.streamed else ''}"
            ),
        ),
        ("rewritten", f"for the {turn.channel} channel; --sent prints it" if exchange.sent_body else None),
        ("node", one_line(str(exchange.notes.get("node", "")))),
        ("left out", one_line(", ".join(exchange.notes.get("lost", ())))),
        ("stack", one_line(", ".join(filter(None, facts)))),
    ]
    return _field_table(rows)


def _conversation_table(request: Request, full: bool) -> Table:
    limit = None if full else _MAX_CHARACTERS
    choice = None if request.tool_choice == "auto" else request.tool_choice
    rows: list[tuple[str, str | None]] = [
        ("unread", request.read_error),
        ("tools", _shorten(", ".join(tool.name for tool in request.tools), limit)),
        ("tool_choice", request.chosen_tool or choice),
    ]
    # The first two messages hold the system prompt and the task, so the gap comes after them.
    hidden = range(0) if full else range(2, len(request.messages) - _MAX_MESSAGES + 2)
    for index, message in enumerate(request.messages):
        if index not in hidden:
            rows.append(
                (
                    written_role(request, index),
                    _format_message(message, attachment_labels(request, index), limit),
                )
            )
        elif index == hidden.start:
            rows.append(("", f"… {counted(len(hidden), 'more message')}; --full shows all"))
    return _field_table(rows)


def _format_message(message: Message, attachments: Sequence[str], limit: int | None) -> str:
    images = [counted(len(message.images), "image")] if message.images else []
    labels = [f"[{label}]" for label in (*images, *attachments)]
    calls = [_format_call(call, limit) for call in message.calls]
    return "\n".join(filter(None, [_shorten(message.text.strip(), limit), *labels, *calls])) or "(empty)"


def _reply_table(turn: ClassifiedTurn, reply: Reply, exchange: Exchange, full: bool) -> Table:
    limit = None if full else 3 * _MAX_CHARACTERS
    tokens = [
        (reply.prompt_tokens, "in"),
        (turn.cached_tokens, "of them cached"),
        (reply.output_tokens, "out"),
    ]
    times = [(turn.prefill_seconds, "prefill"), (turn.decode_seconds, "decode")]
    rows = [
        ("reasoning", _shorten(reply.reasoning.strip(), limit)),
        ("content", _shorten(reply.text.strip(), limit)),
        *(("native call", _format_call(call, limit)) for call in reply.calls),
        ("error", _shorten(reply.error or "", limit)),
        ("unread", reply.read_error if exchange.status else None),
        ("ending", exchange.fault),
        ("finish", reply.finish),
        ("tokens", ", ".join(f"{count:,} {way}" for count, way in tokens if count is not None)),
        ("server time", ", ".join(f"{duration(seconds)} {part}" for seconds, part in times if seconds)),
        *((f"choice {n}", _shorten(other.text, limit)) for n, other in enumerate(reply.other_choices, 1)),
    ]
    return _field_table(rows)


def _attempts_table(attempts: Sequence[StoredAttempt]) -> Table:
    table = make_table("#>", "started", "latency>", "status", "outcome", "joined by")
    for number, attempt in enumerate(attempts, 1):
        exchange = attempt.exchange
        if exchange.notes.get("resent"):
            table.add_row("", "", "", "none", RESENT, "turntap sent it again")
        outcome = (attempt.outcome, OUTCOME_COLOURS[Outcome(attempt.outcome)])
        table.add_row(
            str(number),
            time.strftime("%H:%M:%S", time.localtime(exchange.started)),
            duration(exchange.ended - exchange.started),
            str(exchange.status or "none"),
            Text.assemble(outcome, (f" ({attempt.cause})" if attempt.cause else "", FAULT_STYLE)),
            (attempt.retry or "") + ("" if attempt.certain else ", uncertain"),
        )
    return table


def _format_call(call: ToolCall, limit: int | None) -> str:
    arguments = (call.raw or "?") if call.arguments is None else json_text(call.arguments)
    text = f"{one_line(call.name)}({_shorten(arguments, limit)})"
    for kind, tags in (("errors", call.errors), ("repairs", call.repairs)):
        if tags:
            text += f"\n{kind}: {', '.join(tags)}"
    return "\n".join([text, *(f"problem: {problem.message}" for problem in call.problems)])


def _shorten(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[: limit * 2 // 3]} … [{len(text) - limit:,} more characters] … {text[-(limit // 3) :]}"
