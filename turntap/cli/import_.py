from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from turntap.cli.options import DEFAULT_DB, Db
from turntap.cli.output import tell
from turntap.cli.progress import classifying


def import_(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE", help="Exports, HAR files or mitmproxy flow files.")
    ],
    run: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The run for traffic that names none. [default: the file's name]"),
    ] = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Take in exports, HAR files and mitmproxy's flows.

    Importing twice adds nothing, and if any entry is broken, nothing is imported.

    Example: turntap import chat.har --run browser
    """
    from turntap.export.importing import read_file
    from turntap.index.open_store import add_records

    records = chain.from_iterable(read_file(file, run, tell) for file in files)
    tell(add_records(db, records, tell, classifying).describe())
