"""Classifies exchanges with what the database knows of their stacks, into rows ready to store. It writes nothing."""

import copyreg
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import fields
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import orjson

from turntap.classify.episode.detectors import needs_deciding
from turntap.classify.episode.neighbours import summarise_attempt
from turntap.classify.episode.suite_case import CaseFacts, read_case_facts
from turntap.classify.linking.conversation import ReplyHashes
from turntap.classify.linking.linker import LinkFeatures, LinkInput, extract_link_input
from turntap.classify.linking.search import ClientHints
from turntap.classify.linking.side_call_hints import SideCallHints
from turntap.classify.packed_metrics import hash_kind, pack_metrics
from turntap.classify.plays import read_play_note
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, classify_exchange
from turntap.classify.turn.context_cut import context_needed
from turntap.classify.verdict import NATIVE_CHANNEL
from turntap.stacks.registry import STACK_RULES
from turntap.store.database import Connection
from turntap.store.lookups import ProbeResults, find_lookup
from turntap.store.prompt_answers import read_answers
from turntap.store.runs import arm_name
from turntap.wire.exchange import Exchange
from turntap.wire.known_histories import KnownHistories
from turntap.wire.types import Message, ToolCall

VERDICT_COLUMNS = (  # those of `verdicts` that follow from one attempt alone
    *("outcome", "cause", "blame", "evidence", "guess", "calls", "valid", "dialect", "findings", "figures"),
    *("tools_sent", "offered", "faithful", "unrunnable", "streamed", "prompt_tokens", "output_tokens"),
    *("reason", "place", "by_prompt", "cached_tokens", "prefill_seconds", "decode_seconds"),
    *("live_repairs", "corrected_calls", "delivered_valid", "repairable"),
)
_in_column_order = itemgetter(*VERDICT_COLUMNS)  # a plain tuple is the quickest to pickle and to bind
_histories = KnownHistories()  # one for the process, as a `Classifier` lasts only for a batch


class SettingRow(NamedTuple):
    """A row of `settings`: where an attempt was sent, and how."""

    run: str
    arm: str
    upstream: str
    model: str
    channel: str
    api: str
    stack: str  # JSON


class ClassifiedAttempt(NamedTuple):
    """All that is stored about an attempt, and all that is needed to link it."""

    setting: SettingRow
    kind: int
    verdict: tuple[Any, ...]  # the values of VERDICT_COLUMNS
    link_input: LinkInput
    summaries: bytes | None  # None where we sent it ourselves, so that it follows from no turn
    case: CaseFacts | None
    needs_deciding: bool
    awaited_lookup: str | None  # one whose answer has not come, or may yet gain the context size


def _pickle_by_fields(*classes: type[Any]) -> None:
    """Have these dataclasses pickled as their constructor's arguments, which is twice as quick as by slots."""
    for cls in classes:
        values = attrgetter(*(field.name for field in fields(cls)))
        copyreg.pickle(cls, partial(_reduce, values))


def _reduce(values: Callable[[Any], tuple[Any, ...]], instance: Any) -> tuple[Any, tuple[Any, ...]]:
    return type(instance), values(instance)


# Each `ClassifiedAttempt` goes to another process with these in it.
_pickle_by_fields(LinkInput, LinkFeatures, ClientHints, ReplyHashes, SideCallHints, Message, ToolCall)


class ClassifierError(NamedTuple):
    message: str


ClassifierResult = ClassifiedAttempt | ClassifierError | None  # None where the exchange is not a turn


