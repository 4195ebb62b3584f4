"""Reading a recorder's spool back into exchanges."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson

from turntap.store import spool
from turntap.store.spool import FrameKind, SpoolFrame
from turntap.wire.exchange import Ending, Exchange

_BATCH_SIZE = 4 << 20


@dataclass
class Checkpoint:
    """How far a spool has been read. It is saved in the transaction that stores what was read."""

    segment: int = 0
    offset: int = 0
    in_flight: dict[str, list[tuple[int, int]]] = field(default_factory=dict)  # where their frames are
    lost: dict[str, int] = field(default_factory=dict)  # the losses already booked
    finished: bool = False


@dataclass
class SpoolBatch:
    runs: list[dict[str, Any]] = field(default_factory=list)
    lookups: list[dict[str, Any]] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    lost: dict[str, int] = field(default_factory=dict)
    damaged: bool = False
    reached_end: bool = True


class SpoolReader:
    """Reads up to where the spool ended when this was made."""

    def __init__(self, folder: Path, recorder: str) -> None:
        self.recorder = recorder
        self._folder = folder
        # In this order: what a recorder wrote before we saw it dead is within the sizes.
        self._alive = spool.is_alive(folder, recorder)
        self._lost, self._all_counted = spool.read_losses(folder, recorder)
        numbers = [int(path.suffix[1:]) for path in folder.glob(f"{recorder}.[0-9]*")] or [0]
        self._sizes: dict[int, int] = {}
        for number in range(min(numbers), max(numbers) + 1):  # a listing can skip a file that is new
            with suppress(FileNotFoundError):
                self._sizes[number] = self._path(number).stat().st_size
        self._bookmark = Checkpoint()
        self._budget = 0  # how many more bytes the present batch may hold

    def resume(self, saved: bytes | None) -> None:
        self._bookmark = Checkpoint(**orjson.loads(saved)) if saved else Checkpoint()

    def bookmark(self) -> bytes:
        return orjson.dumps(self._bookmark)

    def has_news(self) -> bool:
        mark = self._bookmark
        end = max(self._sizes.items(), default=(0, 0))
        return not self._alive or end > (mark.segment, mark.offset) or self.new_losses() != {}

    def read(self) -> SpoolBatch:
        batch, mark, self._budget = SpoolBatch(), self._bookmark, _BATCH_SIZE
        if mark.finished or not self._path("lock").exists():
            mark.finished = True
            return batch
        fresh: dict[tuple[int, int], SpoolFrame] = {}
        for position, frame in self._frames(batch):
            if frame.kind == FrameKind.RUN:
                batch.runs.append(frame.fields)
            elif frame.kind == FrameKind.LOOKUP:
                batch.lookups.append(frame.fields)
            elif "abandoned" in frame.fields:
                mark.in_flight.pop(frame.fields["id"], None)
            else:
                fresh[position] = frame
                mark.in_flight.setdefault(frame.fields["id"], []).append(position)
                if "ending" in frame.fields:
                    batch.exchanges += self._assemble(mark.in_flight.pop(frame.fields["id"]), fresh)
        if batch.reached_end and not self._alive:
            self._close_in_flight(batch, fresh)
        batch.lost = self.new_losses()
        mark.lost |= {run: self._lost[run] for run in batch.lost}
        return batch

    def _close_in_flight(self, batch: SpoolBatch, fresh: dict[tuple[int, int], SpoolFrame]) -> None:
        mark = self._bookmark
        if self._all_counted:
            mark.in_flight.clear()
        while mark.in_flight and self._budget > 0:
            positions = mark.in_flight.pop(next(iter(mark.in_flight)))
            # What we sent by plan is written in one piece, and is sent again if that piece was torn.
            batch.exchanges += [cut for cut in self._assemble(positions, fresh) if cut.arm is None]
        batch.reached_end = mark.finished = not mark.in_flight

    def tidy(self) -> None:
        """Delete what has been read. Call only once the bookmark is committed."""
        mark = self._bookmark
        needed = {segment for positions in mark.in_flight.values() for segment, _ in positions}
        for number in self._sizes:
            if mark.finished or (number < mark.segment and number not in needed):
                self._path(number).unlink(missing_ok=True)
        if mark.finished:
            self._path("lock").unlink(missing_ok=True)
            with suppress(OSError):  # it is not empty
                self._folder.rmdir()

    def new_losses(self) -> dict[str, int]:
        booked = self._bookmark.lost
        return {
            run: lost - booked.get(run, 0) for run, lost in self._lost.items() if lost > booked.get(run, 0)
        }

    def _path(self, suffix: int | str) -> Path:
        return self._folder / f"{self.recorder}.{suffix}"

    def _frames(self, batch: SpoolBatch) -> Iterator[tuple[tuple[int, int], SpoolFrame]]:
        mark = self._bookmark
        for number, size in self._sizes.items():
            if number < mark.segment:
                continue
            if number > mark.segment:
                mark.segment, mark.offset = number, 0
            with self._path(number).open("rb") as file:
                file.seek(mark.offset)
                while self._budget > 0:
                    try:
                        frame = spool.read_frame(file, size - mark.offset)
                    except spool.DamagedSpoolError:
                        frame, mark.offset, batch.damaged = None, size, True
                    if frame is None:
                        break
                    start, mark.offset = mark.offset, file.tell()
                    self._budget -= mark.offset - start
                    yield (number, start), frame
                else:
                    batch.reached_end = False
                    return

    def _assemble(
        self, positions: list[tuple[int, int]], fresh: dict[tuple[int, int], SpoolFrame]
    ) -> list[Exchange]:
        frames = [fresh.get((number, offset)) or self._reread(number, offset) for number, offset in positions]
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
        return [
            Exchange(
                **fields,
                request_body=payloads[FrameKind.REQUEST],
                sent_body=payloads.get(FrameKind.SENT),
                declared_tools=payloads.get(FrameKind.TOOLS),
                response_body=b"".join([frame.payload for frame in frames if frame.kind == FrameKind.REPLY]),
            )
        ]

    def _reread(self, number: int, offset: int) -> SpoolFrame:
        with self._path(number).open("rb") as file:
            file.seek(offset)
            frame = spool.read_frame(file, available=1 << 62)
        assert frame is not None  # it was read whole once
        self._budget -= len(frame.payload)
        return frame
