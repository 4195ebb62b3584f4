"""The spool's file format, which recorders write and the indexer reads.

Each recorder owns `NAME.lock`, on which it holds a lock for as long as it lives, and numbered segments,
`NAME.0`, `NAME.1` and so on, to which it appends frames: a head, JSON fields, and a payload of raw bytes.
"""

import fcntl
import os
import re
import struct
from collections.abc import Iterable
from contextlib import suppress
from enum import IntEnum
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson
from xxhash import xxh3_64_intdigest

LOCK_SIZE = 4096  # the lock file holds the counts of losses, in space reserved before the disk could fill

_HEAD = struct.Struct("<BIIQ")  # kind, length of the fields, length of the payload, checksum


class FrameKind(IntEnum):
    """An exchange is a REQUEST, then any of the kinds below it, the last being a REPLY with an `ending`."""

    RUN = 1
    LOOKUP = 2
    REQUEST = 3
    SENT = 4
    TOOLS = 5
    REPLY = 6


# The checksum leaves out the kind, so the kind is checked against a field that only its frames have.
_KIND_BY_FIELD = {
    "plan": FrameKind.RUN,
    "asked": FrameKind.LOOKUP,
    "path": FrameKind.REQUEST,
    "sent_body": FrameKind.SENT,
    "declared_tools": FrameKind.TOOLS,
    "status": FrameKind.REPLY,
    "abandoned": FrameKind.REPLY,
}
_FIELDS_START = re.compile(rb'\{"(?:id|name)":"')


class SpoolFrame(NamedTuple):
    kind: int
    fields: dict[str, Any]
    payload: bytes


class RecorderLosses(NamedTuple):
    by_run: dict[str, int]  # exchanges that the recorder could not write
    final: bool  # it stopped in good order, so whatever it left unfinished is among them

    def pack(self) -> bytes:
        return orjson.dumps(tuple(self)).ljust(LOCK_SIZE)


class DamagedSpoolError(Exception):
    """A frame fails its checksum, as it may after a power cut."""


def spool_folder(database: Path) -> Path:
    database = database.resolve()
    return database.with_name(database.name + "-spool")


def pack_frame(kind: FrameKind, fields: dict[str, Any], payload: bytes = b"") -> list[bytes]:
    encoded = orjson.dumps(fields)
    return [_HEAD.pack(kind, len(encoded), len(payload), _checksum(encoded, payload)), encoded, payload]


def read_frame(file: BinaryIO, available: int) -> SpoolFrame | None:
    """Read the frame at the file's position. Return None if `available` bytes do not hold all of it yet."""
    head = file.read(_HEAD.size)
    if len(head) < _HEAD.size:
        return None
    kind, fields_size, payload_size, checksum = _HEAD.unpack(head)
    if _HEAD.size + fields_size + payload_size > available:
        return None
    encoded, payload = file.read(fields_size), file.read(payload_size)
    if checksum != _checksum(encoded, payload):
        raise DamagedSpoolError
    fields = orjson.loads(encoded)
    expected = [each for name, each in _KIND_BY_FIELD.items() if name in fields]
    if kind not in (expected or (FrameKind.SENT, FrameKind.TOOLS)):  # an earlier release marked neither
        raise DamagedSpoolError
    return SpoolFrame(kind, fields, payload)


def find_next_frame(rest: bytes) -> int | None:
    """Return the offset of the first sound frame after the unreadable one with which `rest` begins."""
    file = BytesIO(rest)
    for found in _FIELDS_START.finditer(rest, _HEAD.size + 1):
        start = file.seek(found.start() - _HEAD.size)
        with suppress(DamagedSpoolError):
            if read_frame(file, len(rest) - start):
                return start
    return None


def has_wrong_length(rest: bytes) -> bool:
    """Whether a segment's last frame, which seems cut short, is whole and has a damaged length in its head."""
    if len(rest) < _HEAD.size:
        return False
    _, fields_size, payload_size, checksum = _HEAD.unpack_from(rest)
    content = rest[_HEAD.size :]
    splits = (fields_size, len(content) - payload_size)
    return any(_checksum(content[:split], content[split:]) == checksum for split in splits)


def find_affected(damaged: bytes, in_flight: Iterable[str]) -> list[str]:
    """Return the exchanges in flight that may have had a frame in a damaged stretch."""
    ids = list(in_flight)
    if len(damaged) >= _HEAD.size:
        kind, fields_size, payload_size, _ = _HEAD.unpack_from(damaged)
        if _HEAD.size + fields_size + payload_size == len(damaged):  # it is one frame
            named = [each for each in ids if damaged.startswith(orjson.dumps({"id": each})[:-1], _HEAD.size)]
            if named or kind in (FrameKind.RUN, FrameKind.LOOKUP, FrameKind.REQUEST):
                return named
    return ids


def _checksum(encoded: bytes, payload: bytes) -> int:
    return xxh3_64_intdigest(payload, xxh3_64_intdigest(encoded))


def list_recorders(folder: Path) -> list[str]:
    return sorted(name.removesuffix(".lock") for name in _list_names(folder) if name.endswith(".lock"))


def list_segments(folder: Path, recorder: str) -> list[int]:
    parts = (name.rpartition(".") for name in _list_names(folder))
    return [int(suffix) for owner, _, suffix in parts if owner == recorder and suffix.isdecimal()]


def _list_names(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)  # noqa: PTH208  # an indexer lists it often, and a glob is far slower
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return []


def live_recorders(database: Path) -> tuple[str, ...]:
    """Return the names of the running recorders. An exchange's `connection` begins with its recorder's name."""
    folder = spool_folder(database)
    return tuple(name for name in list_recorders(folder) if is_alive(folder, name))


def is_alive(folder: Path, recorder: str) -> bool:
    try:
        with (folder / f"{recorder}.lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except (FileNotFoundError, NotADirectoryError):
        pass
    return False


def read_losses(folder: Path, recorder: str) -> RecorderLosses:
    try:
        return RecorderLosses(*orjson.loads((folder / f"{recorder}.lock").read_bytes()))
    except (FileNotFoundError, orjson.JSONDecodeError):  # gone, or being rewritten: the next read will tell
        return RecorderLosses({}, final=False)
