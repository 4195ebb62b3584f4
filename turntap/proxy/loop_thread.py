"""Runs asynchronous work in a thread with its own event loop, so that the caller may block, or run a loop too."""

import asyncio
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, contextmanager

import uvloop


@contextmanager
def serve_in_thread(server: AbstractAsyncContextManager[str]) -> Iterator[str]:
    """Keep a server open for the length of the block. Yield its base URL."""
    url: Future[str] = Future()
    stop: Future[str] = Future()

    async def serve() -> str:
        async with server as server_url:
            url.set_result(server_url)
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
