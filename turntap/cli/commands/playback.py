"""`turntap playback`: answers requests from a recording."""

from typing import Annotated

from typer import Argument, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_loop
from turntap.cli.output import print_message
from turntap.errors import InputError
from turntap.text import counted


def playback(
    runs: Annotated[list[str], Argument(metavar="RUN", help="RUN or RUN:ARM.")],
    host: options.Host = "127.0.0.1",
    port: options.Port = 7881,
    pace: Annotated[bool, Option("--pace", help="Take as long as the recorded server did.")] = False,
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

    with open_database(db) as store:
        turn_ids, stacks, was_repaired = [], {}, False
        for turn in store.turns([store.select(run) for run in runs]):
            turn_ids.append(turn.id)
            stacks[turn.model] = turn.stack
            was_repaired = was_repaired or bool(turn.live_repairs)
        exchange_ids = (attempt for turn_id in turn_ids for attempt in store.attempt_ids(turn_id))
        index = PlaybackIndex(exchange_ids, store.exchange, stacks)
        for message in index.damaged[:10]:
            print_message(message)
        if not index:
            raise InputError(f"{', '.join(runs)} has no turns to play back. See `turntap runs`.")
        run_loop(until_stopped(index))
