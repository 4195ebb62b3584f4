"""`turntap suite`: turns a recording into a suite for `bench`."""

from collections import Counter

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.output import print_message
from turntap.errors import InputError
from turntap.text import counted, json_text, one_line


def suite(run: options.Run, db: options.Db = options.DEFAULT_DB) -> None:
    """Turn a recording into a suite for `bench`, with its valid calls as the right answers.

    Example: turntap suite baseline > baseline.jsonl
    """
    from turntap.replay.recorded_suite import suite_entries

    left_out: Counter[str] = Counter()
    cases = 0
    with open_database(db) as store:
        for entry in suite_entries(store, store.select(run), left_out):
            print(json_text(entry))
            if "id" in entry:
                cases += 1
    reasons = ", ".join(f"{counted(count, 'turn')} {reason}" for reason, count in left_out.most_common())
    others = f" Left out: {reasons}." if reasons else ""
    if not cases:
        problem = f"No turn of {one_line(run)} can become a case."
        raise InputError(f"{problem}{others} Name a run with valid calls.")
    print_message(f"Wrote {counted(cases, 'case')}.{others}")
