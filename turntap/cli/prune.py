import time
from typing import Annotated

import typer

from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import tell
from turntap.errors import InputError
from turntap.text import counted, one_line


def prune(
    runs: Annotated[list[str] | None, typer.Argument(metavar="RUN", help="The runs to delete.")] = None,
    older_than: Annotated[
        float | None,
        typer.Option(metavar="DAYS", min=0, help="Delete every run with no traffic for this long."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be deleted.")] = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Delete runs, and free their space.

    Example: turntap prune --older-than 30
    """
    if not runs and older_than is None:
        raise InputError("Nothing was named. Give the runs to delete, or --older-than DAYS.")
    with opened(db) as store:
        chosen = [store.select(spec) for spec in runs or ()]
        if part := next((selection for selection in chosen if selection.arms), None):
            raise InputError(f"Only whole runs can be deleted. Name {one_line(part.run)} without an arm.")
        names = [selection.run for selection in chosen]
        if older_than is not None:
            names += store.idle_runs(since=time.time() - older_than * 86400)
        names = list(dict.fromkeys(names))
        listed = f"{counted(len(names), 'run')}{': ' if names else ''}{', '.join(map(one_line, names))}"
        if dry_run or not names:
            return tell(f"Would delete {listed}." if names else "No run is that old.")
        freed = store.prune(names)
    return tell(f"Deleted {listed}. Freed {freed / 1e6:,.1f} MB.")
