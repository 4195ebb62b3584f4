from pathlib import Path
from typing import Annotated

import typer

from turntap.cli.options import DEFAULT_DB, Db
from turntap.cli.output import tell
from turntap.cli.progress import classifying


def merge(
    files: Annotated[list[Path], typer.Argument(metavar="FILE", help="The databases to take in.")],
    db: Db = DEFAULT_DB,
) -> None:
    """Join other recorders' databases into this one.

    They are only read. Merging twice adds nothing, and if any is damaged, nothing is merged.

    Example: turntap merge hosts/*.db --db fleet.db
    """
    from turntap.index.merge import records_in
    from turntap.index.open_store import add_records

    # A pattern such as *.db may match the target too.
    others = [file for file in files if not (file.exists() and db.exists() and file.samefile(db))]
    records = (record for file in others for record in records_in(file, tell))
    tell(add_records(db, records, tell, classifying).describe())
