"""One turn, for a person to read."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.describe import COLOURS, SHORT_ID
from turntap.classify.verdict import Outcome
from turntap.cli.output import print_trimmed, table
from turntap.render.grid import FAULT
from turntap.store.store import Attempt
from turntap.text import counted, duration, json_text, one_line, printable
from turntap.wire.apis import detect_api, read_reply, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.neutral import Api, Message, Reply, Request, ToolCall

_MESSAGES_SHOWN = 8
_CHARACTERS_SHOWN = 700


def print_turn(
    console: Console, turn: ClassifiedTurn, attempts: Sequence[Attempt], deciding: Exchange, *, full: bool
) -> None:
    api = Api(turn.api)
    request = read_request(api, deciding.request_body, deciding.request_headers)
    reply_api = detect_api("POST", deciding.sent_path or deciding.path) or api
    reply = read_reply(reply_api, deciding.response_body, deciding.response_headers, deciding.status or 200)
    console.print(Text.assemble((turn.outcome, f"bold {COLOURS[turn.outcome]}"), f"  turn {turn.id}"))
    sections = {
        "Verdict": _verdict(turn),
        "Setting": _setting(turn, deciding),
        "Conversation": _conversation(request, full),
        "Reply": _reply(reply, deciding, full),
        "Attempts": _attempts(attempts),
    }
    if full:
        sections["Request headers"] = _pairs(deciding.request_headers)
        sections["Response headers"] = _pairs(deciding.response_headers)
    for title, body in sections.items():
        if body.row_count:
            console.print(f"\n{title}", style="bold")
            print_trimmed(console, Padding(body, (0, 0, 0, 2), expand=False))


def _pairs(rows: Sequence[tuple[str, str | None]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", min_width=11)
    grid.add_column(overflow="fold")
    for name, value in rows:
        if value:
            grid.add_row(one_line(name, 40), printable(value))
    return grid


def _hedged(evidence: str, guess: bool) -> str:
    return f"{evidence} (This is a guess.)" if guess else evidence


def _verdict(turn: ClassifiedTurn) -> Table:
    rows = [
        ("evidence", _hedged(turn.evidence, turn.guess)),
        ("cause", turn.cause),
        ("blame", turn.blame or "nothing went wrong"),
        ("provisional", "A retry may still come." if turn.provisional else None),
        ("dialect", turn.dialect),
    ]
    rows += [("call", _call(call, _CHARACTERS_SHOWN)) for call in turn.calls]
    rows += [("finding", f"{each.code}: {_hedged(each.evidence, each.guess)}") for each in turn.findings]
    if turn.calls:
        rows.append(("valid", {True: "yes", False: "no", None: "unknown, as the tools are"}[turn.valid]))
    return _pairs([*rows, ("in the rates", "yes" if turn.counted else "no")])


def _setting(turn: ClassifiedTurn, exchange: Exchange) -> Table:
    stack = turn.stack
    facts = [
        " ".join(filter(None, (stack.name, stack.version))),
        stack.tool_parser and f"parser {stack.tool_parser}",
        stack.template_hash and f"template {stack.template_hash}",
        {True: "takes tools", False: "takes no tools", None: None}[stack.takes_tools],
        stack.quantisation,
        f"context {stack.context_size:,}" if stack.context_size else None,
    ]
    joined = (
        f"joined by {turn.link}{'' if turn.link_certain else ', uncertain'}" if turn.link else "first turn"
    )
    return _pairs(
        [
            ("arm", one_line(f"{turn.run}:{turn.arm}")),
            ("episode", f"{turn.episode[:SHORT_ID]} ({joined})"),
            ("replays", turn.source_turn and turn.source_turn[:SHORT_ID]),
            (
                "request",
                one_line(f"{exchange.method} {exchange.path}{', streamed' if turn.streamed else ''}"),
            ),
            (
                "rewritten",
                f"for the {turn.channel} channel; --sent prints it" if exchange.sent_body else None,
            ),
            ("node", one_line(str(exchange.notes.get("node", "")))),
            ("left out", one_line(", ".join(exchange.notes.get("lost", ())))),
            ("stack", one_line(", ".join(filter(None, facts)))),
        ]
    )


def _conversation(request: Request, full: bool) -> Table:
    limit = None if full else _CHARACTERS_SHOWN
    rows: list[tuple[str, str | None]] = [
        ("unread", request.unread),
        ("tools", _shorten(", ".join(tool.name for tool in request.tools), limit)),
        (
            "tool_choice",
            request.chosen_tool or (None if request.tool_choice == "auto" else request.tool_choice),
        ),
    ]
    hidden = range(0) if full else range(2, len(request.messages) - _MESSAGES_SHOWN + 2)
    for at, message in enumerate(request.messages):
        if at not in hidden:
            rows.append((message.role, _message(message, limit)))
        elif at == hidden.start:
            rows.append(("", f"… {counted(len(hidden), 'more message')}; --full shows all"))
    return _pairs(rows)


def _message(message: Message, limit: int | None) -> str:
    images = f"[{counted(len(message.images), 'image')}]" if message.images else ""
    lines = [_shorten(message.text.strip(), limit), images, *(_call(call, limit) for call in message.calls)]
    return "\n".join(filter(None, lines)) or "(empty)"


def _reply(reply: Reply, exchange: Exchange, full: bool) -> Table:
    limit = None if full else 3 * _CHARACTERS_SHOWN
    tokens = [(reply.prompt_tokens, "in"), (reply.output_tokens, "out")]
    return _pairs(
        [
            ("reasoning", _shorten(reply.reasoning.strip(), limit)),
            ("content", _shorten(reply.text.strip(), limit)),
            *(("native call", _call(call, limit)) for call in reply.calls),
            ("error", _shorten(reply.error or "", limit)),
            ("unread", reply.unread if exchange.status else None),
            ("ending", exchange.fault),
            ("finish", reply.finish),
            ("tokens", ", ".join(f"{count:,} {way}" for count, way in tokens if count is not None)),
            *((f"choice {n}", _shorten(other.text, limit)) for n, other in enumerate(reply.other_choices, 1)),
        ]
    )


def _attempts(attempts: Sequence[Attempt]) -> Table:
    listing = table("#>", "started", "latency>", "status", "outcome", "joined by")
    for number, attempt in enumerate(attempts, 1):
        exchange = attempt.exchange
        listing.add_row(
            str(number),
            time.strftime("%H:%M:%S", time.localtime(exchange.started)),
            duration(exchange.ended - exchange.started),
            str(exchange.status or "none"),
            Text.assemble(
                (attempt.outcome, COLOURS[Outcome(attempt.outcome)]),
                (f" ({attempt.cause})" if attempt.cause else "", FAULT),
            ),
            (attempt.retry or "") + ("" if attempt.certain else ", uncertain"),
        )
    return listing


def _call(call: ToolCall, limit: int | None) -> str:
    arguments = call.raw or "?" if call.arguments is None else json_text(call.arguments)
    notes = "".join(
        f"\n{kind}: {', '.join(tags)}"
        for kind, tags in (("errors", call.errors), ("repairs", call.repairs))
        if tags
    )
    return f"{one_line(call.name)}({_shorten(arguments, limit)}){notes}"


def _shorten(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[: limit * 2 // 3]} … [{len(text) - limit:,} more characters] … {text[-(limit // 3) :]}"
