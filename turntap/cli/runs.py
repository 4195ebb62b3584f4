from typing import Any

from turntap.cli.formats import FormatOption, print_result
from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import NO_TURNS, tell

_COLUMNS = ("run", "kind", "created", "episodes", "turns", "exchanges", "lost", "arms")


def runs(form: FormatOption = "table", db: Db = DEFAULT_DB) -> None:
    """List the runs and their arms.

    Example: turntap runs --format csv
    """
    from turntap.render.runs import print_runs, runs_markdown

    with opened(db) as store:
        records: list[dict[str, Any]] = [
            {
                "run": run.name,
                "kind": run.kind,
                "created": run.created,
                **store.totals(run.name)._asdict(),
                "exchanges": run.exchanges,
                "lost": run.lost,
                "arms": store.arms(run.name),
            }
            for run in store.runs()
        ]
    print_result(
        form,
        table=lambda shown: print_runs(shown, records),
        markdown=lambda: runs_markdown(records),
        record=lambda: {"runs": records},
        items="runs",
        columns=_COLUMNS,
    )
    if not records:
        tell(NO_TURNS)
