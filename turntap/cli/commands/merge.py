"""`turntap merge`: adds other databases to this one."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument

from turntap.cli import options
from turntap.cli.database import job_progress
from turntap.cli.output import print_message


def merge(
    files: Annotated[list[Path], Argument(metavar="FILE", help="The databases to merge into --db.")],
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Merge other databases into this one.

    They are left unchanged. Merging one twice adds nothing. If any is damaged, nothing is merged.

    Example: turntap merge hosts/*.db --db fleet.db
    """
    from turntap.index.merge import merge_databases

    # A pattern such as *.db may match the target too.
    others = [file for file in files if not (file.exists() and db.exists() and file.samefile(db))]
    progress = partial(job_progress, resume="run the same command to go on")
    print_message(merge_databases(db, others, print_message, progress).describe())
