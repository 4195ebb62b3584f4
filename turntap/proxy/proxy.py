"""Sets the proxy up from its settings, and takes it down with nothing lost."""

import asyncio
import gc
import resource
import secrets
import signal
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    suppress,
)
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from turntap.classify.stack_info import StackInfo
from turntap.errors import InputError
from turntap.http.access import AccessPolicy
from turntap.http.address import ANY_HOST, base_url, is_loopback
from turntap.http.client import Client
from turntap.http.server import Server
from turntap.index.indexer_process import open_recorder
from turntap.log import stderr_has_room
from turntap.proxy.flow import Flow, FlowSettings, ProxyContext, format_error
from turntap.proxy.hooks import Hook
from turntap.proxy.loop_thread import serve_in_thread
from turntap.proxy.server_watch import ServerWatch
from turntap.store.keep_limit import KeepSettings
from turntap.store.recorder import Recorder

if TYPE_CHECKING:  # a recorder that needs no channel starts sooner
    from turntap.index.subscriptions import Subscription
    from turntap.metrics.server import MetricsServer
    from turntap.proxy.channel_hooks import RewriteConfig

_MAX_OPEN_FILES = 65536


@dataclass(kw_only=True)
class ProxySettings(FlowSettings):
    """The options of `turntap serve`, `turntap run` and `record()`."""

    database: Path
    keep_empty_run: bool = True
    access_policy: AccessPolicy = field(default_factory=AccessPolicy)
    port: int = 0
    identify: bool = True
    print_turns: bool = True
    rewrite_config: "RewriteConfig | None" = None  # a channel, or caps
    first_hooks: Sequence[Hook] = ()  # they run before all others
    hooks: Sequence[Hook] = ()  # they run after those of the channel and the caps, and before the look-up
    subscriptions: list["Subscription"] = field(default_factory=list)  # to the settled turns
    metrics: "MetricsServer | None" = None
    keep: KeepSettings | None = None
    is_stopping: Callable[[], bool] = lambda: False  # a client that leaves meanwhile has not timed out
    recorder: Recorder | None = None  # the caller's own, where several proxies write one run


@asynccontextmanager
async def open_proxy(settings: ProxySettings, warn: Callable[[str], None]) -> AsyncIterator[str]:
    """Forward and record for the length of the block. Yield the proxy's base URL."""
    _check_ports(settings)
    _allow_many_connections()
    warn = partial(warn_without_blocking, warn)
    upstream, policy, client = settings.upstream, settings.access_policy, Client(settings.upstream)
    watch = ServerWatch(upstream, client, may_ask=settings.identify)
    config = settings.rewrite_config
    channel_hooks = await config.build_hooks(upstream, watch, warn) if config else ()
    hooks = [*settings.first_hooks, *channel_hooks, *settings.hooks]
    server = Server(lambda request: Flow(context, request), policy, format_error, settings.is_stopping)
    async with AsyncExitStack() as cleanup:
        # The ports come first, so that a mistake there leaves no file behind.
        if settings.metrics:
            await cleanup.enter_async_context(settings.metrics.listening(policy))
        port = await server.listen(policy.host, settings.port)  # nothing is accepted until we await
        cleanup.push_async_callback(server.aclose)
        recorder = settings.recorder or cleanup.enter_context(
            open_recorder(
                settings.database,
                warn,
                print_turns=settings.print_turns,
                subscriptions=settings.subscriptions,
                new_recorder=settings.metrics.new_recorder if settings.metrics else Recorder,
                keep=settings.keep,
            )
        )
        server.name = f"{recorder.name}.{secrets.token_hex(4)}" if settings.recorder else recorder.name
        recorder.hide_credentials(upstream.login_headers(), upstream.request_target("/"))
        if settings.keep_empty_run:
            recorder.start_run(settings.run)
        if settings.identify:
            from turntap.proxy.lookup_hook import LookupHook  # imports aiohttp, before any traffic flows

            def take_lookup(lookup_id: str, name: str, model: str, asked: float, stack: StackInfo) -> None:
                recorder.write_lookup(lookup_id, name, model, asked, stack)
                watch.take_answer(model, stack)

            lookup_hook = LookupHook(upstream, client, take_lookup)
            cleanup.push_async_callback(lookup_hook.close)
            hooks.append(lookup_hook)
        cleanup.push_async_callback(watch.close)
        if config:
            watch.start()
        context = ProxyContext(settings, client, recorder, hooks, warn)
        cleanup.callback(client.close)
        cleanup.push_async_callback(server.aclose)  # runs first, so that the turns it stops are recorded
        if settings.identify:
            await _warn_if_upstream_down(context)
        # Under `record()` or a study, the process goes on after this proxy.
        if config and not settings.recorder and threading.current_thread() is threading.main_thread():
            gc.freeze()  # or each full collection would walk all that was imported, while streams wait
        yield base_url(policy.host, port)


def proxy_in_thread(settings: ProxySettings, warn: Callable[[str], None]) -> AbstractContextManager[str]:
    """Run `open_proxy` in a thread with its own event loop, so that the caller may block, or run a loop too."""
    return serve_in_thread(open_proxy(settings, warn))


def catch_stop_signals() -> asyncio.Event:
    """Return an event that SIGINT, SIGTERM or SIGHUP sets from now on."""
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def warn_without_blocking(warn: Callable[[str], None], message: str) -> None:
    """Drop the warning where stderr is a file on a full disk, or a pipe that nobody reads."""
    with suppress(OSError):
        if stderr_has_room():
            warn(message)


async def _warn_if_upstream_down(context: ProxyContext) -> None:
    """Try to connect, and only warn: the server may yet be started."""
    with closing(Client(context.client.address)) as probe:
        try:
            await asyncio.wait_for(probe.connect(), 1.0)
        except TimeoutError:
            pass
        except OSError as error:
            context.upstream_down = True
            context.warn(probe.address.explain_connect_error(error))


def _check_ports(settings: ProxySettings) -> None:
    upstream, host = settings.upstream, settings.access_policy.host
    same_host = upstream.host in (host, "localhost") or (host in ANY_HOST and is_loopback(upstream.host))
    if same_host and upstream.port == settings.port:
        raise InputError(f"The upstream {upstream.url} is this proxy's own address. Choose another --port.")
    if settings.metrics and (port := settings.metrics.port):
        if port == settings.port:
            raise InputError(f"The proxy itself listens on port {port}. Choose another --metrics-port.")
        if same_host and port == upstream.port:
            raise InputError(f"Port {port} is the upstream's. Choose another --metrics-port.")


def _allow_many_connections() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = _MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MAX_OPEN_FILES)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
