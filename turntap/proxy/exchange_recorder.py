"""Labels one exchange and records it as it passes, so that a crash loses nothing that the client took for whole."""

import logging
import re
import time
from typing import NamedTuple
from urllib.parse import unquote

from turntap.http.headers import LABEL_HEADERS, Headers, header
from turntap.store.recorder import Recorder
from turntap.wire.apis import APIS
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.types import Api

_PREFIX = re.compile(r"/r/([^/?]+)(?:/e/([^/?]+))?")
_MAX_UNSAVED = 32 << 10
_OVERLAP = 32  # longer than any mark of a last event, which two reads may share

_log = logging.getLogger(__name__)


class Labels(NamedTuple):
    """The run and episode that a client names, in its base URL (/r/RUN/e/EPISODE) or in headers."""

    run: str | None
    episode: str | None
    path: str  # what is left to forward


def read_labels(target: str, headers: Headers) -> Labels:
    """Return a request's labels. A header wins over the URL, since it is set for the one request."""
    labels: dict[str, str | None] = dict.fromkeys(LABEL_HEADERS)
    if prefix := _PREFIX.match(target):
        for key, label in zip(labels, prefix.groups(), strict=True):
            labels[key] = label and unquote(label.encode("latin-1"))
        target = "/" + target[prefix.end() :].removeprefix("/")
    for name, value in headers:
        if value and name.lower() in labels:
            labels[name.lower()] = value.encode("latin-1").decode(errors="replace").strip()
    run, episode = labels.values()
    return Labels(run, episode, target)


class ExchangeRecorder:
    """Writes one exchange to the spool. Give it each piece of a reply before the client gets that piece.

    Only a turn's bodies are stored. Anything else may be a model's weights, or hold keys.
    """

    def __init__(self, recorder: Recorder, exchange: Exchange, api: Api | None, max_body: int) -> None:
        self.begun = False
        self._exchange = exchange
        self._recorder = recorder
        self._last_event_marks = APIS[api].last_event_marks if api else ()
        self._max_body = max_body
        self._unsaved = bytearray()
        self._taken_size = 0
        self._may_be_whole = self._saved = False

    @property
    def reply_size(self) -> int:
        return self._taken_size + len(self._unsaved)

    def begin(self) -> None:
        self.begun = True
        self._recorder.begin(self._exchange)
        self._exchange.request_body = b""  # it is on disk now, and may be large

    def on_head(self, status: int, headers: Headers) -> None:
        self._exchange.status, self._exchange.response_headers = status, headers
        # We cannot see the last event of a compressed stream.
        self._may_be_whole = status < 300 and header(headers, "content-encoding") is not None

    def on_body(self, data: bytes) -> None:
        self._exchange.note_arrival(data, time.time())
        if not self._last_event_marks:
            return
        unsaved = self._unsaved
        start = len(unsaved) - _OVERLAP if len(unsaved) > _OVERLAP else 0
        unsaved += data
        for mark in self._last_event_marks:
            if unsaved.rfind(mark, start) >= 0:  # twice as quick as `find`
                self._may_be_whole = True
        # A client takes a stream for whole at its last event, so the disk must have that first.
        if self._may_be_whole:
            self._recorder.progress(self._exchange, self._take_unsaved(len(unsaved)))
        elif len(unsaved) > _MAX_UNSAVED:
            self._recorder.progress(self._exchange, self._take_unsaved(len(unsaved) - _OVERLAP))

    def close(self, ending: Ending, fault: str | None = None, last_piece: bytes = b"") -> None:
        """Note how the exchange ended, unless it has ended already, and save it."""
        if not self._exchange.ended:
            self._note_ending(ending, fault)
            self._exchange.note_arrival(last_piece, self._exchange.ended)
            if self._last_event_marks:
                self._unsaved += last_piece
        self.save()

    def end_unsaved(self, ending: Ending, fault: str | None, last_piece: bytes) -> None:
        """Note how the exchange ended. Its notes may change until `save`."""
        self.on_body(last_piece)
        self._note_ending(ending, fault)

    def save(self) -> None:
        if self._saved:
            return
        if not self.begun:
            self.begin()
        self._saved, exchange = True, self._exchange
        self._recorder.end(exchange, self._take_unsaved(len(self._unsaved)))
        ending, seconds = exchange.ending, exchange.ended - exchange.started
        _log.debug("%s: ended %s with status %s after %.3f s", exchange.id, ending, exchange.status, seconds)

    def _note_ending(self, ending: Ending, fault: str | None) -> None:
        exchange = self._exchange
        exchange.ended, exchange.ending, exchange.fault = time.time(), ending, fault

    def _take_unsaved(self, size: int) -> bytes:
        """Remove `size` bytes from the buffer, and return those that fit under the limit."""
        room = max(self._max_body - self._taken_size, 0)
        if size > room:
            self._exchange.notes["reply_truncated"] = True
        kept = bytes(self._unsaved[: min(size, room)])
        del self._unsaved[:size]
        self._taken_size += size
        return kept
