from typing import Annotated

import typer

from turntap.cli import recording
from turntap.cli.extras import needing_extra
from turntap.cli.options import DEFAULT_DB, Db, Port
from turntap.cli.output import tell


def mitm(
    options: Annotated[
        list[str] | None,
        typer.Argument(metavar="MITM_OPTION", help="After `--`, any of mitmdump's own options."),
    ] = None,
    port: Port = 7879,
    run: recording.RunName = None,
    tools: recording.ToolsFile = None,
    quiet: recording.Quiet = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Record through HTTPS_PROXY, with mitmproxy.

    For harnesses whose base URL cannot be changed, and for cloud models. It runs until Ctrl-C.

    Example: turntap mitm --run cloud
    """
    from turntap.proxy.tools_file import read_tools_file
    from turntap.store.recorder import new_run_name
    from turntap.wire.values import encodable

    with needing_extra("mitm", "mitmproxy", ", on Python 3.12 or newer"):
        from turntap.proxy.mitm import intercept

    intercept(
        db,
        encodable(run) if run else new_run_name("run"),
        port=port,
        options=options or (),
        declared_tools=read_tools_file(tools) if tools else None,
        print_turns=not quiet,
        tell=tell,
    )
