"""`turntap prune`: deletes runs."""

import time
from typing import Annotated

from typer import Argument, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option
from turntap.cli.output import print_message
from turntap.errors import InputError
from turntap.text import counted, one_line


def prune(
    runs: Annotated[list[str] | None, Argument(metavar="RUN", help="The runs to delete.")] = None,
    older_than: Annotated[
        float | None, option("DAYS", "Delete every run with no traffic for this long.", min=0)
    ] = None,
    shrink: Annotated[
        bool, Option("--shrink", help="Shrink the file even if no run is deleted, as after `serve --keep`.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would be deleted.")] = False,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Delete runs, and free their space.

    Example: turntap prune --older-than 30
    """
    if not runs and older_than is None and not shrink:
        raise InputError("There is nothing to delete. Name some runs, or give --older-than DAYS.")
    with open_database(db) as store:
        chosen = [store.select(spec) for spec in runs or ()]
        for each in chosen:
            if each.arms:
                raise InputError(f"Only whole runs can be deleted. Name {one_line(each.run)} without an arm.")
        names = [selection.run for selection in chosen]
        if older_than is not None:
            names += store.idle_runs(since=time.time() - older_than * 86400)
        names = list(dict.fromkeys(names))
        listed = f"{counted(len(names), 'run')}{': ' if names else ''}{', '.join(map(one_line, names))}"
        if dry_run or not (names or shrink):
            print_message(f"Would delete {listed}." if names or shrink else "No run is that old.")
            return
        freed = store.prune(names)
    print_message(f"Deleted {listed}. Freed {freed / 1e6:,.1f} MB.")
