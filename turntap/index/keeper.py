"""Carries out `--keep`: deletes the oldest episodes, and then what only they used, between the indexer's catch-ups.

The work is a generator, each of whose steps is short and leaves the database whole. So it can stop anywhere.
"""

import logging
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from turntap import classify
from turntap.classify.settling import UnfinishedRequest
from turntap.index.held_runs import count_clearings, try_lock_merging
from turntap.store import spool
from turntap.store.database import (
    Connection,
    DatabaseMovedError,
    get_state,
    read_value,
    set_state,
    transaction,
)
from turntap.store.in_flight import read_unfinished
from turntap.store.keep_limit import KeepSettings, format_size
from turntap.store.keep_scope import (
    FIRST_DELAY,
    RECORDER_LIMIT,
    KeepScope,
    is_new_limit,
    read_limits,
    save_limit,
    used_bytes,
)
from turntap.store.lookups import NEW_LOOKUP, count_lookup_changes
from turntap.store.old_episodes import OldEpisodes, WholeEpisode
from turntap.store.unused_lookups import hold_latest_lookups, sweep_lookups
from turntap.store.unused_rows import IdSet, UsedRows, stored_size, sweep_link_keys, sweep_table

_log = logging.getLogger(__name__)

QUIET = 120.0  # seconds after its last turn in which an episode is taken to be going on
QUIET_AFTER_CALL = 900.0  # the same, while a tool may be running

_QUIET_OF_OTHERS = 3600.0  # for another running recorder, whose feed of turns we cannot ask
_FULL, _ROOMY = 0.95, 0.85  # shares of a size limit, at which deleting begins and ends
_MOST_AT_ONCE = 0.25  # the share of the database that may go on an estimate, before it is measured again
_BYTES_OF_LINK_KEYS = 100  # for each exchange, roughly
_DELETE_STEP = 200  # exchanges
_MIN_WORK, _MAX_WORK = 0.1, 1.0  # seconds in each round of the indexer
_MAX_AGE_PAUSE = 3600.0
_RETRY_PAUSE = 5.0
_WARNING_PAUSE = 3600.0
# In `state`, and both only rise: the bytes that deleted exchanges are thought to have left behind, and those swept up.
_LEFT_BEHIND, _SWEPT = "keep left behind", "keep swept"
_IS_BUSY = f"SELECT 1 FROM backlog UNION ALL SELECT 1 FROM state WHERE name GLOB '{NEW_LOOKUP}*' LIMIT 1"


def is_going_on(episode: WholeEpisode, moment: float, quiet: float) -> bool:
    """Whether a request that is sent at this moment may belong to the episode."""
    until = max(episode.ended + quiet, (episode.last_open_call or -math.inf) + QUIET_AFTER_CALL)
    return episode.started <= moment < until


