"""Options that several commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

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
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Token = Annotated[
    str | None,
    typer.Option(envvar="TURNTAP_TOKEN", help="A secret that clients must send, as their API key."),
]
NoToken = Annotated[bool, typer.Option("--no-token", help="Listen beyond loopback without a token.")]
AllowedHosts = Annotated[
    list[str] | None, typer.Option("--allow-host", metavar="NAME", help="On loopback, accept this Host too.")
]


def opened(db: Path) -> AbstractContextManager["Store"]:
    from turntap.store.store import open_store

    return open_store(db, tell)
