"""Running mitmproxy with our addon."""

import logging
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from mitmproxy import ctx
from mitmproxy.tools import cmdline, main
from mitmproxy.tools.dump import DumpMaster

from turntap.errors import InputError
from turntap.http.address import base_url
from turntap.index.indexer_process import open_recorder
from turntap.proxy.mitm_addon import Addon

_OUR_OPTIONS = (
    *("--listen-host", "127.0.0.1"),
    *("--flow-detail", "0"),
    *("--set", "termlog_verbosity=warn"),
    *(
        "--set",
        "connection_strategy=lazy",
    ),  # or a server that is down fails the tunnel, and no request is seen
    *("--set", "tcp_timeout=10000000"),  # a model may be silent for long
)


def intercept(
    database: Path,
    run: str,
    *,
    port: int,
    options: Sequence[str],
    declared_tools: bytes | None,
    print_turns: bool,
    tell: Callable[[str], None],
) -> None:
    """Until SIGINT or SIGTERM."""

    class Master(DumpMaster):  # type: ignore[misc]
        async def running(self) -> None:
            # Only once the port is ours, so that a mistake there leaves no file behind.
            recorder = resources.enter_context(open_recorder(database, tell, print_turns=print_turns))
            self.addons.add(Addon(recorder, run, declared_tools))
            await super().running()
            for line in _instructions(database, run):
                tell(line)

        async def done(self) -> None:
            await super().done()
            # Python 3.12's asyncio would print a traceback for each connection that is still open.
            logging.getLogger("asyncio").setLevel(logging.CRITICAL)

    with ExitStack() as resources, redirect_stdout(sys.stderr):
        try:
            main.run(Master, cmdline.mitmdump, [*_OUR_OPTIONS, "--listen-port", str(port), *options])
        except SystemExit as ended:
            if ended.code:
                raise InputError(
                    "mitmproxy did not start. Correct the --port or option that it names."
                ) from None


def _instructions(database: Path, run: str) -> list[str]:
    addresses = ctx.master.addons.get("proxyserver").listen_addrs()
    if not addresses:  # as in mitmproxy's local mode
        return [f"Recording run {run} in {database}."]
    url = base_url(*addresses[0][:2])
    authority = Path(ctx.options.confdir).expanduser().absolute() / "mitmproxy-ca-cert.pem"
    return [
        f"Listening at {url}. Recording run {run} in {database}.",
        f"Start your harness with HTTPS_PROXY={url} SSL_CERT_FILE={authority}",
    ]
