"""Which exchanges `--keep` may delete, and the notice that says so at the start.

Those are the recorded traffic of the run that the proxy records into, and whatever any proxy recorded under a limit
that kept no more than this one. So nothing goes sooner than its owner asked, and a restarted proxy is still bounded.
"""

import shlex
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, Self

import orjson

from turntap.store import database
from turntap.store.database import Connection, read_value, set_state
from turntap.store.keep_limit import KeepLimit, format_size
from turntap.text import counted, json_text, one_line

RECORDER_LIMIT = "keep recorder "  # in `state`, before the name of a recorder that had a limit
RECORDER = "substr(e.connection, 1, instr(e.connection, '.') - 1)"
IN_SCOPE = f"""(r.kind = 'recording' AND e.arm IS NULL
                AND (r.name = :run OR {RECORDER} IN (SELECT value FROM json_each(:recorders))))"""
"""A condition on `exchanges e` and `runs r`, whose parameters are the fields of `KeepScope`."""

FIRST_DELAY = 5.0  # seconds in which to read the notice of a new limit, and to press Ctrl-C

_COUNT_BY_RUN = f"""SELECT r.name, count(*) FILTER (WHERE {IN_SCOPE}), count(*)
                    FROM exchanges e CROSS JOIN runs r ON r.id = e.run GROUP BY e.run"""


class KeepScope(NamedTuple):
    run: str
    recorders: str  # their names, as a JSON array

    @classmethod
    def read(cls, db: Connection, run: str, limit: KeepLimit) -> Self:
        names = [name for name, theirs in read_limits(db).items() if theirs.is_within(limit)]
        return cls(run, json_text(names))


def read_limits(db: Connection) -> dict[str, KeepLimit]:
    """Return the limit of each recorder that had one."""
    rows = db.execute(f"SELECT name, value FROM state WHERE name GLOB '{RECORDER_LIMIT}*'")
    return {name.removeprefix(RECORDER_LIMIT): KeepLimit(*orjson.loads(value)) for name, value in rows}


def save_limit(db: Connection, recorder: str, limit: KeepLimit) -> None:
    set_state(db, RECORDER_LIMIT + recorder, json_text(tuple(limit)))


def is_new_limit(db: Connection, run: str, limit: KeepLimit) -> bool:
    """Whether the limit is new to this database, or to the oldest exchange of this run."""
    limits = read_limits(db)
    query = (
        f"SELECT {RECORDER} FROM runs r JOIN exchanges e ON e.run = r.id WHERE name = ? ORDER BY seq LIMIT 1"
    )
    return limit not in limits.values() or any(
        limits.get(name) != limit for (name,) in db.execute(query, (run,))
    )


def used_bytes(db: Connection) -> int:
    """Return the database's size without its free pages, which new rows fill before the file grows."""
    pragmas = "pragma_page_count, pragma_freelist_count, pragma_page_size"
    return int(read_value(db, f"SELECT (page_count - freelist_count) * page_size FROM {pragmas}"))


def describe_keep(path: Path, run: str, limit: KeepLimit) -> list[str]:
    """Return the lines that say what the limit will delete, and what it will not."""
    aim = f"Keeping {path} under {limit}: the oldest episodes are deleted for good."
    lines = [aim if limit.size else f"Keeping {limit}: older episodes are deleted for good."]
    if not path.exists():
        return lines
    with closing(database.connect(path, create=False)) as db, database.translate_errors(path):
        rows = db.execute(_COUNT_BY_RUN, KeepScope.read(db, run, limit)._asdict()).fetchall()
        used, is_new = used_bytes(db), is_new_limit(db, run, limit)
    covered = [name for name, in_scope, _ in rows if in_scope]
    spared = {name: total - in_scope for name, in_scope, total in rows if total > in_scope}
    if covered:
        pause = f" Deleting begins in {FIRST_DELAY:g} s. Ctrl-C stops." if is_new else ""
        lines.append(f"That includes earlier episodes of {_list_runs(covered)}.{pause}")
    if spared:
        exchanges = counted(sum(spared.values()), "exchange")
        lines.append(
            f"It leaves alone {exchanges} of {_list_runs(list(spared))}. `turntap prune` deletes runs."
        )
    if limit.size and spared:
        spared_size = used * sum(spared.values()) / sum(total for *_, total in rows)
        if spared_size > limit.size / 2:
            problem = f"Those take roughly {format_size(spared_size)}, and count towards the limit"
            advice = "Raise --keep, or name another file with --db."
            lines.append(f"{problem}, so new episodes may be deleted within minutes. {advice}")
    if limit.size and (size := path.stat().st_size) > limit.size:
        shrink = f"To shrink it once episodes have gone: turntap prune --shrink --db {shlex.quote(str(path))}"
        lines.append(f"The file already takes {format_size(size)}, and freed space is reused. {shrink}")
    return lines


def _list_runs(names: list[str]) -> str:
    return f"{counted(len(names), 'run')} ({one_line(', '.join(reversed(names)), 100)})"
