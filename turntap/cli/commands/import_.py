"""`turntap import`: adds exports and other tools' captures to the database."""

from itertools import chain
from pathlib import Path
from typing import Annotated

from typer import Argument

from turntap.cli import options
from turntap.cli.database import job_progress
from turntap.cli.options import option
from turntap.cli.output import print_message


def import_(
    files: Annotated[
        list[Path], Argument(metavar="FILE", help="Exports, HAR files or mitmproxy flow files.")
    ],
    run: Annotated[
        str | None, option("NAME", "The run for traffic that has none. [default: the file's name]")
    ] = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Import exports, HAR files and mitmproxy's flow files.

    Importing a file twice adds nothing. If any entry is broken, nothing is imported.

    Example: turntap import chat.har --run browser
    """
    from turntap.export.file_import import read_file
    from turntap.index.open_store import add_records

    records = chain.from_iterable(read_file(file, run, print_message) for file in files)
    print_message(add_records(db, records, print_message, job_progress).describe())
