"""Runs asynchronous work in a thread with its own event loop, so that the caller may block, or run a loop too."""

import asyncio
from collections.abc import Coroutine, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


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


def run_in_own_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run `work`, and wait for its result. Ctrl-C cancels it, and is raised once it has closed what it opened."""
    stop: Future[None] = Future()

    async def cancellable() -> T:
        task = asyncio.ensure_future(work)
        asyncio.wrap_future(stop).add_done_callback(lambda _: task.cancel())
        return await task

    with ThreadPoolExecutor(1, "turntap") as thread:
        try:
            return thread.submit(lambda: uvloop.run(cancellable())).result()
        finally:
            stop.set_result(None)
