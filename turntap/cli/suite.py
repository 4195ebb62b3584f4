from collections import Counter

from turntap.cli.options import DEFAULT_DB, Db, Run, opened
from turntap.cli.output import tell
from turntap.errors import InputError
from turntap.text import counted, json_text, one_line


def suite(run: Run, db: Db = DEFAULT_DB) -> None:
    """Turn a recording into a suite, with its valid calls as the reference.

    Example: turntap suite baseline > baseline.jsonl
    """
    from turntap.replay.bench_source import suite_entries

    left_out: Counter[str] = Counter()
    cases = 0
    with opened(db) as store:
        for entry in suite_entries(store, store.select(run), left_out):
            print(json_text(entry))
            cases += "id" in entry
    others = ", ".join(f"{counted(count, 'turn')} {why}" for why, count in left_out.most_common())
    others = others and f" Left out: {others}."
    if not cases:
        raise InputError(f"No turn of {one_line(run)} makes a case.{others} Name a run with valid calls.")
    tell(f"Wrote {counted(cases, 'case')}.{others}")
