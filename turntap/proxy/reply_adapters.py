"""Gives `ResponseTranslator` and `ReplyRepairer` one interface, and writes the head that fits what they make."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from turntap.channels.repair.reply import ReplyRepairer
from turntap.channels.response_translator import ResponseTranslator
from turntap.classify.live_repairs import LiveRepair
from turntap.http.headers import Headers, has_no_body, header, without_headers
from turntap.http.server import reason_phrase
from turntap.proxy.hooks import BODY_HEADERS
from turntap.wire.encoding import MAX_BODY
from turntap.wire.types import Reply

_STREAM_TYPES = ("text/event-stream", "application/x-ndjson")
_MAX_WAIT_FOR_LENGTH = 0.25  # seconds


class Head(NamedTuple):
    status: int
    reason: str
    headers: Headers


class ReplyAdapter(ABC):
    """Turns one reply of the upstream into the client's. `feed` and `end` may run in a thread, one at a time."""

    def __init__(self) -> None:
        self.head: Head | None = None  # as the upstream sent it, like `body`
        self.body = bytearray()  # it stops growing once it is too large to be read
        self.size = 0
        self.is_whole = False  # the client's reply is to end in good order
        self.reply: Reply | None = None  # as the client gets it, where that was written anew
        self._output = bytearray()

    @property
    def is_error(self) -> bool:
        return self.head is not None and self.head.status >= 300

    def begin(self, head: Head) -> None:
        self.head = head

    def feed(self, data: bytes) -> None:
        self.size += len(data)
        if len(self.body) <= MAX_BODY:
            self.body += data

    def end(self, *, whole: bool) -> None:
        self.is_whole = whole

    def take_output(self) -> bytes:
        data = bytes(self._output)
        self._output.clear()
        return data

    @property
    @abstractmethod
    def has_output(self) -> bool:
        """Whether the upstream has sent text, reasoning or a call, and not only opening events."""

    @property
    @abstractmethod
    def live_repairs(self) -> Sequence[LiveRepair]: ...

    @abstractmethod
    def keep_alive(self) -> bytes: ...

    @abstractmethod
    def early_head(self, waited: float) -> Head | None:
        """Return the client's head, or None if it must wait for the whole body. It has `waited` so many seconds."""

    @abstractmethod
    def final_head(self, body: bytes) -> Head | None:
        """Return the head for a reply that goes out in one piece, or None if the client is to get none."""


class TranslatorAdapter(ReplyAdapter):
    """Writes the reply anew, in the client's API. An error that has the client's shape already passes as it is."""

    def __init__(self, translator: ResponseTranslator, *, same_api: bool) -> None:
        super().__init__()
        self._translator, self._same_api = translator, same_api
        self._active = False

    def begin(self, head: Head) -> None:
        super().begin(head)
        self._active = not (self.is_error and self._same_api)
        if self._active:
            self._output += self._translator.begin(head.status, head.headers)

    def feed(self, data: bytes) -> None:
        super().feed(data)
        self._output += self._translator.feed(data) if self._active else data

    def end(self, *, whole: bool) -> None:
        self.is_whole = whole
        if self._active:
            written = self._translator.end(whole=whole)
            self.is_whole = not self._translator.should_abort
            if self._translator.reply:
                self.reply = replace(self._translator.reply, id=self._translator.writer.id)
            self._output += b"" if has_no_body("POST", self._translator.status) else written

    @property
    def has_output(self) -> bool:
        return self._translator.has_output

    @property
    def live_repairs(self) -> Sequence[LiveRepair]:
        return self._translator.live_repairs

    def keep_alive(self) -> bytes:
        return self._translator.keep_alive()

    def early_head(self, waited: float) -> Head | None:
        if not (self.head and self._active):
            return self.head
        if not self._translator.streaming:
            return None
        headers = without_headers(self.head.headers, *BODY_HEADERS)
        return self.head._replace(headers=[*headers, ("Content-Type", self._translator.writer.stream_type)])

    def final_head(self, body: bytes) -> Head | None:
        if not (self.head and self._active) or self._translator.streaming:
            return self.early_head(0.0)
        if not self.is_whole:
            return None
        status, headers = self._translator.status, without_headers(self.head.headers, *BODY_HEADERS)
        framing = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        return Head(status, reason_phrase(status), headers + framing)


class RepairerAdapter(ReplyAdapter):
    """Passes the reply on as it is, unless a call in it needs fixing. If the repairer has a bug, the rest passes."""

    def __init__(self, repairer: ReplyRepairer, on_bug: Callable[[Exception], None]) -> None:
        super().__init__()
        self._repairer, self._on_bug = repairer, on_bug
        self._passes = False
        self._taken = 0  # how much output the client has

    def begin(self, head: Head) -> None:
        super().begin(head)
        self._passes = self.is_error
        self._repairer.begin(head.status, head.headers)

    def feed(self, data: bytes) -> None:
        super().feed(data)
        if self._passes:
            self._output += data
        self._edit(lambda: self._repairer.feed(data))

    def end(self, *, whole: bool) -> None:
        self.is_whole = whole
        if self.head:
            self._edit(lambda: self._repairer.end(whole=whole))

    def take_output(self) -> bytes:
        self._taken += len(self._output)
        return super().take_output()

    @property
    def has_output(self) -> bool:
        return not self.is_error and (self._passes or self._repairer.has_output)

    @property
    def live_repairs(self) -> Sequence[LiveRepair]:
        return () if self._passes else self._repairer.live_repairs

    def keep_alive(self) -> bytes:
        return self._repairer.keep_alive() if not self._passes and self._repairer.is_holding else b""

    def early_head(self, waited: float) -> Head | None:
        if self.head is None or self._passes:
            return self.head
        headers = self.head.headers
        if not self._repairer.streaming:
            is_opening = not self.size and (header(headers, "content-type") or "").startswith(_STREAM_TYPES)
            if not is_opening:
                return None
        if header(headers, "content-length") is None:
            return self.head
        # The server has all of such a stream already, so it should cost no time to wait and learn our own length.
        is_slow = waited > _MAX_WAIT_FOR_LENGTH
        return self.head._replace(headers=without_headers(headers, "content-length")) if is_slow else None

    def final_head(self, body: bytes) -> Head | None:
        if not (self.head and self._is_changed):
            return self.head
        headers = without_headers(self.head.headers, *(set(BODY_HEADERS) - {"content-type"}))
        length = [("Content-Length", str(len(body)))] if self.is_whole else []
        return self.head._replace(headers=headers + length)

    @property
    def _is_changed(self) -> bool:
        return not self._passes and self._repairer.changed

    def _edit(self, step: Callable[[], bytes]) -> None:
        if self._passes:
            return
        was_changed = self._repairer.changed
        try:
            self._output += step()
        except Exception as error:
            if self.size > len(self.body) or (was_changed and self._taken):
                raise  # what the client has is not the start of what we have
            self._on_bug(error)
            self._passes, self._output = True, self.body[self._taken :]
