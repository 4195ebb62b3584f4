"""`turntap ui`: serves the viewer."""

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_loop
from turntap.cli.output import print_message


def ui(
    since: options.Since = None,
    until: options.Until = None,
    episode: options.Episodes = None,
    last: options.Last = False,
    host: options.Host = "127.0.0.1",
    port: options.Port = 7880,
    token: options.Token = None,
    no_token: options.NoToken = False,
    allow_host: options.AllowedHosts = None,
    interval: options.Interval = None,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Browse the runs in a local web page: diagnoses, episodes, and each turn's exact bytes.

    Example: turntap ui --db demo.db
    """
    from turntap.http.access import AccessPolicy
    from turntap.proxy.proxy import catch_stop_signals
    from turntap.stacks.config import load_config
    from turntap.store.runs import shared_subset
    from turntap.store.scope import Scope
    from turntap.viewer.selection import scope_params
    from turntap.viewer.server import serve_viewer

    scope, start = Scope.parse(since, until, episode, last), scope_params(since, until, episode, last)
    access = AccessPolicy(host, token, no_token, tuple(allow_host or ()))

    is_awaited = not db.exists() and db.parent.is_dir()  # it is not made here, since its name may be a typo
    subset = None
    if not is_awaited:
        with open_database(db) as store:  # classify any backlog now, with a progress bar and a working Ctrl-C
            subset = shared_subset(store.select_all(None, scope))

    async def until_stopped() -> None:
        async with serve_viewer(db, load_config(config), access, port, print_message, start) as url:
            stop = catch_stop_signals()
            print_message(f"Listening at {url} and showing {db}. Open it in a browser; Ctrl-C stops.")
            if subset:
                print_message(subset.describe())
            if is_awaited:
                print_message(f"There is no database at {db} yet. Its runs will appear once you record.")
            await stop.wait()

    run_loop(until_stopped())
