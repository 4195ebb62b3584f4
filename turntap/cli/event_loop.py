"""Runs a command's asynchronous work on uvloop."""

import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

from turntap.errors import UnfinishedError

T = TypeVar("T")


def run_loop(work: Coroutine[Any, Any, T]) -> T:
    """Run `work`, and then restore the signal handlers. uvloop leaves its own, which would swallow Ctrl-C."""
    import uvloop

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        return uvloop.run(work)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def run_interruptibly(work: Coroutine[Any, Any, T], advice: str) -> T:
    """Run `work`. SIGINT, SIGTERM or SIGHUP cancels it, so that it closes its recording. The user gets `advice`."""
    import asyncio

    async def cancellable() -> T:
        task = asyncio.ensure_future(work)
        under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return run_loop(cancellable())
    except asyncio.CancelledError:
        raise UnfinishedError(f"Interrupted. {advice}") from None
