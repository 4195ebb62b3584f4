"""Passes a reply on byte for byte as it arrives, and edits it only where a call in it needs fixing."""

from codecs import BOM_UTF8
from collections.abc import Callable
from contextlib import suppress

from turntap.channels.repair.reply_queue import EventQueue
from turntap.classify.live_repairs import LiveRepair
from turntap.http.headers import Headers
from turntap.wire.apis import APIS
from turntap.wire.apis.editors import EDITORS
from turntap.wire.encoding import Decompressor, content_codings, decompress
from turntap.wire.json_values import UnreadableError, parse_json
from turntap.wire.raw_events import EventSplitter
from turntap.wire.types import Api, Request

MAX_HELD_BYTES = 32 * 2**20


class ReplyRepairer:
    """Repairs one reply. Call `begin`, `feed` and `end` as it arrives: the last two return bytes for the client.

    Once `streaming` is set, bytes can go out as they are returned. Otherwise the reply comes whole from `end`,
    and is no longer compressed if it is `changed`. A compressed stream is never changed.
    """

    def __init__(
        self, api: Api, get_request: Callable[[], Request], serial: str, *, accept_quoted: bool = False
    ) -> None:
        """`get_request` is called once at most, as late as can be. `serial` is unique, and goes into new ids."""
        self._api = api
        self._queue = EventQueue(api, get_request, serial, accept_quoted) if api in EDITORS else None
        self._splitter = EventSplitter()
        self._body = bytearray()  # what has come, until it turns out to be a stream
        self._passes_unread = False
        self.streaming = False

    def begin(self, status: int, headers: Headers) -> None:
        self._headers, self._is_error = headers, not 200 <= status < 300
        self._detector = _StreamDetector(self._api, headers)

    @property
    def has_output(self) -> bool:
        """Whether the stack has sent a call, or words of text or reasoning. Bytes that pass unread count too."""
        return self._passes_unread or bool(self._queue and self._queue.has_output)

    @property
    def is_holding(self) -> bool:
        return bool(self._queue and self._queue.held)

    @property
    def live_repairs(self) -> list[LiveRepair]:
        return self._queue.live_repairs if self._queue else []

    @property
    def changed(self) -> bool:
        return bool(self.live_repairs)

    def feed(self, data: bytes) -> bytes:
        if not self.streaming:
            self._body += data
            is_stream = not self._is_error and self._detector.feed(data)
            if not is_stream and len(self._body) <= MAX_HELD_BYTES:
                return b""
            data, self._body, self.streaming = bytes(self._body), bytearray(), True
            self._passes_unread = not (is_stream and self._queue) or bool(content_codings(self._headers))
        if self._passes_unread or not (queue := self._queue):
            return data
        for raw, event in self._splitter.feed(data):
            queue.add(raw, event)
        if (queue.is_over and queue.has_output) or queue.held.size + len(self._splitter) > MAX_HELD_BYTES:
            queue.give_up()
            self._passes_unread = True
            return queue.take_ready() + self._splitter.take_rest()
        return queue.take_ready()

    def end(self, *, whole: bool) -> bytes:
        """Finish the reply. `whole` says that the stack's connection did not break."""
        body, queue = bytes(self._body), self._queue
        if self._passes_unread or self._is_error or not queue:
            return body
        if not self.streaming:
            if whole:
                self._add_document(body, queue)
            return queue.take_ready() if self.changed else body
        queue.add(*self._splitter.close())
        if whole:
            queue.end()
        queue.give_up()
        return queue.take_ready()

    def keep_alive(self) -> bytes:
        """Return bytes that show the client that the stream is alive. There are none unless `is_holding`."""
        return self._queue.keep_alive() if self._queue and self.is_holding else b""

    def _add_document(self, body: bytes, queue: EventQueue) -> None:
        with suppress(UnreadableError):
            plain = decompress(body, self._headers)
            if type(document := parse_json(plain)) is dict:
                queue.add(plain, document)
        queue.give_up()


class _StreamDetector:
    """Tells a stream from a whole document by the body's start, since content types lie."""

    def __init__(self, api: Api, headers: Headers) -> None:
        self._streams_json_lines = APIS[api].ollama_native
        self._decompressor = Decompressor(content_codings(headers))
        self._start = bytearray()
        self._is_document = False

    def feed(self, data: bytes) -> bool:
        """Return whether the body has turned out to be a stream."""
        if self._is_document:
            return False
        plain = self._decompressor.feed(data)
        self._start += plain if self._start else plain.lstrip(BOM_UTF8 + b" \t\r\n")
        if not self._start.startswith(b"{"):
            return bool(self._start)
        if self._streams_json_lines:
            if b"\n" not in plain or b"\n" not in self._start:
                return False
            with suppress(UnreadableError):
                if parse_json(bytes(self._start.partition(b"\n")[0])).get("done") is False:
                    return True
        self._is_document, self._start = True, bytearray()
        return False
