"""Keeps a thread's loop from delaying traffic."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_STEP = 16


def paced(items: Iterable[T]) -> Iterator[T]:
    """Yield the items, and free the interpreter's lock every few. The event loop would else wait 5 ms for it."""
    for number, item in enumerate(items, 1):
        yield item
        if number % _STEP == 0:
            time.sleep(0)
