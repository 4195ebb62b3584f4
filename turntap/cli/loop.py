"""Running a command's asynchronous work."""

import signal
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")


def run_loop(work: Coroutine[Any, Any, T]) -> T:
    """uvloop leaves its signal handlers behind, and whatever follows could not be interrupted."""
    import uvloop

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        return uvloop.run(work)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
