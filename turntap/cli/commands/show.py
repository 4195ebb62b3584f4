"""`turntap show`: prints one turn, or one of its bodies."""

import sys
from typing import Annotated, Literal

from typer import Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option
from turntap.cli.output import make_console
from turntap.errors import InputError
from turntap.text import counted, json_text, printable

ShowFormat = Literal["table", "json"]


def show(
    turn: options.TurnId,
    request: Annotated[
        bool, Option("--request", help="Print the exact request that the harness sent.")
    ] = False,
    sent: Annotated[bool, Option("--sent", help="Print the exact request that the stack got.")] = False,
    response: Annotated[bool, Option("--response", help="Print the exact reply that came back.")] = False,
    attempt: Annotated[
        int | None, option("N", "The attempt whose body to print. [default: the last]", min=1)
    ] = None,
    full: options.Full = False,
    format_: Annotated[ShowFormat, options.format_option(ShowFormat)] = "table",
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Show one turn: its conversation, its verdict with the evidence, and each attempt.

    Example: turntap show 3f2a9c --response
    """
    from turntap.render.turn_detail import print_turn

    bodies = sum([request, sent, response])
    if bodies > 1:
        raise InputError("Only one body can be printed. Give one of --request, --sent and --response.")
    if attempt and not bodies:
        advice = "Add --request, --sent or --response."
        raise InputError(f"--attempt applies only when a body is printed. {advice}")
    if format_ != "table" and bodies:
        raise InputError("--format does not apply to a body, which is printed unchanged. Leave it out.")
    with open_database(db) as store:
        found = store.turn(turn)
        attempts = store.attempts(found.id)
        deciding = store.deciding_exchange(found.id)
    if attempt and attempt > len(attempts):
        raise InputError(f"This turn has {counted(len(attempts), 'attempt')}. Give a lower --attempt.")
    if bodies:
        exchange = attempts[(attempt or len(attempts)) - 1].exchange
        request_body = exchange.upstream_body if sent else exchange.request_body
        _print_body(exchange.response_body if response else request_body)
    elif format_ == "json":
        details = {"attempt_details": [each.record() for each in attempts]}
        print(json_text(found.record() | details, indent=True))
    else:
        print_turn(make_console(), found, attempts, deciding, full=full)


def _print_body(body: bytes) -> None:
    if sys.stdout.isatty():
        print(printable(body.decode(errors="backslashreplace")))
    else:
        sys.stdout.buffer.write(body)
