"""`turntap mitm`: records through mitmproxy."""

from typing import Annotated

from typer import Argument

from turntap.cli import options
from turntap.cli.output import print_message
from turntap.cli.usage import require_extra


def mitm(
    mitm_options: Annotated[
        list[str] | None, Argument(metavar="MITM_OPTION", help="After `--`, any of mitmdump's own options.")
    ] = None,
    port: options.Port = 7879,
    run: options.RunName = None,
    tools: options.ToolsFile = None,
    quiet: options.Quiet = False,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Record through HTTPS_PROXY, with mitmproxy, until Ctrl-C.

    Use this for a harness whose base URL cannot be changed, or for a cloud model.

    Example: turntap mitm --run cloud
    """
    from turntap.proxy.tools_file import read_tools_file
    from turntap.store.recorder import new_run_name
    from turntap.wire.json_values import fix_surrogates

    with require_extra("mitm", "mitmproxy", ", on Python 3.12 or newer"):
        from turntap.proxy.mitm import run_mitmproxy

    run_mitmproxy(
        db,
        fix_surrogates(run) if run else new_run_name("run"),
        port=port,
        options=mitm_options or (),
        declared_tools=read_tools_file(tools) if tools else None,
        print_turns=not quiet,
        tell=print_message,
    )
