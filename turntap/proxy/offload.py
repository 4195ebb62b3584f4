"""Moves work on large bodies to a thread, so that the event loop keeps other streams flowing."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

MAX_INLINE = 64 << 10  # up to here, work on a body takes a few milliseconds at most
# The loop waits this long for the GIL in each of its callbacks while a thread works. Python's default is 5 ms.
_SWITCH_INTERVAL = 0.0002
_THREADS = ThreadPoolExecutor(4, "turntap-work")  # so that one large body does not hold up the next


async def run_by_size(size: int, work: Callable[[], T]) -> T:
    """Do `work` on about `size` bytes: at once if that is little, and otherwise in a thread."""
    return work() if size <= MAX_INLINE else await run_in_thread(work)


async def run_in_thread(work: Callable[[], T]) -> T:
    def run() -> T:
        with _QUICK_SWITCHING:
            return work()

    return await asyncio.get_running_loop().run_in_executor(_THREADS, run)


class _QuickSwitching:
    """Shortens the interpreter's switch interval only while work runs, since `record()` is in the user's process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0

    def __enter__(self) -> None:
        with self._lock:
            self._running += 1
            if self._running == 1:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _SWITCH_INTERVAL))

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                sys.setswitchinterval(self._usual)


_QUICK_SWITCHING = _QuickSwitching()
