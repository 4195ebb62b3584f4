"""Writes exchanges to the spool, with one system call, no wait for the database, and no exception to the caller."""

import secrets
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.headers import Headers
from turntap.store import credentials, spool
from turntap.store.echoes import EchoFilter
from turntap.store.lookups import PROBE_PREFIX
from turntap.store.spool import FrameKind, pack_frame
from turntap.store.spool_files import SpoolFiles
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
        self._echoes = EchoFilter()
        self._warn = warn
        self._last_warning = -_WARNING_INTERVAL
        self._incomplete: set[str] = set()  # exchanges in flight that missed a frame
        try:
            self.files = SpoolFiles(database, self.name, _SEGMENT_SIZE, warn)
        except OSError as error:
            advice = "Free some space, or use --db to record elsewhere."
            raise UnfinishedError(
                f"Cannot write in {spool.spool_folder(database)}: {error.strerror}. {advice}"
            ) from None
        self._append = self.files.append

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.lost:
            self.files.save_losses(spool.RecorderLosses(self.lost, final=True))
        self.files.close()

    def hide_credentials(self, headers: Headers, path: str) -> None:
        """Redact these credentials from replies too: turntap adds them to requests, so no exchange shows them."""
        self._echoes.add_credentials(headers, path)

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
            self._echoes.forget(exchange.id)
            self._append(pack_frame(FrameKind.REPLY, {"id": exchange.id, "abandoned": True}))
            self._count_loss(exchange.run)

    def write_exchange(self, exchange: Exchange) -> bool:
        """Write a finished exchange in one piece, so that a crash leaves all of it or none."""
        reply = self._reply_frame(exchange, exchange.response_body, ended=True)
        return self._append(_request_frames(exchange) + reply)

    def _reply_frame(self, exchange: Exchange, more: bytes, *, ended: bool) -> list[bytes]:
        piece = self._echoes.redact(exchange, more, ended=ended)
        fields: dict[str, Any] = {
            "id": exchange.id,
            "status": exchange.status,
            "response_headers": piece.headers,
        }
        fields.update(first_byte=exchange.first_byte, last_byte=exchange.last_byte, reads=exchange.reads)
        if ended:
            fields.update(ended=exchange.ended, ending=exchange.ending)
            fields.update(fault=piece.fault, notes=exchange.notes, lookup=exchange.lookup)
        if piece.replaces_earlier:
            fields["replaces_reply"] = True
        return pack_frame(FrameKind.REPLY, fields, piece.body)

    def _count_loss(self, run: str) -> None:
        if len(orjson.dumps(self.lost + Counter([run]))) > spool.LOCK_SIZE - 256:
            run = next(iter(self.lost), run[:256])  # no room for this name, and the total must stay right
        self.lost[run] += 1
        self.files.save_losses(spool.RecorderLosses(self.lost, final=False))
        if time.monotonic() - self._last_warning >= _WARNING_INTERVAL:
            self._last_warning = time.monotonic()
            self._warn(self.describe_losses())

    def describe_losses(self) -> str:
        lost = f"{counted(self.lost.total(), 'exchange')} could not be written in {self.files.folder}"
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
    if exchange.sent_body is not None:
        frames += pack_frame(FrameKind.SENT, {"id": exchange.id, "sent_body": None}, exchange.sent_body)
    if exchange.declared_tools is not None:
        frames += pack_frame(
            FrameKind.TOOLS, {"id": exchange.id, "declared_tools": None}, exchange.declared_tools
        )
    return frames
