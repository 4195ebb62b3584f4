import time
from typing import Any

from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import Format, FormatOption, console, print_records, tell
from turntap.text import one_line

_FIELDS = ("run", "kind", "created", "episodes", "turns", "exchanges", "lost", "arms")
_LINE = "{:<11}  {:>8}  {:>7}  {}"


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
        return print_records(records, form, "runs", _FIELDS)
    if not records:
        return tell(f"{db} holds no runs. Record one with `turntap run` or `turntap serve`.")
    console().print(
        _LINE.format("started", "episodes", "turns", "run and arms"), style="bold", soft_wrap=True
    )
    for each in records:
        started = time.strftime("%m-%d %H:%M", time.localtime(each["created"]))
        name = one_line(each["run"]) + (f" (+{each['lost']:,} LOST)" if each["lost"] else "")
        print(_LINE.format(started, f"{each['episodes']:,}", f"{each['turns']:,}", name))
        for arm in each["arms"]:
            print(_LINE.format("", "", "", f"  {one_line(arm)}"))
    return None
