"""The table of the viewer's endpoints, and the threads that run them, so that a slow one holds up no other."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from turntap.analysis.interval_choice import chosen_interval, using_interval
from turntap.index.indexer import IndexedStore
from turntap.index.open_store import open_store
from turntap.stacks.config import Config
from turntap.store.store import Store, read_store
from turntap.viewer import (
    cache,
    changes,
    curl,
    outline,
    panels,
    prompt,
    repair,
    replays,
    runs,
    search,
    selection,
    study,
    summary,
    transcript,
    turn,
)
from turntap.viewer.query import QueryParams
from turntap.wire.types import Json

Endpoint = Callable[[Store, QueryParams], Json | bytes]

_QUICK_ENDPOINTS: dict[str, Endpoint] = {
    "runs": runs.list_runs,
    "activity": runs.get_activity,
    "selection": selection.get_selection,
    "episodes": runs.list_episodes,
    "episode": runs.get_episode,
    "outline": outline.get_outline,
    "transcript": transcript.get_transcript,
    "search": search.find_turns,
    "turn": turn.get_verdict,
    "conversation": turn.get_conversation,
    "tools": turn.get_tools,
    "changes": changes.get_changes,
    "prompt": prompt.get_prompt,
    "cache": cache.get_cache,
    "repair": repair.get_repair,
    "raw": turn.get_raw,
    "body": turn.get_body,
    "replays": replays.get_replays,
}
# These may take a pass over the whole run, so they share the summary's threads.
_SLOW_ENDPOINTS: dict[str, Endpoint] = {
    "summary": summary.get_summary,
    "panels": panels.get_panels,
    "plays": study.list_plays,
    "play": study.get_play,
}
ENDPOINT_NAMES = frozenset({*_QUICK_ENDPOINTS, *_SLOW_ENDPOINTS, "curl", "start", "version"})


class Endpoints:
    """Runs endpoints on one database. Only `version` can write: like any command, it indexes the spool."""

    def __init__(
        self, path: Path, config: Config, warn: Callable[[str], None], start: Mapping[str, str] | None = None
    ) -> None:
        self._path, self._warn = path, warn
        self._readers: dict[str, Endpoint] = _QUICK_ENDPOINTS | _SLOW_ENDPOINTS
        self._readers["curl"] = partial(curl.get_curl, config)
        self._start = start or {}
        self._readers["start"] = partial(selection.get_start, self._start)
        self._quick_pool, self._summary_pool = ThreadPoolExecutor(4), ThreadPoolExecutor(2)
        self._writer = ThreadPoolExecutor(1)  # a connection belongs to the thread that made it
        self._cleanup = ExitStack()
        self._writable_store: IndexedStore | None = None  # None until the database exists
        self._interval = chosen_interval()  # the pools' threads do not inherit it

    def __enter__(self) -> Self:
        self._writer.submit(self._open_if_present).result()
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (self._quick_pool, self._summary_pool):
            pool.shutdown(cancel_futures=True)
        self._writer.submit(self._cleanup.close)
        self._writer.shutdown()

    async def call(self, name: str, query: QueryParams) -> Json | bytes:
        loop = asyncio.get_running_loop()
        if name == "version":
            return await loop.run_in_executor(self._writer, self._get_version)
        is_open = self._writable_store or await loop.run_in_executor(self._writer, self._open_if_present)
        if name == "runs" and not is_open:
            return runs.describe_missing_database(self._path)
        if name == "start" and not (is_open and self._start):
            return {"view": "", "params": self._start}
        pool = self._summary_pool if name in _SLOW_ENDPOINTS else self._quick_pool
        return await loop.run_in_executor(pool, self._read, self._readers[name], query)

    def _open_if_present(self) -> IndexedStore | None:
        if self._writable_store is None and self._path.exists():
            self._writable_store = self._cleanup.enter_context(open_store(self._path, self._warn))
        return self._writable_store

    def _read(self, endpoint: Endpoint, query: QueryParams) -> Json | bytes:
        with read_store(self._path, self._warn) as store, using_interval(self._interval):
            return endpoint(store, query)

    def _get_version(self) -> Json:
        """Return a value that changes with the database. The page polls it."""
        store = self._open_if_present()
        if store is None:
            return {"version": "no database"}
        store.catch_up()
        return {"version": store.browse.version()}
