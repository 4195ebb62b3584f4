"""`turntap merge`: adds other databases to this one."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from turntap.cli import options
from turntap.cli.database import classification_progress
from turntap.cli.output import print_message


def merge(
    files: Annotated[list[Path], Argument(metavar="FILE", help="The databases to merge into --db.")],
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Merge other databases into this one.

    They are left unchanged. Merging one twice adds nothing. If any is damaged, nothing is merged.

    Example: turntap merge hosts/*.db --db fleet.db
    """
    from turntap.index.merge import read_database
    from turntap.index.open_store import add_records

    # A pattern such as *.db may match the target too.
    others = [file for file in files if not (file.exists() and db.exists() and file.samefile(db))]
    records = (record for file in others for record in read_database(file, print_message))
    print_message(add_records(db, records, print_message, classification_progress).describe())