class Keeper:
    """Holds one database to a limit."""

    def __init__(
        self, db: Connection, path: Path, recorder: str, settings: KeepSettings, warn: Callable[[str], None]
    ) -> None:
        self._db, self._path, self._recorder, self._warn = db, path, recorder, warn
        self._limit, self._run, self._min_age = settings
        self._may_delete: Callable[[list[int]], bool] = lambda _: False
        self._quiet = min(self._limit.seconds or QUIET, QUIET)
        self._steps: Iterator[None] | None = None
        self._is_registered = False
        self._now = self._next_start = self._next_warning = self._worked = 0.0
        self._in_flight: list[UnfinishedRequest] = []
        self._recorders: tuple[str, ...] = ()
        self._counted = (
            IdSet()
        )  # chunks that were expected to go, so that a shared one is not counted on again

    def work(
        self, now: float, seconds: float, may_delete: Callable[[list[int]], bool] = lambda _: True
    ) -> None:
        """Work for about so long. All that was recorded by the time `now` must have been indexed.

        `may_delete` is asked about the `seq`s of each episode's exchanges.
        """
        self._now, self._may_delete = now, may_delete
        began = time.monotonic()
        try:
            self._register()
            if self._steps is None and began >= self._next_start and self._is_due():
                self._steps, self._worked = self._delete_and_sweep(), 0.0
            if self._steps is not None:
                with try_lock_merging(self._path) as is_ours:
                    if is_ours:  # a merge stores runs and look-ups before the exchanges that use them
                        self._take_steps(self._steps, began + min(max(seconds, _MIN_WORK), _MAX_WORK))
        except Exception as error:  # indexing must go on, whatever it is
            self._steps, self._next_start = None, time.monotonic() + _RETRY_PAUSE
            is_locked = getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            if not (is_locked or isinstance(error, DatabaseMovedError)):
                self._warn_seldom(
                    f"--keep cannot delete old episodes from {self._path}, and will try again: {error}"
                )

    def _register(self) -> None:
        if not self._is_registered:
            with transaction(self._db):
                is_successor = self._recorder in read_limits(self._db)  # of an indexer that died
                if not is_successor and is_new_limit(self._db, self._run, self._limit):
                    self._next_start = time.monotonic() + FIRST_DELAY
                save_limit(self._db, self._recorder, self._limit)
            self._is_registered = True

    def _take_steps(self, steps: Iterator[None], until: float) -> None:
        """Take steps in one transaction each, while every exchange has its verdict from this version."""
        self._recorders = spool.live_recorders(self._path)
        self._in_flight = [
            request for name in self._recorders for request in read_unfinished(self._db, self._path, name)
        ]
        while self._steps is not None and (began := time.monotonic()) < until:
            with transaction(self._db):
                if get_state(self._db, "classifier") != classify.VERSION or read_value(self._db, _IS_BUSY):
                    return
                if next(steps, True):
                    self._steps = None
            self._worked += time.monotonic() - began

    def _is_due(self) -> bool:
        return not self._limit.size or used_bytes(self._db) > _FULL * self._limit.size or self._unswept() > 0

    def _unswept(self) -> int:
        return int(get_state(self._db, _LEFT_BEHIND) or 0) - int(get_state(self._db, _SWEPT) or 0)

    def _delete_and_sweep(self) -> Iterator[None]:
        limit, goal = self._limit, 0.0
        if self._unswept():  # by an indexer that was stopped. Until it is gone, the size says too much.
            yield from self._sweep()
        if limit.size:
            used = used_bytes(self._db)
            if used <= _FULL * limit.size:
                return
            goal = max(_ROOMY * limit.size, (1 - _MOST_AT_ONCE) * used)
        yield from self._delete_oldest(goal)
        has_run_out = used_bytes(self._db) - self._unswept() > goal
        if self._unswept():
            yield from self._sweep()
        if limit.size and has_run_out and (used := used_bytes(self._db)) > limit.size:
            problem = f"{self._path} holds {format_size(used)}, which is over the {limit} of --keep"
            reason = "What is left is still going on, has been replayed, or is not for --keep to delete"
            self._warn_seldom(f"{problem}. {reason}. Raise the limit, or delete runs with `turntap prune`.")
        if has_run_out:  # each pass reads every exchange, so passes are kept rare
            pause = _RETRY_PAUSE if limit.size else min(limit.seconds / 20, _MAX_AGE_PAUSE)
            self._next_start = time.monotonic() + max(pause, 10 * self._worked)

    def _delete_oldest(self, goal: float) -> Iterator[None]:
        """Delete episodes until the size should fall to `goal`, or until none is old enough."""
        db = self._db
        episodes = OldEpisodes(db, KeepScope.read(db, self._run, self._limit))
        before = self._now - max(self._limit.seconds, self._quiet, self._min_age)
        for ends in episodes.find_ends(before):
            effort = 0
            for end in ends:
                episode = episodes.read(end)
                if episode and episode.ended < before and self._is_over(episode):
                    self._delete(episodes, episode)
                    if used_bytes(db) - self._unswept() <= goal:
                        return
                effort += 4 + (len(episode.seqs) if episode else 0)
                if effort >= _DELETE_STEP:
                    effort = 0
                    yield
            yield

    def _is_over(self, episode: WholeEpisode) -> bool:
        # A request is linked only when it ends, so one in flight may belong to any episode that was going on.
        moments = [self._now, *(each.started for each in self._in_flight if each.run == episode.run)]
        if episode.is_waiting or any(is_going_on(episode, each, self._quiet) for each in moments):
            return False
        is_shared = any(name != self._recorder and name in self._recorders for name in episode.recorders)
        if is_shared and episode.ended > self._now - _QUIET_OF_OTHERS:
            return False
        return self._may_delete(episode.seqs)

    def _delete(self, episodes: OldEpisodes, episode: WholeEpisode) -> None:
        db = self._db
        hold_latest_lookups(db, episode.seqs, self._recorders)
        chunks = [each for each in episodes.delete(episode) if each not in self._counted]
        self._counted.update(chunks)
        left = stored_size(db, chunks) + _BYTES_OF_LINK_KEYS * len(episode.seqs)
        set_state(db, _LEFT_BEHIND, (get_state(db, _LEFT_BEHIND) or 0) + left)

    def _sweep(self) -> Iterator[None]:
        db, used = self._db, UsedRows(self._db)
        left_behind, revision = get_state(db, _LEFT_BEHIND), self._revision()

        def when_marked(
            sweep: Iterator[None], may_go_on: Callable[[], bool] = lambda: True
        ) -> Iterator[None]:
            while True:
                if used.mark_more():
                    used.lookups.update(each.lookup for each in self._in_flight)
                    if not may_go_on() or next(sweep, True):
                        return
                yield

        # A verdict that was revised after it was marked may have another setting. Those then wait for the next sweep.
        yield from when_marked(
            sweep_table(db, "settings", used.settings), lambda: revision == self._revision()
        )
        yield from when_marked(sweep_table(db, "chunks", used.chunks))
        yield from when_marked(sweep_table(db, "headers", used.headers))
        yield from when_marked(sweep_lookups(db, used.lookups, self._now - QUIET))
        yield from when_marked(self._sweep_limits(used))
        yield from sweep_link_keys(db)
        self._counted.intersection_update(used.chunks)
        set_state(db, _SWEPT, max(left_behind, get_state(db, _SWEPT) or 0))
        _log.debug("Deleted old episodes. The database holds %s.", format_size(used_bytes(db)))

    def _sweep_limits(self, used: UsedRows) -> Iterator[None]:
        """Forget the limits of recorders that have left no exchange and no spool."""
        present = {self._recorder, *used.recorders, *spool.list_recorders(spool.spool_folder(self._path))}
        for name in read_limits(self._db).keys() - present:
            self._db.execute("DELETE FROM state WHERE name = ?", (RECORDER_LIMIT + name,))
        yield

    def _revision(self) -> object:
        db = self._db
        return count_lookup_changes(db), count_clearings(db), read_value(db, "PRAGMA schema_version")

    def _warn_seldom(self, message: str) -> None:
        if time.monotonic() >= self._next_warning:
            self._next_warning = time.monotonic() + _WARNING_PAUSE
            self._warn(message)
