"""Answering the page's questions in threads, so that a slow one holds up no other."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Self

from turntap.index.open_store import open_store
from turntap.stacks.config import Config
from turntap.store.store import Store, read_store
from turntap.viewer import runs, search, turn
from turntap.viewer.query import Query
from turntap.viewer.summary import Summaries
from turntap.wire.types import Json

Question = Callable[[Store, Query], Json | bytes]

_QUICK: dict[str, Question] = {
    "runs": runs.list_runs,
    "episodes": runs.list_episodes,
    "episode": runs.episode_of_turn,
    "search": search.find_turns,
    "turn": turn.verdict,
    "conversation": turn.conversation,
    "tools": turn.tools,
    "changes": turn.changes,
    "raw": turn.raw,
    "body": turn.body,
    "replays": turn.replays,
}
QUESTIONS = frozenset({*_QUICK, "curl", "summary", "version"})


class Answers:
    """Only `version` can write: like any command, it takes in what recorders have spooled."""

    def __init__(self, path: Path, config: Config, warn: Callable[[str], None]) -> None:
        self._path = path
        self._warn = warn
        self._questions = _QUICK | {"curl": partial(turn.curl, config)}
        self._summaries = Summaries()
        self._quick, self._slow, self._writer = map(ThreadPoolExecutor, (4, 2, 1))
        self._opened = ExitStack()

    def __enter__(self) -> Self:
        # A connection belongs to the thread that made it.
        opening = self._writer.submit(lambda: self._opened.enter_context(open_store(self._path, self._warn)))
        self._following = opening.result()
        return self

    def __exit__(self, *_: object) -> None:
        for pool in (self._quick, self._slow):
            pool.shutdown(cancel_futures=True)
        self._writer.submit(self._opened.close)
        self._writer.shutdown()

    async def answer(self, name: str, query: Query) -> Json | bytes:
        run_in = asyncio.get_running_loop().run_in_executor
        if name == "version":
            return await run_in(self._writer, self._version)
        if name == "summary":
            return await run_in(self._slow, self._read, self._summaries.of_run, query)
        return await run_in(self._quick, self._read, self._questions[name], query)

    def _read(self, question: Question, query: Query) -> Json | bytes:
        with read_store(self._path, self._warn) as store:
            return question(store, query)

    def _version(self) -> Json:
        self._following.catch_up()
        return {"version": self._following.browse.version()}
