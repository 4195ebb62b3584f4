"""`turntap runs`: lists the runs in the database."""

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.output import print_message, print_result


def runs(format_: options.Format = "table", db: options.Db = options.DEFAULT_DB) -> None:
    """List the runs and their arms.

    Example: turntap runs --format csv
    """
    from turntap.render.run_list import RUN_COLUMNS, print_runs, run_record, runs_markdown
    from turntap.render.turn_list import NO_TURNS

    with open_database(db) as store:
        records = [run_record(store, run) for run in store.runs()]
    print_result(
        format_,
        table=lambda console: print_runs(console, records),
        markdown=lambda: runs_markdown(records),
        record=lambda: {"runs": records},
        list_key="runs",
        columns=RUN_COLUMNS,
    )
    if not records:
        print_message(NO_TURNS)
