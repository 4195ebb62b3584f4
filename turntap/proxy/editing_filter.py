"""The base of the filters that edit a reply in a coroutine: in order, with back-pressure and keep-alives."""

import asyncio
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from turntap.http.headers import Headers
from turntap.proxy.hooks import MAX_PARSED_INLINE, LiveTurn, ReplyFilter
from turntap.proxy.offload import MAX_INLINE, run_by_size
from turntap.proxy.reply_adapters import Head, ReplyAdapter

MAX_HOLD = 15.0  # seconds for which the head of a stream with no output may be kept from the client
KEEP_ALIVE_INTERVAL = 3.0
_TICK = 0.5
_MAX_QUEUED = 256 << 10
_INLINE_PIECE = 16 << 10
_QUICKLY_READ = 16 << 10
_OPENING = 8 << 10  # how far to go event by event, in search of the first output
_EVENT_END = re.compile(rb"\}[\r\n]+")


class EditingFilter(ReplyFilter, ABC):
    """Queues what the upstream sends. A subclass's `relay` takes it from there with `pump` and `deliver`."""

    def __init__(self, turn: LiveTurn) -> None:
        self.turn = turn
        self.released = False  # the client has the head, so this reply can no longer be replaced
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None
        self._ticker = self._loop.call_later(_TICK, self._tick)
        self.expect_reply()
        self._task = self._loop.create_task(self._run())

    @abstractmethod
    async def relay(self) -> None:
        """Take the reply, and answer the client."""

    def expect_reply(self) -> None:
        """Forget the reply so far, and be ready for another."""
        self.head: Head | None = None
        self.whole: bool | None = None  # None until the reply ends
        self._queue = bytearray()
        self._paused = False
        self._head_time = 0.0

    # From the upstream

    def start(self, status: int, reason: str, headers: Headers) -> None:
        self.head, self._head_time = Head(status, reason, headers), time.monotonic()

    def write(self, data: bytes) -> None:
        self._queue += data
        if len(self._queue) > _MAX_QUEUED and not self._paused:
            self._set_paused(True)
        self.wake()

    def finish(self, data: bytes, *, whole: bool) -> None:
        self._queue += data
        self.whole = whole
        self.wake()

    def cancel(self) -> None:
        self._ticker.cancel()
        self._task.cancel()

    def wake(self) -> None:
        """Make `pump` look at its conditions again."""
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    # To the client

    async def pump(
        self, adapter: ReplyAdapter, *, hold: bool = False, should_stop: Callable[[], bool] = lambda: False
    ) -> bool:
        """Feed the reply to the adapter, and stream what comes out. The last of it stays for `deliver`.

        With `hold`, nothing goes out before the first output. Return False if `should_stop` said so before that.
        """
        last_sent = time.monotonic()
        server_is_alive = False  # it has sent something since the client last got anything
        while True:
            if not self.released and self.whole is None and should_stop():
                return False
            if self.head and not adapter.head:
                adapter.begin(self.head)
            if self._queue:
                server_is_alive = True
                await self._feed(adapter)
            if self.whole is not None and not self._queue and (adapter.head or not self.head):
                await run_by_size(adapter.size, partial(adapter.end, whole=self.whole))
                return True
            now = time.monotonic()
            waited = now - self._head_time
            if adapter.head and not self.released and (adapter.has_output or waited >= MAX_HOLD or not hold):
                await self.before_first_output(adapter)
                if should_stop():
                    return False
                self._release(adapter.early_head(waited))
            if self.released:
                data = adapter.take_output()
                # A server that has fallen silent must look so to the client, whose idle timer is its only guard.
                if not data and server_is_alive and now - last_sent >= KEEP_ALIVE_INTERVAL:
                    data = adapter.keep_alive()
                if data:
                    last_sent, server_is_alive = now, False
                self._send(adapter, data)
            await self._wait()

    def deliver(self, adapter: ReplyAdapter) -> None:
        """Give the client the rest of a reply that has ended."""
        data = adapter.take_output()
        if not self.released:
            self._release(adapter.final_head(data))
        self.turn.reply = adapter.reply
        self.downstream.finish(data, whole=adapter.is_whole)

    def _send(self, adapter: ReplyAdapter, data: bytes) -> None:
        if adapter.live_repairs:
            self.note_repairs(adapter)
        if data or not adapter.is_error:  # an error's head waits for its message
            self.downstream.write(data)

    async def before_first_output(self, adapter: ReplyAdapter) -> None:
        """Wait for anything that may still lead to this reply being replaced."""

    def note_repairs(self, adapter: ReplyAdapter) -> None:
        """Learn that bytes of a repaired reply are about to go out."""

    def _release(self, head: Head | None) -> None:
        if head:
            self.released = True
            self.downstream.start(*head)

    async def _feed(self, adapter: ReplyAdapter) -> None:
        """Give the adapter the next piece of the queue."""
        if len(self.turn.client_body) > MAX_PARSED_INLINE and not adapter.is_error:
            await self.turn.read_request()  # or the adapter would parse it on the event loop
        if self._should_hurry(adapter):
            while not adapter.has_output and (
                event := _EVENT_END.search(self._queue, 0, _OPENING - adapter.size)
            ):
                adapter.feed(self._take(event.end()))
            if adapter.has_output or not self._queue:
                return
        data = self._take(_INLINE_PIECE if adapter.size < MAX_INLINE else _MAX_QUEUED)
        # Any piece may be the one that has all the held output parsed.
        await run_by_size(adapter.size + len(data), partial(adapter.feed, data))

    def _should_hurry(self, adapter: ReplyAdapter) -> bool:
        """Tell whether to send the first output before reading on.

        A reply that has come whole is read to its end first, where that is quick or may find a failure to repair.
        """
        if self.released or adapter.has_output or adapter.is_error:
            return False
        if self.whole is None:
            return True
        return len(self._queue) + len(self.turn.client_body) > _QUICKLY_READ and b'"error"' not in self._queue

    def _take(self, size: int) -> bytes:
        data = bytes(self._queue[:size])
        del self._queue[:size]
        if self._paused and len(self._queue) < _MAX_QUEUED:
            self._set_paused(False)
        return data

    def _set_paused(self, paused: bool) -> None:
        self._paused = paused
        self.turn.flow.pause_reply(paused)

    async def _wait(self) -> None:
        if self._queue or self.whole is not None:
            await asyncio.sleep(0)  # the loop sends what was written
        else:
            self._waiter = self._loop.create_future()
            await self._waiter

    def _tick(self) -> None:
        self._ticker = self._loop.call_later(_TICK, self._tick)
        self.wake()

    async def _run(self) -> None:
        try:
            await self.relay()
        except Exception as error:
            self.turn.flow.fail(error)
        finally:
            self._ticker.cancel()
