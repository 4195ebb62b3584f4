"""Computing and storing what follows from an exchange: its verdict and its place."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import orjson

from turntap.classify.causes import Cause
from turntap.classify.judge import Reading, judge
from turntap.classify.linking import link, sighting_of
from turntap.classify.stack import Stack
from turntap.classify.verdict import Blame, Outcome
from turntap.store.database import Connection, SqliteError
from turntap.store.links import StoredIndex
from turntap.store.probes import Probes
from turntap.store.runs import arm_name
from turntap.wire.exchange import Exchange

_VERDICT_COLUMNS = (
    *("setting", "outcome", "cause", "blame", "evidence", "guess", "calls", "valid", "dialect", "findings"),
    *("tools_sent", "offered", "faithful", "unrunnable", "streamed", "prompt_tokens", "output_tokens"),
)
_INSERT = (
    f"INSERT INTO verdicts (seq, turn, retry, retry_certain, {', '.join(_VERDICT_COLUMNS)}) "
    f"VALUES (?, ?, ?, ?{', ?' * len(_VERDICT_COLUMNS)})"
)
_UPDATE = f"UPDATE verdicts SET {', '.join(f'{column} = ?' for column in _VERDICT_COLUMNS)} WHERE seq = ?"
_GAVE_UP = (Outcome.TIMEOUT, Cause.CLIENT_TIMEOUT, Blame.UNKNOWN, "The client hung up and then retried.")


def _model_of(exchange: Exchange, reading: Reading) -> str:
    """The name that the stack was asked for."""
    return str(exchange.notes.get("model") or reading.request.model)


class Deriver:
    """Holds caches, so it lives for one transaction."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._index = StoredIndex(db)
        self._probes = Probes(db)
        self._stacks: dict[str, Stack | None] = {}
        self._settings: dict[tuple[Any, ...], int] = {}

    def add(self, seq: int, exchange: Exchange) -> None:
        with self._noting_faults(seq):
            reading = self._judge(exchange)
            if reading is None:
                return
            verdict = self._verdict_values(exchange, reading)
            placed = link(self._index, seq, sighting_of(exchange, reading))
            self._db.execute(_INSERT, (seq, placed.turn.seq, placed.retry, placed.certain, *verdict))
            if placed.gave_up is not None:
                self._mark_given_up(placed.gave_up)
            if exchange.lookup and self._stack(exchange.lookup) is None:
                self._db.execute("INSERT INTO awaiting VALUES (?, ?)", (exchange.lookup, seq))

    def revise(self, seq: int, exchange: Exchange) -> None:
        """Judge again, now that more is known about the stack. That never moves a link."""
        row = self._db.execute("SELECT outcome FROM verdicts WHERE seq = ?", (seq,)).fetchone()
        with self._noting_faults(seq):
            if reading := row and self._judge(exchange):
                self._db.execute(_UPDATE, (*self._verdict_values(exchange, reading), seq))
                if (reading.verdict.outcome, row[0]) == (Outcome.CANCELLED, Outcome.TIMEOUT):
                    self._mark_given_up(seq)

    def _judge(self, exchange: Exchange) -> Reading | None:
        reading = judge(exchange, self._stack(exchange.lookup))
        if reading and reading.verdict.tools_sent:
            model = _model_of(exchange, reading)
            if probed := self._probes.complete(
                reading.verdict.stack, exchange.upstream, model, exchange.started
            ):
                return judge(exchange, probed)
        return reading

    @contextmanager
    def _noting_faults(self, seq: int) -> Iterator[None]:
        """A fault of ours must not hold up every exchange behind this one."""
        try:
            yield
        except SqliteError:
            raise
        except Exception:
            self._db.execute("INSERT INTO unclassified VALUES (?, ?)", (seq, traceback.format_exc(limit=-1)))

    def _mark_given_up(self, seq: int) -> None:
        self._db.execute(
            "UPDATE verdicts SET (outcome, cause, blame, evidence) = (?, ?, ?, ?) WHERE seq = ?",
            (*_GAVE_UP, seq),
        )

    def _stack(self, lookup: str | None) -> Stack | None:
        if lookup is None:
            return None
        if lookup not in self._stacks:
            row = self._db.execute("SELECT stack FROM lookups WHERE id = ?", (lookup,)).fetchone()
            self._stacks[lookup] = Stack(**orjson.loads(row[0])) if row else None
        return self._stacks[lookup]

    def _verdict_values(self, exchange: Exchange, reading: Reading) -> tuple[Any, ...]:
        verdict, reply = reading.verdict, reading.reply
        calls = [
            {"name": call.name, "arguments": call.arguments}
            | ({"errors": call.errors} if call.errors else {})
            | ({"repairs": call.repairs} if call.repairs else {})
            for call in verdict.calls
        ]
        return (
            self._setting(exchange, reading),
            verdict.outcome,
            verdict.cause,
            verdict.blame,
            verdict.evidence,
            verdict.guess,
            orjson.dumps(calls).decode() if calls else None,
            verdict.valid,
            verdict.dialect,
            orjson.dumps(verdict.findings).decode() if verdict.findings else None,
            verdict.tools_sent,
            verdict.offered,
            verdict.faithful,
            verdict.unrunnable,
            reply.streamed,
            reply.prompt_tokens,
            reply.output_tokens,
        )

    def _setting(self, exchange: Exchange, reading: Reading) -> int:
        model = _model_of(exchange, reading)
        channel, stack = exchange.channel or "native", reading.verdict.stack
        key = (exchange.arm, exchange.upstream, model, channel, reading.request.api, stack)
        if key not in self._settings:
            arm = exchange.arm or arm_name(exchange.upstream, model, channel)
            self._settings[key] = self._db.execute(
                "INSERT INTO settings VALUES (NULL, ?, ?, ?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET arm = arm RETURNING id",
                (arm, *key[1:5], orjson.dumps(asdict(stack)).decode()),
            ).fetchall()[0][0]
        return self._settings[key]
