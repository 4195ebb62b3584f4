from typing import Annotated

import typer

from turntap.cli.loop import run_loop
from turntap.cli.options import DEFAULT_DB, AllowedHosts, Db, Host, NoToken, Port, Token, opened
from turntap.cli.output import tell
from turntap.errors import InputError
from turntap.text import counted


def playback(
    runs: Annotated[list[str], typer.Argument(metavar="RUN", help="RUN or RUN:ARM.")],
    host: Host = "127.0.0.1",
    port: Port = 7881,
    pace: Annotated[bool, typer.Option("--pace", help="Take as long as the recorded server did.")] = False,
    token: Token = None,
    no_token: NoToken = False,
    allow_host: AllowedHosts = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Serve a recording as if it were the server, for tests with no model.

    Example: turntap playback baseline --port 11434
    """

    from turntap.http.access import Guard
    from turntap.proxy.playback import playing
    from turntap.proxy.playback_index import Library
    from turntap.proxy.proxy import stop_signal

    guard = Guard(host, token, no_token, tuple(allow_host or ()))

    async def until_stopped(library: Library) -> None:
        stop = stop_signal()
        async with playing(library, guard, port, tell, paced=pace) as url:
            tell(
                f"Listening at {url} and playing back {counted(len(library), 'exchange')} of {', '.join(runs)}."
            )
            await stop.wait()

    with opened(db) as store:
        turns = [
            (turn.id, turn.model, turn.stack) for turn in store.turns([store.select(run) for run in runs])
        ]
        ids = (attempt for turn_id, _, _ in turns for attempt in store.attempt_ids(turn_id))
        library = Library(ids, store.exchange, {model: stack for _, model, stack in turns})
        if not library:
            raise InputError(
                f"{', '.join(runs)} holds no turns to play back. `turntap runs` shows what does."
            )
        run_loop(until_stopped(library))
