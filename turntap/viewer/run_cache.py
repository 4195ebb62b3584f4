"""Keeps what takes a pass over a whole run to compute, until that run changes."""

import threading
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from turntap.store.store import Store

T = TypeVar("T")


class RunCache(Generic[T]):
    """Holds the latest value for each run."""

    def __init__(self) -> None:
        self._entries: dict[tuple[Path, str], tuple[list[object], T]] = {}
        self._locks: defaultdict[tuple[Path, str], threading.Lock] = defaultdict(threading.Lock)

    def get(
        self, store: Store, run: str, compute: Callable[[], T], *also_read: str, variant: object = None
    ) -> T:
        """Return the run's value. `also_read` names the other runs that it depends on, and `variant` the rest."""
        key, versions = (store.path, run), [variant, *map(store.browse.run_version, (run, *also_read))]
        with self._locks[key]:  # whoever asks second waits for the first one's answer
            if key not in self._entries or self._entries[key][0] != versions:
                self._entries[key] = versions, compute()
            return self._entries[key][1]