class Classifier:
    """Classifies the exchanges that it was made for. It keeps no connection, so another process can be sent it."""

    def __init__(self, db: Connection, exchanges: Collection[Exchange]) -> None:
        self._prompts = read_answers(db, (each.id for each in exchanges))
        self._probes = ProbeResults(db)
        lookups = (
            find_lookup(db, lookup_id) for lookup_id in {each.lookup for each in exchanges} if lookup_id
        )
        self._stacks: dict[str | None, StackInfo] = {each.id: each.stack for each in lookups if each}

    def classify(self, exchange: Exchange) -> ClassifierResult:
        try:
            return self._classify(exchange)
        except Exception as error:  # a bug of ours must not hold up every exchange behind this one
            # orjson wraps a MemoryError in another. It may be no fault of this exchange, so a new process tries again.
            if isinstance(error, MemoryError) or isinstance(error.__context__, MemoryError):
                raise MemoryError from None
            return ClassifierError(traceback.format_exc(limit=-1))

    def _classify(self, exchange: Exchange) -> ClassifiedAttempt | None:
        looked_up, prompt = self._stacks.get(exchange.lookup), self._prompts.get(exchange.id)
        read = _histories.read_request
        classified = classify_exchange(exchange, STACK_RULES, looked_up, prompt, read)
        if classified is None:
            return None
        model = str(exchange.notes.get("model") or classified.request.model)  # as the stack was asked for it
        probed = self._probes.complete(classified.verdict.stack, exchange.upstream, model, exchange.started)
        if probed and classified.verdict.tools_sent:
            classified = classify_exchange(exchange, STACK_RULES, probed, prompt, read) or classified
        if exchange.arm is not None:  # no harness was there to run a replay's call
            classified.verdict.unrunnable = False
        channel = exchange.channel or NATIVE_CHANNEL
        play = read_play_note(exchange)
        arm = exchange.arm or (play["arm"] if play else arm_name(exchange.upstream, model, channel))
        api, stack = str(classified.request.api), orjson.dumps(classified.verdict.stack).decode()
        case = read_case_facts(exchange, classified, STACK_RULES)
        return ClassifiedAttempt(
            SettingRow(exchange.run, arm, exchange.upstream, model, channel, api, stack),
            hash_kind(classified.verdict),
            _in_column_order(_make_verdict_row(exchange, classified)),
            extract_link_input(exchange, classified),
            summarise_attempt(classified) if exchange.arm is None else None,
            case,
            needs_deciding(classified.verdict, in_suite=case is not None),
            None if looked_up and not looked_up.lacks_context else exchange.lookup,
        )


def _make_verdict_row(exchange: Exchange, classified: ClassifiedExchange) -> dict[str, object]:
    verdict, reply = classified.verdict, classified.reply
    started, first_byte = exchange.started, exchange.first_byte
    metrics = pack_metrics(
        verdict,
        id=exchange.id,
        source_turn=exchange.source_turn,
        repeat=exchange.repeat,
        started=started,
        latency=exchange.ended - started,
        first_token=first_byte - started if reply.streamed and first_byte is not None else None,
        prompt_tokens=reply.prompt_tokens,
        output_tokens=reply.output_tokens,
        context_needed=context_needed(reply, classified.size, verdict.cause),
    )
    return {
        "outcome": str(verdict.outcome),  # plain strings are quicker than enums to pickle and to bind
        "cause": verdict.cause and str(verdict.cause),
        "blame": verdict.blame and str(verdict.blame),
        "evidence": verdict.evidence,
        "guess": verdict.guess,
        "calls": _encode_calls(verdict.calls),
        "valid": verdict.valid,
        "dialect": verdict.dialect,
        "findings": orjson.dumps(verdict.findings).decode() if verdict.findings else None,
        "tools_sent": verdict.tools_sent,
        "offered": verdict.offered,
        "faithful": verdict.faithful,
        "unrunnable": verdict.unrunnable,
        "streamed": reply.streamed,
        "prompt_tokens": reply.prompt_tokens,
        "output_tokens": reply.output_tokens,
        "figures": metrics,
        "reason": verdict.reason,
        "place": verdict.where,
        "by_prompt": verdict.by_prompt and orjson.dumps(verdict.by_prompt),
        "cached_tokens": reply.cached_tokens,
        "prefill_seconds": reply.prefill_seconds,
        "decode_seconds": reply.decode_seconds,
        "live_repairs": orjson.dumps(verdict.live_repairs).decode() if verdict.live_repairs else None,
        "corrected_calls": _encode_calls(verdict.corrected_calls),
        "delivered_valid": verdict.delivered_valid,
        "repairable": verdict.repairable and str(verdict.repairable),
    }


def _encode_calls(calls: Sequence[ToolCall]) -> str | None:
    if not calls:
        return None
    records = [
        {"name": call.name, "arguments": call.arguments}
        | ({"errors": call.errors} if call.errors else {})
        | ({"repairs": call.repairs} if call.repairs else {})
        | ({"problems": [problem.record() for problem in call.problems]} if call.problems else {})
        for call in calls
    ]
    return orjson.dumps(records).decode()
