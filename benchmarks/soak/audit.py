"""Accounts for every request of the soak. It reads each exchange soon after it is stored, before --keep deletes it."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from benchmarks.soak.load import NUMBER_HEADER, SentRequest
from tests.support.scraping import Scraped
from turntap.errors import TurntapError
from turntap.http.headers import header
from turntap.index.keeper import QUIET
from turntap.store import database
from turntap.store.exchanges import ExchangeReader
from turntap.wire.exchange import Ending

_SELECT = """SELECT e.seq, opening.id, l.episode FROM exchanges e JOIN verdicts v USING (seq)
             JOIN links l ON l.seq = v.turn JOIN exchanges opening ON opening.seq = v.turn"""


class Check(NamedTuple):
    claim: str
    holds: bool


class SeenExchange(NamedTuple):
    request: int  # its number in the ledger
    turn: str
    episode: int
    ended: float


class Audit:
    """Compares the database with the ledger, by `seq`."""

    def __init__(self, path: Path, ledger: Mapping[int, SentRequest]) -> None:
        self.seen: dict[int, SeenExchange] = {}
        self._path, self._ledger = path, ledger
        self._wrong: set[int] = set()

    def read_new(self) -> None:
        with self._snapshot() as db:
            reader = ExchangeReader(db)
            for row in db.execute(_SELECT).fetchall():
                if row[0] not in self.seen:
                    self._compare(reader, *row)

    def check(self, counters: Scraped, spans: Counter[str]) -> Iterator[Check]:
        """Give the last scrape, and all spans, once the proxy has stopped."""
        with self._snapshot() as db:
            reader, rows = ExchangeReader(db), db.execute(_SELECT).fetchall()
            for row in rows:
                self._compare(reader, *row)
            stored = database.read_value(db, "SELECT count(*) FROM exchanges")
            integrity = database.read_value(db, "PRAGMA integrity_check")
        seen, kept = self.seen.values(), {seq for seq, *_ in rows}
        requests, turns = {each.request for each in seen}, {each.turn for each in seen}
        sent = self._ledger.keys()
        yield Check(f"{len(sent & requests):,} of {len(sent):,} requests were stored", sent == requests)
        claim = f"{len(seen) - len(self._wrong):,} of {len(seen):,} exchanges read back byte for byte"
        yield Check(f"{claim}, when new and, if kept, at the end", not self._wrong)

        attempts = counters.total("attempts_total")
        yield Check(f"the counters have {attempts:,.0f} of {len(seen):,} attempts", attempts == len(seen))
        counted = counters.total("turns_total") + counters.total("unsettled_turns")
        yield Check(f"the counters have {counted:,.0f} of {len(turns):,} turns", counted == len(turns))
        lost = counters.total("lost_exchanges_total") + counters.total("unclassified_exchanges_total")
        yield Check(f"{lost:,.0f} exchanges were counted as lost or unclassified", not lost)
        repairs = counters.by("repairs_total", "repair")
        listed = ", ".join(f"{number:,.0f} {name}" for name, number in repairs.items())
        yield Check(f"turns were repaired: {listed}", repairs.keys() >= {"call_from_text", "tools_in_prompt"})
        claim = f"the collector has spans of {len(turns & spans.keys()):,} of {len(turns):,} turns"
        yield Check(f"{claim}, and got {spans.total() - len(spans):,} again", turns == spans.keys())

        yield from self._check_deleting(kept)
        yield Check(f"{len(kept):,} of the {stored:,} kept exchanges have their turn", len(kept) == stored)
        yield Check(f"SQLite's integrity check says: {integrity}", integrity == "ok")

    def _check_deleting(self, kept: set[int]) -> Iterator[Check]:
        fates = defaultdict(set)
        for seq, each in self.seen.items():
            fates[each.episode].add(seq in kept)
        whole, partial = (sum(each == fate for each in fates.values()) for fate in ({False}, {False, True}))
        yield Check(
            f"--keep deleted {whole:,} episodes whole, and {partial} in part", whole > 0 and not partial
        )
        gone = [each for seq, each in self.seen.items() if seq not in kept]
        early = sum(
            self._ledger[each.request].is_marathon or each.ended > time.time() - QUIET for each in gone
        )
        yield Check(f"it deleted {early} exchanges of episodes that were going on", not early)

    def _compare(self, reader: ExchangeReader, seq: int, turn: str, episode: int) -> None:
        try:
            exchange = reader.get(seq)
            assert exchange
            sent = self._ledger[int(header(exchange.request_headers, NUMBER_HEADER) or "")]
        except (TurntapError, TypeError, ValueError):  # a chunk or a header is gone
            self._wrong.add(seq)
            return
        self.seen[seq] = SeenExchange(sent.number, turn, episode, exchange.ended)
        if exchange.ending is Ending.COMPLETE:
            is_same = exchange.response_body in sent.replies
        else:
            is_same = any(each.startswith(exchange.response_body) for each in (b"", *sent.replies))
        if not is_same or sha256(exchange.request_body).digest() != sent.digest:
            self._wrong.add(seq)

    @contextmanager
    def _snapshot(self) -> Iterator[database.Connection]:
        with closing(database.connect(self._path, create=False)) as db, database.snapshot(db):
            yield db
