"""`turntap playback`: answers requests from a recording."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_loop
from turntap.cli.output import print_message
from turntap.errors import InputError
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.store.runs import Selection
    from turntap.store.store import Store

_FILE_SUFFIXES = (".jsonl", ".har")


def playback(
    runs: Annotated[
        list[str],
        Argument(
            metavar="RUN",
            help="RUN, RUN:ARM, or a file that `import` reads. Beside a file, a run is one of the file's.",
        ),
    ],
    host: options.Host = "127.0.0.1",
    port: options.Port = 7881,
    pace: Annotated[bool, Option("--pace", help="Take as long as the recorded server did.")] = False,
    ignore: Annotated[
        list[str] | None, options.repeatable("FIELD", "Match requests without this field, such as seed.")
    ] = None,
    token: options.Token = None,
    no_token: options.NoToken = False,
    allow_host: options.AllowedHosts = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Answer requests from a recording, to test a harness without a model.

    Example: turntap playback baseline --port 11434
    """
    from turntap.http.access import AccessPolicy
    from turntap.proxy.playback import PlaybackIndex, open_playback
    from turntap.proxy.proxy import catch_stop_signals
    from turntap.wire.ignored_fields import IgnoredFields

    ignored = IgnoredFields(ignore or ())
    access = AccessPolicy(host, token, no_token, tuple(allow_host or ()))

    async def until_stopped(index: PlaybackIndex) -> None:
        stop = catch_stop_signals()
        async with open_playback(index, access, port, print_message, paced=pace) as url:
            size = counted(len(index), "exchange")
            print_message(f"Listening at {url} and playing back {size} of {', '.join(runs)}.")
            if was_repaired:
                print_message(
                    "These are the server's own replies, from before --repair changed them. To give the harness "
                    f"what it got then, use `turntap run --repair --upstream {url} -- COMMAND`."
                )
            await stop.wait()

    with _open_source(runs, db) as (store, selections):
        turn_ids, stacks, was_repaired = [], {}, False
        for turn in store.turns(selections):
            turn_ids.append(turn.id)
            stacks[turn.model] = turn.stack
            was_repaired = was_repaired or bool(turn.live_repairs)
        exchange_ids = (attempt for turn_id in turn_ids for attempt in store.attempt_ids(turn_id))
        index = PlaybackIndex(exchange_ids, store.exchange, stacks, ignored=ignored)
        for message in index.damaged[:10]:
            print_message(message)
        if not index:
            raise InputError(f"{', '.join(runs)} has no turns to play back. See `turntap runs`.")
        run_loop(until_stopped(index))


@contextmanager
def _open_source(names: Sequence[str], db: Path) -> Iterator[tuple["Store", list["Selection"]]]:
    """Open the database, or a temporary one with the files among `names`. A run wins over a file of its name."""
    from turntap.export.file_import import read_file
    from turntap.store.runs import Selection

    files = [name for name in names if _may_be_file(name)]
    if db.exists() or not files:
        with open_database(db) as store:
            files = [name for name in files if not _is_run(store, name)]
            if not files:
                yield store, [store.select(name) for name in names]
                return
    with open_database(None, create=True) as store:
        store.import_records(
            chain.from_iterable(read_file(Path(file), None, print_message) for file in files)
        )
        chosen = [store.select(name) for name in names if name not in files]
        yield store, chosen or [Selection(run.name) for run in store.runs()]


def _may_be_file(name: str) -> bool:
    exists = os.path.exists(name) and not os.path.isdir(name)  # noqa: PTH110, PTH112  # Path raises on a long name
    return exists or name.lower().endswith(_FILE_SUFFIXES)


def _is_run(store: "Store", name: str) -> bool:
    try:
        store.select(name)
    except InputError:
        return False
    return True
