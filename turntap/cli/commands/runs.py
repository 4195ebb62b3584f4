"""`turntap runs`: lists the runs in the database."""

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data, print_message


def runs(format_: options.Format = "table", db: options.Db = options.DEFAULT_DB) -> None:
    """List the runs and their arms.

    Example: turntap runs --format csv
    """
    from turntap.analysis.warnings import unclassified_warning
    from turntap.render.listings import NO_TURNS, RUN_COLUMNS, print_runs, run_record, runs_markdown

    with open_database(db) as store:
        records = [run_record(store, run) for run in store.runs()]
        for run in store.runs_with_unclassified(()):
            print_message(unclassified_warning(run).message)
    if format_ == "table":
        print_runs(make_console(), records)
    elif format_ in MARKDOWN_FORMATS:
        print(runs_markdown(records))
    else:
        print_data(format_, lambda: {"runs": records}, "runs", columns=RUN_COLUMNS)
    if not records:
        print_message(NO_TURNS)
