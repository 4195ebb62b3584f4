"""The proxy in a thread with its own event loop, so that the caller may block, or run a loop too."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager

import uvloop

from turntap.proxy.proxy import Settings, proxying


@contextmanager
def proxy_in_thread(settings: Settings, warn: Callable[[str], None]) -> Iterator[str]:
    """Yields its base URL."""
    url: Future[str] = Future()
    stop: Future[str] = Future()

    async def serve() -> str:
        async with proxying(settings, warn) as listening:
            url.set_result(listening)
            return await asyncio.wrap_future(stop)

    with ThreadPoolExecutor(1, "turntap") as thread:
        served = thread.submit(lambda: uvloop.run(serve()))
        try:
            wait([url, served], return_when=FIRST_COMPLETED)
            if url.done():
                yield url.result()
        finally:
            stop.set_result("")
            served.result()  # raises what kept it from starting
