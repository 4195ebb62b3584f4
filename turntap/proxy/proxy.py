"""Setting the proxy up, and taking it down with nothing lost."""

import asyncio
import resource
import select
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from turntap.errors import InputError
from turntap.http.access import AccessPolicy
from turntap.http.address import ANY_HOST, base_url, is_loopback
from turntap.http.client import Client
from turntap.http.server import Server
from turntap.http.server_request import Handler, ServerRequest
from turntap.index.indexer_process import open_recorder
from turntap.proxy.flow import Flow, Route
from turntap.stacks.lookups import Lookups
from turntap.stacks.upstream import Upstream

if TYPE_CHECKING:
    from turntap.proxy.live_setup import Live

_MOST_FILES = 65536


@dataclass(kw_only=True)
class Settings:
    database: Path
    upstream: Upstream
    run: str
    keep_empty_run: bool = True
    guard: AccessPolicy = field(default_factory=AccessPolicy)
    port: int = 0
    timeout: float | None = None
    max_body: int = 128 << 20
    declared_tools: bytes | None = None
    identify: bool = True
    print_turns: bool = True
    live: "Live | None" = None  # a channel, or caps
    is_stopping: Callable[[], bool] = lambda: False  # a client that leaves meanwhile has not timed out


@asynccontextmanager
async def proxying(settings: Settings, warn: Callable[[str], None]) -> AsyncIterator[str]:
    """Yields the proxy's base URL."""
    _refuse_loop(settings)
    _allow_many_connections()
    warn = _harmless(warn)
    guard, client = settings.guard, Client(settings.upstream)
    new_flow = await settings.live.prepare(settings.upstream) if settings.live else Flow

    def accept(visit: ServerRequest) -> Handler | None:
        return new_flow(route, visit) if guard.admit(visit) else None

    # The port comes first, so that a mistake there leaves no file behind. Nothing is accepted before we yield.
    server = Server(accept, settings.is_stopping)
    port = await server.listen(guard.host, settings.port)
    try:
        with open_recorder(settings.database, warn, print_turns=settings.print_turns) as recorder:
            server.name = recorder.name
            recorder.hide(settings.upstream.login(), settings.upstream.target("/"))
            lookups = Lookups(client, recorder.lookup) if settings.identify else None
            route = Route(
                client=client,
                recorder=recorder,
                lookups=lookups,
                run=settings.run,
                timeout=settings.timeout,
                max_body=settings.max_body,
                declared_tools=settings.declared_tools,
                warn=warn,
            )
            if settings.keep_empty_run:
                recorder.start_run(settings.run)
            try:
                if settings.identify:
                    await _check_upstream(route)
                yield base_url(guard.host, port)
            finally:
                await server.close()
                client.close()
                if lookups:
                    await lookups.close()
    finally:
        await server.close()


@asynccontextmanager
async def listening(server: Server, host: str, port: int) -> AsyncIterator[str]:
    """Yields its base URL."""
    port = await server.listen(host, port)
    try:
        yield base_url(host, port)
    finally:
        await server.close()


def stop_signal() -> asyncio.Event:
    """Set by SIGINT, SIGTERM or SIGHUP from now on."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def _harmless(warn: Callable[[str], None]) -> Callable[[str], None]:
    """Forwarding goes on where stderr is a file on a full disk, or a pipe that nobody reads."""

    def attempt(message: str) -> None:
        with suppress(OSError):
            if select.select([], [2], [], 0)[1]:
                warn(message)

    return attempt


async def _check_upstream(route: Route) -> None:
    """Only a warning: the server may yet be started."""
    probe = Client(route.client.upstream)
    try:
        await asyncio.wait_for(probe.connect(), 1.0)
    except TimeoutError:
        pass
    except OSError as error:
        route.upstream_down = True
        route.warn(route.client.upstream.explain(error))
    probe.close()


def _refuse_loop(settings: Settings) -> None:
    upstream, host = settings.upstream, settings.guard.host
    here = upstream.host in (host, "localhost") or (host in ANY_HOST and is_loopback(upstream.host))
    if upstream.port == settings.port and here:
        raise InputError(f"The upstream {upstream.url} is this proxy's own address. Choose another --port.")


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
