"""Moves work on large bodies to a thread, so that the event loop keeps other streams flowing."""

import asyncio
import gc
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")

MAX_INLINE = 64 << 10  # up to here, work on a body takes a few milliseconds at most
# The loop waits this long for the GIL in each of its callbacks while a thread works. Python's default is 5 ms.
_SWITCH_INTERVAL = 0.0002
_FULL_COLLECTION_THRESHOLD = 2000  # partial collections before a full one. Python's default is 10
_IDLE_TIME = 1.0
_THREADS = ThreadPoolExecutor(4, "turntap-work")  # so that one large body does not hold up the next


async def run_by_size(size: int, work: Callable[[], T]) -> T:
    """Do `work` on about `size` bytes: at once if that is little, and otherwise in a thread."""
    return work() if size <= MAX_INLINE else await run_in_thread(work)


async def run_in_thread(work: Callable[[], T]) -> T:
    _SHORT_PAUSES.begin()
    future = _THREADS.submit(work)
    future.add_done_callback(lambda _: _SHORT_PAUSES.end())
    return await asyncio.wrap_future(future)


class _ShortPauses:
    """Sets the interpreter to switch threads quickly, and to put off full garbage collections.

    A full collection walks every held event of a long stream, and stops all threads meanwhile. The settings are
    restored soon after the last work, since `record()` runs in the user's process.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._last_end = 0.0
        self._is_set = False

    def begin(self) -> None:
        with self._lock:
            self._running += 1
            if self._is_set:
                return
            self._is_set, self._interval, self._thresholds = True, sys.getswitchinterval(), gc.get_threshold()
            sys.setswitchinterval(min(self._interval, _SWITCH_INTERVAL))
            gc.set_threshold(*self._thresholds[:2], _FULL_COLLECTION_THRESHOLD)
        threading.Thread(target=self._restore_when_idle, name="turntap-idle", daemon=True).start()

    def end(self) -> None:
        with self._lock:
            self._running -= 1
            self._last_end = time.monotonic()

    def _restore_when_idle(self) -> None:
        while True:
            time.sleep(_IDLE_TIME)
            with self._lock:
                if not self._running and time.monotonic() - self._last_end >= _IDLE_TIME:
                    self._is_set = False
                    sys.setswitchinterval(self._interval)
                    gc.set_threshold(*self._thresholds)
                    return


_SHORT_PAUSES = _ShortPauses()
