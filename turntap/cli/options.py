"""Options that several commands share."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.classify.verdict import FindingCode, Outcome
from turntap.cli.output import tell
from turntap.cli.progress import classifying

if TYPE_CHECKING:
    from turntap.store.store import Store

DEFAULT_DB = Path("turntap.db")

Run = Annotated[str, typer.Argument(metavar="RUN", help="RUN or RUN:ARM.")]
Runs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="RUN", help="RUN or RUN:ARM. [default: all runs but those of probe, shrink and --verify]"
    ),
]
TurnId = Annotated[str, typer.Argument(metavar="TURN", help="A turn's id, or the start of one.")]

Db = Annotated[Path, typer.Option("--db", envvar="TURNTAP_DB", metavar="FILE", help="The database.")]
ConfigFile = Annotated[
    Path | None,
    typer.Option(
        "--config",
        envvar="TURNTAP_CONFIG",
        metavar="FILE",
        help="The config. [default: turntap.toml, if it is there]",
    ),
]
Identify = Annotated[
    bool,
    typer.Option(
        "--identify/--no-identify", help="Ask the server for its version, template and parser. [default: ask]"
    ),
]
Outcomes = Annotated[
    list[Outcome] | None,
    typer.Option(
        "--outcome",
        metavar="NAME",
        help=f"Only turns with this outcome: {', '.join(Outcome)}. May be repeated.",
    ),
]
Findings = Annotated[
    list[FindingCode] | None,
    typer.Option(
        "--finding",
        metavar="NAME",
        help=f"Only turns with this finding: {', '.join(FindingCode)}. May be repeated.",
    ),
]
Episodes = Annotated[
    list[str] | None,
    typer.Option(
        "--episode", metavar="ID", help="Only this episode: its id, or the start of it. May be repeated."
    ),
]
Destination = Annotated[
    str | None,
    typer.Option(
        "--to",
        metavar="U",
        help="A URL, a stack's name, or a name from the config. [default: the recorded upstream]",
    ),
]
Model = Annotated[
    str | None, typer.Option("--model", metavar="M", help="The model's name. [default: the recorded model]")
]
Full = Annotated[bool, typer.Option("--full", help="Shorten nothing, and leave nothing out.")]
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
    list[str] | None,
    typer.Option("--allow-host", metavar="NAME", help="On loopback, accept this Host too. May be repeated."),
]


def opened(db: Path, *, create: bool = False) -> AbstractContextManager["Store"]:
    from turntap.index.open_store import open_store

    return open_store(db, tell, create=create, progress=classifying)
