"""Reads a recorder's spool back into exchanges."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from turntap.store import spool
from turntap.store.database import IN_JSON_ARRAY, Connection, get_state, set_state
from turntap.store.spool import FrameKind, SpoolFrame
from turntap.text import json_text
from turntap.wire.exchange import Ending, Exchange

_BATCH_SIZE = 4 << 20

_Position = tuple[int, int]  # a frame's segment, and its offset there


@dataclass
class Checkpoint:
    """How far a spool has been read. It is saved in the transaction that stores what was read."""

    segment: int = 0
    offset: int = 0
    in_flight: dict[str, list[_Position]] = field(default_factory=dict)  # where their frames are
    lost: dict[str, int] = field(default_factory=dict)  # the losses that are stored already
    finished: bool = False


@dataclass
class SpoolBatch:
    """What one read of a spool gave. Runs and look-ups are their frames' fields."""

    runs: list[dict[str, Any]] = field(default_factory=list)
    lookups: list[dict[str, Any]] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    lost: Counter[str] = field(default_factory=Counter)
    damaged: bool = False
    reached_end: bool = True
    interrupted: bool = False  # a segment was deleted while it was being read


class SpoolReader:
    """Reads one recorder's spool in batches, up to where it ended when this reader was made."""

    def __init__(self, folder: Path, recorder: str) -> None:
        self.recorder = recorder
        self._folder = folder
        # In this order: what a recorder wrote before we saw it dead is within the sizes.
        self._alive = spool.is_alive(folder, recorder)
        self._lost, self._losses_final = spool.read_losses(folder, recorder)
        numbers = spool.list_segments(folder, recorder) or [0]
        self._sizes: dict[int, int] = {}
        for number in range(min(numbers), max(numbers) + 1):  # a listing can skip a file that is new
            with suppress(FileNotFoundError):
                self._sizes[number] = self._path(number).stat().st_size
        self._checkpoint = Checkpoint()
        self._bytes_left = 0  # how many more bytes the present batch may hold
        self._db: Connection | None = None
        self._is_gone = False  # its files went after they were listed, and may be put back

    def resume(self, db: Connection) -> None:
        """Go on from the checkpoint that is saved in the database."""
        saved = get_state(db, f"spool {self.recorder}")
        self._checkpoint = Checkpoint(**orjson.loads(saved)) if saved else Checkpoint()
        self._db = db
        if self._checkpoint.finished and spool.is_alive(self._folder, self.recorder):
            self._checkpoint.finished = False  # what was read to its end was a copy of the spool

    def save_checkpoint(self, db: Connection) -> None:
        if not self._is_gone:
            set_state(db, f"spool {self.recorder}", orjson.dumps(self._checkpoint))

    def has_unread(self) -> bool:
        checkpoint, end = self._checkpoint, max(self._sizes.items(), default=(0, 0))
        return not self._alive or end > (checkpoint.segment, checkpoint.offset) or bool(self.new_losses())

    def read(self) -> SpoolBatch:
        """Read the next batch. It is empty if the files have gone: indexed by another process, or removed."""
        came_back = not self._alive and spool.is_alive(self._folder, self.recorder)
        self._is_gone |= came_back or not self._path("lock").exists()
        try:
            return SpoolBatch() if self._is_gone else self._drop_stored(self._read_batch())
        except FileNotFoundError:
            self._is_gone = True
            return SpoolBatch(interrupted=True)

    def _drop_stored(self, batch: SpoolBatch) -> SpoolBatch:
        """Leave out what is stored already, as it may be once a database or a spool has been replaced."""
        if self._db and batch.exchanges:
            ids = json_text([each.id for each in batch.exchanges])
            rows = self._db.execute(f"SELECT id FROM exchanges WHERE id {IN_JSON_ARRAY}", (ids,))
            stored = {exchange_id for (exchange_id,) in rows}
            batch.exchanges = [each for each in batch.exchanges if each.id not in stored]
        return batch

    def _read_batch(self) -> SpoolBatch:
        batch, checkpoint, self._bytes_left = SpoolBatch(), self._checkpoint, _BATCH_SIZE
        if checkpoint.finished:
            return batch
        fresh: dict[_Position, SpoolFrame] = {}
        for position, frame in self._read_frames(batch):
            if frame.kind == FrameKind.RUN:
                batch.runs.append(frame.fields)
            elif frame.kind == FrameKind.LOOKUP:
                batch.lookups.append(frame.fields)
            elif "abandoned" in frame.fields:
                checkpoint.in_flight.pop(frame.fields["id"], None)
            else:
                fresh[position] = frame
                checkpoint.in_flight.setdefault(frame.fields["id"], []).append(position)
                if "ending" in frame.fields:
                    batch.exchanges += self._assemble(
                        checkpoint.in_flight.pop(frame.fields["id"]), fresh, batch
                    )
        if batch.reached_end and not self._alive:
            self._close_in_flight(batch, fresh)
        unwritten = self.new_losses()
        batch.lost.update(unwritten)
        checkpoint.lost |= {run: self._lost[run] for run in unwritten}
        return batch

    def _close_in_flight(self, batch: SpoolBatch, fresh: dict[_Position, SpoolFrame]) -> None:
        """End the exchanges that a dead recorder left in flight, unless it counted them as lost."""
        checkpoint = self._checkpoint
        if self._losses_final:
            checkpoint.in_flight.clear()
        while checkpoint.in_flight and self._bytes_left > 0:
            positions = checkpoint.in_flight.pop(next(iter(checkpoint.in_flight)))
            # What we sent by plan is written in one piece, and is sent again if that piece was torn.
            batch.exchanges += [each for each in self._assemble(positions, fresh, batch) if each.arm is None]
        batch.reached_end = checkpoint.finished = not checkpoint.in_flight

    def delete_consumed(self) -> None:
        """Delete what has been read. Call only once the checkpoint is committed."""
        if self._is_gone:
            return
        checkpoint = self._checkpoint
        needed = {segment for positions in checkpoint.in_flight.values() for segment, _ in positions}
        for number in self._sizes:
            if checkpoint.finished or (number < checkpoint.segment and number not in needed):
                self._path(number).unlink(missing_ok=True)
        if checkpoint.finished:
            self._path("lock").unlink(missing_ok=True)
            with suppress(OSError):  # it is not empty
                self._folder.rmdir()

    def new_losses(self) -> dict[str, int]:
        return Counter(self._lost) - Counter(self._checkpoint.lost)

    def _path(self, suffix: int | str) -> Path:
        return self._folder / f"{self.recorder}.{suffix}"

    def _read_frames(self, batch: SpoolBatch) -> Iterator[tuple[_Position, SpoolFrame]]:
        checkpoint = self._checkpoint
        for number, size in self._sizes.items():
            if number < checkpoint.segment:
                continue
            if number > checkpoint.segment:
                checkpoint.segment, checkpoint.offset = number, 0
            with self._path(number).open("rb") as file:
                file.seek(checkpoint.offset)
                while self._bytes_left > 0:
                    try:
                        frame, is_damaged = spool.read_frame(file, size - checkpoint.offset), False
                    except spool.DamagedSpoolError:
                        frame, is_damaged = None, True
                    if frame is None:
                        if self._skip_damage(file, size, batch, is_certain=is_damaged):
                            continue
                        break
                    start, checkpoint.offset = checkpoint.offset, file.tell()
                    self._bytes_left -= checkpoint.offset - start
                    yield (number, start), frame
                else:
                    batch.reached_end = False
                    return

    def _skip_damage(self, file: BinaryIO, size: int, batch: SpoolBatch, *, is_certain: bool) -> bool:
        """Move past an unreadable frame to the next sound one. Return False if it is only cut short, or absent."""
        checkpoint = self._checkpoint
        is_growing = self._alive and checkpoint.segment == max(self._sizes)
        if checkpoint.offset >= size or (is_growing and not is_certain):
            return False
        file.seek(checkpoint.offset)
        rest = file.read(size - checkpoint.offset)
        following = spool.find_next_frame(rest)
        if not (is_certain or following or spool.has_wrong_length(rest)):
            return False
        batch.damaged = True
        # What is left of them would pass for a whole reply, or for a request that was never rewritten.
        for exchange_id in spool.find_affected(rest[:following], checkpoint.in_flight):
            _count_as_lost(self._reread(*checkpoint.in_flight.pop(exchange_id)[0]), batch)
        checkpoint.offset = file.seek(checkpoint.offset + following if following else size)
        return True

    def _assemble(
        self, positions: list[_Position], fresh: dict[_Position, SpoolFrame], batch: SpoolBatch
    ) -> list[Exchange]:
        """Join frames into an exchange, or into none. `fresh` holds those that this batch has read already."""
        found = [fresh.get((number, offset)) or self._reread(number, offset) for number, offset in positions]
        frames = [frame for frame in found if frame]
        if len(frames) < len(found):
            batch.damaged = True
            _count_as_lost(found[0], batch)
            return []
        if frames[0].kind != FrameKind.REQUEST:  # its start lay in a damaged stretch
            return []
        fields: dict[str, Any] = {}
        for frame in frames:
            fields |= frame.fields
        payloads = {frame.kind: frame.payload for frame in frames}
        for side in ("request_headers", "response_headers"):
            fields[side] = [(name, value) for name, value in fields.get(side, ())]
        if "ending" not in fields:
            fields["ended"] = fields.get("last_byte") or fields["started"]
            fields["fault"] = "The recorder was killed while the request was in flight."
        fields["ending"] = Ending(fields.get("ending", Ending.STOPPED))
        fields["request_body"] = payloads[FrameKind.REQUEST]
        fields.update(sent_body=payloads.get(FrameKind.SENT), declared_tools=payloads.get(FrameKind.TOOLS))
        pieces = [frame.payload for frame in frames if frame.kind == FrameKind.REPLY]
        reply = pieces[-1] if fields.pop("replaces_reply", False) else b"".join(pieces)
        return [Exchange(**fields, response_body=reply)]

    def _reread(self, number: int, offset: int) -> SpoolFrame | None:
        """Read a frame again. Return None if it has since been damaged, or its segment deleted."""
        if number not in self._sizes:
            return None
        with self._path(number).open("rb") as file, suppress(spool.DamagedSpoolError):
            file.seek(offset)
            frame = spool.read_frame(file, os.fstat(file.fileno()).st_size - offset)
            self._bytes_left -= len(frame.payload) if frame else 0
            return frame
        return None


def _count_as_lost(first: SpoolFrame | None, batch: SpoolBatch) -> None:
    """Count a damaged exchange in its run, which only its first frame names."""
    if first and first.kind == FrameKind.REQUEST:
        batch.lost[first.fields["run"]] += 1


def open_readers(folder: Path) -> list[SpoolReader]:
    return [SpoolReader(folder, recorder) for recorder in spool.list_recorders(folder)]
