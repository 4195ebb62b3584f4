"""Writing exchanges to the spool: one system call, no lock to wait for, and no exception to the caller."""

import fcntl
import os
import secrets
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.headers import Headers
from turntap.store import credentials, spool
from turntap.store.lookups import PROBE_PREFIX
from turntap.store.spool import FrameKind
from turntap.text import counted
from turntap.wire.exchange import Exchange

_SEGMENT_SIZE = 8 << 20
_WARN_EVERY = 10.0


def new_id() -> str:
    """Unique across hosts."""
    return secrets.token_hex(10)


def new_run_name(prefix: str) -> str:
    return f"{prefix}-{time.strftime('%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class Recorder:
    def __init__(self, database: Path, warn: Callable[[str], None]) -> None:
        self.name = secrets.token_hex(4)
        self.lost: Counter[str] = Counter()
        self._secrets: list[str] = []
        self._folder = spool.spool_folder(database)
        self._warn = warn
        self._warned = -_WARN_EVERY
        self._broken: set[str] = set()  # exchanges in flight that missed a frame
        self._segment = self._size = 0
        try:
            self._lock = self._take_lock()
            self._file = self._open_segment(0)
        except OSError as error:
            raise UnfinishedError(
                f"Cannot write in {self._folder}: {error.strerror}. Free some space, or use --db to record elsewhere."
            ) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.lost:
            self._save_losses(final=True)
        os.close(self._file)
        os.close(self._lock)

    def hide(self, headers: Headers, path: str) -> None:
        """Keep these credentials out of replies too. They go with every request, and are in no exchange."""
        self._secrets += credentials.find_secrets(headers, path)

    def start_run(self, name: str, kind: str = "recording", plan: dict[str, Any] | None = None) -> None:
        self._append(
            spool.pack_frame(
                FrameKind.RUN, {"name": name, "kind": kind, "plan": plan, "created": time.time()}
            )
        )

    def lookup(self, lookup_id: str, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        fields = {
            "id": lookup_id,
            "upstream": upstream,
            "model": model,
            "asked": asked,
            "stack": asdict(stack),
        }
        self._append(spool.pack_frame(FrameKind.LOOKUP, fields))

    def probed(self, upstream: str, model: str, asked: float, stack: StackInfo) -> None:
        self.lookup(PROBE_PREFIX + new_id(), upstream, model, asked, stack)

    def begin(self, exchange: Exchange) -> None:
        if not self._append(_request_frames(exchange)):
            self._broken.add(exchange.id)

    def progress(self, exchange: Exchange, more: bytes) -> None:
        """Secure the reply so far. `more` is what has arrived since the last call."""
        if exchange.id not in self._broken and not self._append(self._reply(exchange, more, ended=False)):
            self._broken.add(exchange.id)

    def end(self, exchange: Exchange, more: bytes) -> None:
        if exchange.id in self._broken or not self._append(self._reply(exchange, more, ended=True)):
            self._broken.discard(exchange.id)
            self._append(spool.pack_frame(FrameKind.REPLY, {"id": exchange.id, "abandoned": True}))
            self._count_loss(exchange.run)

    def whole(self, exchange: Exchange) -> bool:
        """Write a finished exchange in one piece, so that a crash leaves all of it or none."""
        return self._append(
            _request_frames(exchange) + self._reply(exchange, exchange.response_body, ended=True)
        )

    def _reply(self, exchange: Exchange, more: bytes, *, ended: bool) -> list[bytes]:
        headers = credentials.redact_headers(exchange.response_headers)
        if known := self._secrets + credentials.find_secrets(exchange.request_headers, exchange.path):
            if ended and (exchange.status or 0) >= 300:
                headers, more = credentials.unpack_if_echoed(headers, more, known)
            headers, more = credentials.redact_echoes(headers, more, known)
        return spool.pack_frame(FrameKind.REPLY, _reply_fields(exchange, headers, ended=ended), more)

    def _append(self, parts: list[bytes]) -> bool:
        with suppress(OSError):
            if self._size >= _SEGMENT_SIZE:
                self._next_segment()
            written = os.writev(self._file, parts)
            self._size += written
            if written == sum(map(len, parts)):
                return True
        if self._size:  # a reader stops at a torn frame, and goes on in the next segment
            self._size = _SEGMENT_SIZE
        return False

    def _next_segment(self) -> None:
        opened = self._open_segment(self._segment + 1)
        os.close(self._file)
        self._file, self._segment, self._size = opened, self._segment + 1, 0

    def _open_segment(self, number: int) -> int:
        return os.open(self._folder / f"{self.name}.{number}", os.O_CREAT | os.O_WRONLY | os.O_APPEND, 0o600)

    def _take_lock(self) -> int:
        """The file is locked before it gets its name, or a reader could take us for dead."""
        draft = self._folder / f"{self.name}.new"
        while True:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):  # a reader removed the folder, finding it empty
                lock = os.open(draft, os.O_CREAT | os.O_WRONLY, 0o600)
                break
        fcntl.flock(lock, fcntl.LOCK_EX)
        os.write(lock, spool.pack_losses(spool.Losses({}, final=False)))
        draft.rename(draft.with_suffix(".lock"))
        return lock

    def _count_loss(self, run: str) -> None:
        if len(orjson.dumps(self.lost + Counter([run]))) > spool.LOCK_SIZE - 256:
            run = next(iter(self.lost), run[:256])  # no room for this name, and the total must stay right
        self.lost[run] += 1
        self._save_losses(final=False)
        if time.monotonic() - self._warned >= _WARN_EVERY:
            self._warned = time.monotonic()
            self._warn(self.describe_losses())

    def _save_losses(self, *, final: bool) -> None:
        with suppress(OSError):
            os.pwrite(self._lock, spool.pack_losses(spool.Losses(self.lost, final)), 0)

    def describe_losses(self) -> str:
        return (
            f"NOT RECORDED: {counted(self.lost.total(), 'exchange')} could not be written in {self._folder}. "
            "Forwarding is not affected. Free some disk space."
        )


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
    frames = spool.pack_frame(FrameKind.REQUEST, fields, exchange.request_body)
    for kind, payload in ((FrameKind.SENT, exchange.sent_body), (FrameKind.TOOLS, exchange.declared_tools)):
        if payload is not None:
            frames += spool.pack_frame(kind, {"id": exchange.id}, payload)
    return frames


def _reply_fields(exchange: Exchange, headers: Headers, *, ended: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "id": exchange.id,
        "status": exchange.status,
        "response_headers": headers,
        "first_byte": exchange.first_byte,
        "last_byte": exchange.last_byte,
        "reads": exchange.reads,
    }
    if ended:
        fields.update(
            ended=exchange.ended, ending=exchange.ending, fault=exchange.fault, notes=exchange.notes
        )
    return fields
