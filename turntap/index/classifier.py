"""All that follows from one exchange and what is known of its stack, ready to be stored. It writes nothing."""

import traceback
from typing import Any, NamedTuple

import orjson

from turntap.classify import packed_metrics
from turntap.classify.linking.link_input import LinkInput, extract_link_input
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, judge
from turntap.store.database import Connection, SqliteError
from turntap.store.lookups import ProbeResults
from turntap.store.runs import arm_name
from turntap.wire.exchange import Exchange

VERDICT_COLUMNS = (
    *("outcome", "cause", "blame", "evidence", "guess", "calls", "valid", "dialect", "findings"),
    *("tools_sent", "offered", "faithful", "unrunnable", "streamed", "prompt_tokens", "output_tokens"),
    "figures",
)


class ClassifiedAttempt(NamedTuple):
    setting: tuple[str, ...]  # run, arm, upstream, model, channel, API and stack
    shape: int
    verdict: tuple[Any, ...]  # by VERDICT_COLUMNS
    sighting: LinkInput
    awaits: str | None  # a look-up whose answer has not come


class ClassifierError(NamedTuple):
    error: str


ClassifierResult = ClassifiedAttempt | ClassifierError | None
"""None where the exchange is not a turn."""


class Classifier:
    """Holds caches, so it lives for one transaction."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._probes = ProbeResults(db)
        self._stacks: dict[str | None, StackInfo | None] = {None: None}

    def assess(self, exchange: Exchange) -> ClassifierResult:
        try:
            reading = self._judge(exchange)
            return None if reading is None else self._judged(exchange, reading)
        except SqliteError:
            raise
        except Exception:  # a fault of ours must not hold up every exchange behind this one
            return ClassifierError(traceback.format_exc(limit=-1))

    def _judge(self, exchange: Exchange) -> ClassifiedExchange | None:
        reading = judge(exchange, self._stack(exchange.lookup))
        if reading and reading.verdict.tools_sent:
            stack, model = reading.verdict.stack, _model_of(exchange, reading)
            if probed := self._probes.complete(stack, exchange.upstream, model, exchange.started):
                return judge(exchange, probed)
        return reading

    def _stack(self, lookup: str | None) -> StackInfo | None:
        if lookup not in self._stacks:
            row = self._db.execute("SELECT stack FROM lookups WHERE id = ?", (lookup,)).fetchone()
            self._stacks[lookup] = StackInfo(**orjson.loads(row[0])) if row else None
        return self._stacks[lookup]

    def _judged(self, exchange: Exchange, reading: ClassifiedExchange) -> ClassifiedAttempt:
        model, channel = _model_of(exchange, reading), exchange.channel or "native"
        arm = exchange.arm or arm_name(exchange.upstream, model, channel)
        stack = orjson.dumps(reading.verdict.stack).decode()
        return ClassifiedAttempt(
            (exchange.run, arm, exchange.upstream, model, channel, str(reading.request.api), stack),
            packed_metrics.hash_kind(reading.verdict),
            _verdict_values(exchange, reading),
            extract_link_input(exchange, reading),
            None if self._stack(exchange.lookup) else exchange.lookup,
        )


def _model_of(exchange: Exchange, reading: ClassifiedExchange) -> str:
    """The name that the stack was asked for."""
    return str(exchange.notes.get("model") or reading.request.model)


def _verdict_values(exchange: Exchange, reading: ClassifiedExchange) -> tuple[Any, ...]:
    verdict, reply = reading.verdict, reading.reply
    calls = [
        {"name": call.name, "arguments": call.arguments}
        | ({"errors": call.errors} if call.errors else {})
        | ({"repairs": call.repairs} if call.repairs else {})
        for call in verdict.calls
    ]
    return (
        str(verdict.outcome),
        verdict.cause and str(verdict.cause),
        verdict.blame and str(verdict.blame),
        verdict.evidence,
        verdict.guess,
        orjson.dumps(calls).decode() if calls else None,
        verdict.valid,
        verdict.dialect,
        orjson.dumps(verdict.findings).decode() if verdict.findings else None,
        verdict.tools_sent,
        verdict.offered,
        verdict.faithful,
        verdict.unrunnable and exchange.arm is None,  # no harness was there to run a replay's call
        reply.streamed,
        reply.prompt_tokens,
        reply.output_tokens,
        _figures(exchange, reading),
    )


def _figures(exchange: Exchange, reading: ClassifiedExchange) -> bytes:
    reply, started, first_byte = reading.reply, exchange.started, exchange.first_byte
    return packed_metrics.pack_metrics(
        reading.verdict,
        id=exchange.id,
        source_turn=exchange.source_turn,
        repeat=exchange.repeat,
        started=started,
        latency=exchange.ended - started,
        first_token=first_byte - started if reply.streamed and first_byte is not None else None,
        prompt_tokens=reply.prompt_tokens,
        output_tokens=reply.output_tokens,
    )
