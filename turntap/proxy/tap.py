"""Recording one exchange as it passes."""

import time

from turntap.http.headers import Headers, header
from turntap.store.recorder import Recorder
from turntap.wire.apis import LAST_EVENT
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.types import Api

_UNSAVED_LIMIT = 32 << 10
_OVERLAP = 32  # longer than any mark of a last event, which two reads may share


class Tap:
    """Give it each piece of a reply before the client gets that piece.

    Only a turn's bodies are stored. Anything else may be a model's weights, or hold keys.
    """

    def __init__(self, recorder: Recorder, exchange: Exchange, api: Api | None, max_body: int) -> None:
        self.exchange = exchange
        self.begun = False
        self._recorder = recorder
        self._marks = LAST_EVENT[api] if api else ()
        self._max_body = max_body
        self._unsaved = bytearray()
        self._taken = 0
        self._may_be_whole = False

    @property
    def size(self) -> int:
        """Of a turn's reply so far."""
        return self._taken + len(self._unsaved)

    def begin(self) -> None:
        self.begun = True
        self._recorder.begin(self.exchange)
        self.exchange.request_body = b""

    def on_head(self, status: int, headers: Headers) -> None:
        self.exchange.status, self.exchange.response_headers = status, headers
        # We cannot see the last event of a compressed stream.
        self._may_be_whole = status < 300 and header(headers, "content-encoding") is not None

    def on_body(self, data: bytes) -> None:
        self.exchange.note_arrival(data, time.time())
        if not self._marks:
            return
        unsaved = self._unsaved
        start = len(unsaved) - _OVERLAP if len(unsaved) > _OVERLAP else 0
        unsaved += data
        for mark in self._marks:
            if unsaved.find(mark, start) >= 0:
                self._may_be_whole = True
        # A client takes a stream for whole at its last event, so the disk must have that first.
        if self._may_be_whole:
            self._recorder.progress(self.exchange, self._take(len(unsaved)))
        elif len(unsaved) > _UNSAVED_LIMIT:
            self._recorder.progress(self.exchange, self._take(len(unsaved) - _OVERLAP))

    def close(self, ending: Ending, fault: str | None = None, last_piece: bytes = b"") -> None:
        if not self.begun:
            self.begin()
        exchange = self.exchange
        exchange.ended, exchange.ending, exchange.fault = time.time(), ending, fault
        exchange.note_arrival(last_piece, exchange.ended)
        if self._marks:
            self._unsaved += last_piece
        self._recorder.end(exchange, self._take(len(self._unsaved)))

    def _take(self, size: int) -> bytes:
        room = max(self._max_body - self._taken, 0)
        if size > room:
            self.exchange.notes["reply_truncated"] = True
        kept = bytes(self._unsaved[: min(size, room)])
        del self._unsaved[:size]
        self._taken += size
        return kept
