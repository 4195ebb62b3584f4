"""Options that several commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.classify.verdict import Code, Outcome
from turntap.cli.output import tell

if TYPE_CHECKING:
    from turntap.store.store import Store

DEFAULT_DB = Path("turntap.db")

Db = Annotated[Path, typer.Option("--db", envvar="TURNTAP_DB", metavar="FILE", help="The database.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="TURNTAP_CONFIG",
        metavar="FILE",
        help="The config; turntap.toml is read if it is there.",
    ),
]
Identify = Annotated[
    bool,
    typer.Option("--identify/--no-identify", help="Ask the server for its version, template and parser."),
]
Outcomes = Annotated[
    list[Outcome] | None,
    typer.Option("--outcome", metavar="NAME", help=f"Only turns with this outcome: {', '.join(Outcome)}."),
]
Findings = Annotated[
    list[Code] | None,
    typer.Option("--finding", metavar="CODE", help=f"Only turns with this finding: {', '.join(Code)}."),
]
Episodes = Annotated[list[str] | None, typer.Option("--episode", metavar="ID", help="Only this episode.")]
Port = Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="The port to listen on; 0 for any.")]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Token = Annotated[
    str | None,
    typer.Option(
        metavar="SECRET", envvar="TURNTAP_TOKEN", help="A secret that clients must send, as their API key."
    ),
]
NoToken = Annotated[bool, typer.Option("--no-token", help="Listen beyond loopback without a token.")]
AllowedHosts = Annotated[
    list[str] | None, typer.Option("--allow-host", metavar="NAME", help="On loopback, accept this Host too.")
]


def opened(db: Path) -> AbstractContextManager["Store"]:
    from turntap.store.store import open_store

    return open_store(db, tell)
