import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from turntap.cli.formats import format_option, print_json
from turntap.cli.options import DEFAULT_DB, Db, Full, TurnId, opened
from turntap.cli.output import console
from turntap.errors import InputError
from turntap.text import counted, printable

if TYPE_CHECKING:
    from turntap.wire.exchange import Exchange

ShowFormat = Literal["table", "json"]


def show(
    turn: TurnId,
    request: Annotated[
        bool, typer.Option("--request", help="Print the exact body that the client sent.")
    ] = False,
    sent: Annotated[bool, typer.Option("--sent", help="Print the exact body that the stack got.")] = False,
    response: Annotated[
        bool, typer.Option("--response", help="Print the exact body that came back.")
    ] = False,
    attempt: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Whose bytes to print. [default: the last]")
    ] = None,
    full: Full = False,
    form: Annotated[ShowFormat, format_option(ShowFormat)] = "table",
    db: Db = DEFAULT_DB,
) -> None:
    """Show one turn: its conversation, its verdict with the evidence, and each attempt.

    Example: turntap show 3f2a9c --response
    """
    from turntap.render.turn import print_turn

    if request + sent + response > 1:
        raise InputError(
            "Only one body can be printed at a time. Give one of --request, --sent and --response."
        )
    if attempt and not (request or sent or response):
        raise InputError("--attempt chooses whose bytes to print. Add --request, --sent or --response.")
    if form != "table" and (request or sent or response):
        raise InputError("A body is printed exactly as it was. Leave --format out.")
    with opened(db) as store:
        found = store.turn(turn)
        attempts = store.attempts(found.id)
        deciding = store.deciding_exchange(found.id)
    if attempt and attempt > len(attempts):
        raise InputError(f"This turn has {counted(len(attempts), 'attempt')}. Give a lower --attempt.")
    if request or sent or response:
        _print_body(attempts[(attempt or 0) - 1].exchange, sent=sent, response=response)
    elif form == "json":
        print_json(found.record() | {"attempt_details": [each.record() for each in attempts]})
    else:
        print_turn(console(), found, attempts, deciding, full=full)


def _print_body(exchange: "Exchange", *, sent: bool, response: bool) -> None:
    body = exchange.response_body if response else exchange.request_body
    if sent and exchange.sent_body is not None:
        body = exchange.sent_body
    if sys.stdout.isatty():
        print(printable(body.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(body)
