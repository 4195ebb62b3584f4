from turntap.cli.loop import run_loop
from turntap.cli.options import DEFAULT_DB, AllowedHosts, ConfigFile, Db, Host, NoToken, Port, Token, opened
from turntap.cli.output import tell


def ui(
    host: Host = "127.0.0.1",
    port: Port = 7880,
    token: Token = None,
    no_token: NoToken = False,
    allow_host: AllowedHosts = None,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Browse the runs in a local page: diagnoses, episodes, and each turn's exact bytes.

    Example: turntap ui --db demo.db
    """

    from turntap.http.access import Guard
    from turntap.proxy.proxy import stop_signal
    from turntap.stacks.config import load_config
    from turntap.viewer.server import viewing

    guard = Guard(host, token, no_token, tuple(allow_host or ()))

    with opened(db):  # here a long classification shows its progress, and can be interrupted
        pass

    async def until_stopped() -> None:
        async with viewing(db, load_config(config), guard, port, tell) as url:
            stop = stop_signal()
            tell(f"Listening at {url} and showing {db}. Open it in a browser; Ctrl-C stops.")
            await stop.wait()

    run_loop(until_stopped())
