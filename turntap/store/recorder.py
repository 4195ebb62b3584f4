"""Writes exchanges to the spool, with one system call, no lock to wait for, and no exception to the caller."""

import fcntl
import os
import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.headers import Headers
from turntap.store import credentials, spool
from turntap.store.lookups import PROBE_PREFIX
from turntap.store.spool import FrameKind, pack_frame
from turntap.text import counted
from turntap.wire.exchange import Exchange

_SEGMENT_SIZE = 8 << 20
_WARNING_INTERVAL = 10.0


def new_id() -> str:
    """Return an id that is unique across hosts."""
    return secrets.token_hex(10)


def new_run_name(prefix: str) -> str:
    return f"{prefix}-{time.strftime('%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class Recorder:
    """Records an exchange in one piece, or by `begin`, `progress` and `end`. What it cannot write counts as lost."""

    def __init__(self, database: Path, warn: Callable[[str], None]) -> None:
        self.name = secrets.token_hex(4)
        self.lost: Counter[str] = Counter()
        self._secrets: list[str] = []
        self._folder = spool.spool_folder(database)
        self._warn = warn
        self._last_warning = -_WARNING_INTERVAL
        self._incomplete: set[str] = set()  # exchanges in flight that missed a frame
        self._segment = self._size = 0
        try:
            self._lock = self._take_lock()
            self._file = self._open_segment(0)
        except OSError as error:
            advice = "Free some space, or use --db to record elsewhere."
            raise UnfinishedError(f"Cannot write in {self._folder}: {error.strerror}. {advice}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.lost:
            self._save_losses(final=True)
        os.close(self._file)
        os.close(self._lock)

    def hide_credentials(self, headers: Headers, path: str) -> None:
        """Redact these credentials from replies too: turntap adds them to requests, so no exchange shows them."""
        self._secrets += credentials.find_secrets(headers, path)

    def start_run(self, name: str, kind: str = "recording", plan: dict[str, Any] | None = None) -> None:
        fields = {"name": name, "kind": kind, "plan": plan, "created": time.time()}
        self._append(pack_frame(FrameKind.RUN, fields))

    def write_lookup(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        fields = {"id": lookup_id, "upstream": upstream, "model": model, "asked": asked, "stack": stack}
        self._append(pack_frame(FrameKind.LOOKUP, fields))

    def write_probe(self, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self.write_lookup(PROBE_PREFIX + new_id(), upstream, model, asked, stack)

    def begin(self, exchange: Exchange) -> None:
        if not self._append(_request_frames(exchange)):
            self._incomplete.add(exchange.id)

    def progress(self, exchange: Exchange, more: bytes) -> None:
        """Write the reply so far. `more` is what has arrived since the last call."""
        if exchange.id in self._incomplete:
            return
        if not self._append(self._reply_frame(exchange, more, ended=False)):
            self._incomplete.add(exchange.id)

    def end(self, exchange: Exchange, more: bytes) -> None:
        if exchange.id in self._incomplete or not self._append(self._reply_frame(exchange, more, ended=True)):
            self._incomplete.discard(exchange.id)
            self._append(pack_frame(FrameKind.REPLY, {"id": exchange.id, "abandoned": True}))
            self._count_loss(exchange.run)

    def write_exchange(self, exchange: Exchange) -> bool:
        """Write a finished exchange in one piece, so that a crash leaves all of it or none."""
        reply = self._reply_frame(exchange, exchange.response_body, ended=True)
        return self._append(_request_frames(exchange) + reply)

    def _reply_frame(self, exchange: Exchange, more: bytes, *, ended: bool) -> list[bytes]:
        headers = credentials.redact_headers(exchange.response_headers)
        known = self._secrets + credentials.find_secrets(exchange.request_headers, exchange.path)
        if known:
            if ended and (exchange.status or 0) >= 300:
                headers, more = credentials.unpack_if_echoed(headers, more, known)
            headers, more = credentials.redact_echoes(headers, more, known)
        fields: dict[str, Any] = {"id": exchange.id, "status": exchange.status, "response_headers": headers}
        fields.update(first_byte=exchange.first_byte, last_byte=exchange.last_byte, reads=exchange.reads)
        if ended:
            fields.update(ended=exchange.ended, ending=exchange.ending)
            fields.update(fault=exchange.fault, notes=exchange.notes, lookup=exchange.lookup)
        return pack_frame(FrameKind.REPLY, fields, more)

    def _append(self, parts: list[bytes]) -> bool:
        with suppress(OSError):
            if self._size >= _SEGMENT_SIZE:
                opened = self._open_segment(self._segment + 1)
                os.close(self._file)
                self._file, self._segment, self._size = opened, self._segment + 1, 0
            written = os.writev(self._file, parts)
            self._size += written
            if written == sum(map(len, parts)):
                return True
        if self._size:  # a reader stops at a torn frame, and goes on in the next segment
            self._size = _SEGMENT_SIZE
        return False

    def _open_segment(self, number: int) -> int:
        return os.open(self._folder / f"{self.name}.{number}", os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600)

    def _take_lock(self) -> int:
        """Create the lock file. It is locked before it gets its name, or a reader could think us dead."""
        draft = self._folder / f"{self.name}.new"
        while True:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):  # a reader removed the folder, finding it empty
                lock = os.open(draft, os.O_CREAT | os.O_WRONLY, 0o600)
                break
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.write(lock, spool.RecorderLosses({}, final=False).pack())
        draft.rename(draft.with_suffix(".lock"))
        return lock

    def _count_loss(self, run: str) -> None:
        if len(orjson.dumps(self.lost + Counter([run]))) > spool.LOCK_SIZE - 256:
            run = next(iter(self.lost), run[:256])  # no room for this name, and the total must stay right
        self.lost[run] += 1
        self._save_losses(final=False)
        if time.monotonic() - self._last_warning >= _WARNING_INTERVAL:
            self._last_warning = time.monotonic()
            self._warn(self.describe_losses())

    def _save_losses(self, *, final: bool) -> None:
        with suppress(OSError):
            os.pwrite(self._lock, spool.RecorderLosses(self.lost, final).pack(), 0)

    def describe_losses(self) -> str:
        lost = f"{counted(self.lost.total(), 'exchange')} could not be written in {self._folder}"
        return f"NOT RECORDED: {lost}. Forwarding is not affected. Free some disk space."


def _request_frames(exchange: Exchange) -> list[bytes]:
    fields = {
        "id": exchange.id,
        "run": exchange.run,
        "episode_label": exchange.episode_label,
        "upstream": exchange.upstream,
        "connection": exchange.connection,
        "method": exchange.method,
        "path": credentials.redact_path(exchange.path),
        "request_headers": credentials.redact_headers(exchange.request_headers),
        "channel": exchange.channel,
        "sent_path": exchange.sent_path and credentials.redact_path(exchange.sent_path),
        "started": exchange.started,
        "lookup": exchange.lookup,
        "arm": exchange.arm,
        "source_turn": exchange.source_turn,
        "repeat": exchange.repeat,
        "notes": exchange.notes,
    }
    frames = pack_frame(FrameKind.REQUEST, fields, exchange.request_body)
    for kind, payload in ((FrameKind.SENT, exchange.sent_body), (FrameKind.TOOLS, exchange.declared_tools)):
        if payload is not None:
            frames += pack_frame(kind, {"id": exchange.id}, payload)
    return frames
