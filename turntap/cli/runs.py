import time
from typing import Any

from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import Format, FormatOption, console, print_records, table, tell
from turntap.text import one_line


def runs(form: FormatOption = Format.TABLE, db: Db = DEFAULT_DB) -> None:
    """List the runs and their arms."""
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
    if form is not Format.TABLE:
        return print_records(records, form, "runs")
    if not records:
        return tell(f"{db} holds no runs. Record one with `turntap run` or `turntap serve`.")
    listing = table("run", "started", "episodes>", "turns>", "arms")
    for each in records:
        listing.add_row(
            one_line(each["run"]),
            time.strftime("%m-%d %H:%M", time.localtime(each["created"])),
            f"{each['episodes']:,}",
            f"{each['turns']:,}" + (f" (+{each['lost']:,} LOST)" if each["lost"] else ""),
            "\n".join(map(one_line, each["arms"])),
        )
    return console().print(listing)
