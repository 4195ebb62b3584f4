"""Keeps a thread's loop from delaying traffic."""

import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


def paced(items: Iterable[T], step: int = 16) -> Iterator[T]:
    """Yield the items, and free the interpreter's lock after every `step`, or the event loop would wait 5 ms for it."""
    for number, item in enumerate(items, 1):
        yield item
        if number % step == 0:
            time.sleep(0)
