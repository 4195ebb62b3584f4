"""Maps a turn to a span in the GenAI semantic conventions, with its verdict in the attributes `turntap.*`.

Without `content`, a span holds only codes, numbers, ids and names. Evidence and a server's error quote the traffic,
and so may the name of a tool that was not offered, or the words in a play's label, so they count as content.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from turntap.analysis.health import is_healthy
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import TurnFault, first_cause
from turntap.classify.plays import drop_task_words
from turntap.classify.reasons import find_entry
from turntap.otlp.content import content_attributes, finish_reason
from turntap.otlp.span import SpanAddress, SpanEvent, TurnSpan, Value
from turntap.store.attempt_outlines import AttemptOutline
from turntap.text import one_line
from turntap.wire.json_values import parse_json
from turntap.wire.parsed_exchange import ParsedExchange
from turntap.wire.sampling import read_sampling
from turntap.wire.tools import find_tool, read_tools
from turntap.wire.types import Api

_COMPLETION_APIS = (Api.COMPLETIONS, Api.OLLAMA_GENERATE)
_SAMPLING_TYPES: Mapping[str, type[int | float]] = {
    **dict.fromkeys(("temperature", "top_p", "top_k", "presence_penalty", "frequency_penalty"), float),
    **dict.fromkeys(("max_tokens", "seed"), int),
}
_MAX_ITEMS = 128  # of a list, and of a span's events
_MAX_EVIDENCE = 2000
_INT64_LIMIT = 2**63
_UNKNOWN_TOOL = "(unknown)"

_Candidates = dict[str, Value | None]  # None and empty values are left out


class SpanSource(NamedTuple):
    """What a span is made from."""

    turn: ClassifiedTurn
    attempts: Sequence[AttemptOutline]
    deciding: ParsedExchange | None  # None: it is damaged


@dataclass(frozen=True)
class Disclosure:
    """What a span may tell."""

    content: bool = False  # prompts and replies
    evidence: bool = False
    hide: Callable[[str], str] = str  # redacts a name that a user, a harness or a server chose

    def name(self, text: str | None) -> str | None:
        return text and one_line(self.hide(text))


def make_span(source: SpanSource, disclosure: Disclosure) -> TurnSpan:
    """Return the turn's span. It lasts from the first attempt's start to the last one's end."""
    turn, attempts, deciding = source
    fault = first_cause(turn) if is_healthy(turn) is False else None
    operation = "text_completion" if turn.api in _COMPLETION_APIS else "chat"
    model = disclosure.name(turn.model)
    candidates: _Candidates = {"gen_ai.operation.name": operation, "gen_ai.request.model": model}
    candidates |= _describe_origin(turn, disclosure) | _describe_usage(turn) | _describe_verdict(turn, fault)
    if deciding:
        candidates |= _describe_exchange(turn, deciding, disclosure)
    if deciding and disclosure.content:
        candidates |= content_attributes(deciding.request, deciding.reply)
    if disclosure.evidence:
        candidates |= _describe_evidence(turn, fault)
    served = turn.parent_episode if turn.parent_episode != turn.episode else None
    return TurnSpan(
        address=SpanAddress.from_ids(turn.episode, turn.id),
        parent=None if turn.id == turn.episode else SpanAddress.from_ids(turn.episode, turn.episode),
        name=f"{operation} {model}" if model else operation,
        start=_nanoseconds(turn.started),
        end=_nanoseconds(max(turn.started, *(attempt.ended for attempt in attempts))),
        attributes=_keep_known(candidates),
        error=fault and _format_headline(fault),
        events=[_attempt_event(each) for each in attempts[-_MAX_ITEMS:]] if len(attempts) > 1 else (),
        links=[SpanAddress.from_ids(served, served)] if served else (),
    )


def _describe_origin(turn: ClassifiedTurn, disclosure: Disclosure) -> _Candidates:
    host, port = _split_server(turn.upstream)
    # A gateway's URL may hold a key in its path. An arm is named after that URL.
    address = turn.upstream.partition("://")[2]
    is_plain = not any(mark in address for mark in "/?@")
    label = turn.episode_label or ""
    names = {
        "server.address": host,
        "turntap.run": turn.run,
        "turntap.arm": turn.arm if is_plain else None,
        "turntap.upstream": turn.upstream if is_plain else None,
        "turntap.episode_label": label if disclosure.evidence else drop_task_words(label),
        "turntap.stack_version": turn.stack.version,
    }
    return {
        **{key: disclosure.name(text) for key, text in names.items()},
        "server.port": port,
        "gen_ai.provider.name": turn.stack.name,
        "gen_ai.conversation.id": turn.episode,
        "session.id": turn.parent_episode or turn.episode,
        "turntap.turn": turn.id,
        "turntap.purpose": str(turn.purpose),
        "turntap.parent_episode": turn.parent_episode,
        "turntap.source_turn": turn.source_turn,
        "turntap.channel": turn.channel,
        "turntap.api": str(turn.api),
    }


def _split_server(upstream: str) -> tuple[str | None, int | None]:
    """Return the host and port of an upstream that is stored as a URL, and not under a name."""
    try:
        parts = urlsplit(upstream if "://" in upstream else "")
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return None, None
    return (parts.hostname, port) if parts.hostname else (None, None)


def _describe_usage(turn: ClassifiedTurn) -> _Candidates:
    return {
        "gen_ai.usage.input_tokens": turn.prompt_tokens,
        "gen_ai.usage.output_tokens": turn.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": turn.cached_tokens,
        "gen_ai.response.time_to_first_chunk": turn.first_token,
    }


def _describe_verdict(turn: ClassifiedTurn, fault: TurnFault | None) -> _Candidates:
    verdict: _Candidates = {
        "turntap.outcome": turn.outcome.value,
        "turntap.healthy": is_healthy(turn),
        "turntap.cause": turn.cause,
        "turntap.reason": turn.reason or turn.cause,
        "turntap.blame": turn.blame and turn.blame.value,
        "turntap.valid": turn.valid,
        "turntap.dialect": turn.dialect,
        "turntap.findings": [finding.code.value for finding in turn.findings],
        "turntap.call_errors": sorted({str(error) for call in turn.calls for error in call.errors}),
        "turntap.live_repairs": list(map(str, turn.live_repairs)),
        "turntap.attempts": len(turn.attempt_outcomes),
        "turntap.provisional": turn.provisional or None,
    }
    if fault is None:
        return verdict
    return verdict | {
        "error.type": str(fault.cause),
        "turntap.first_cause.reason": str(fault.code),
        "turntap.first_cause.blame": fault.blame.value,
        "turntap.first_cause.guess": fault.guess,
    }


def _describe_exchange(turn: ClassifiedTurn, parsed: ParsedExchange, disclosure: Disclosure) -> _Candidates:
    request, reply = parsed.request, parsed.reply
    sampling = read_sampling(request)
    offered = [*request.tools, *read_tools(parse_json(parsed.exchange.declared_tools or b"null"))]
    called = [
        call.name if disclosure.evidence or find_tool(offered, call.name) else _UNKNOWN_TOOL
        for call in turn.delivered_calls()[:_MAX_ITEMS]
    ]
    choices = (reply, *reply.other_choices)[:_MAX_ITEMS]
    return {
        **{
            f"gen_ai.request.{name}": kind(sampling[name])
            for name, kind in _SAMPLING_TYPES.items()
            if type(sampling.get(name)) in (int, kind) and abs(sampling[name]) < _INT64_LIMIT
        },
        "gen_ai.request.stream": request.stream or None,
        "gen_ai.response.id": disclosure.name(reply.id),
        "gen_ai.response.model": disclosure.name(reply.model),
        "gen_ai.response.finish_reasons": [finish_reason(each) for each in choices if each.finish],
        "gen_ai.usage.reasoning.output_tokens": reply.reasoning_tokens,
        "http.response.status_code": parsed.exchange.status,
        "turntap.calls": [disclosure.name(name) or _UNKNOWN_TOOL for name in called],
    }


def _describe_evidence(turn: ClassifiedTurn, fault: TurnFault | None) -> _Candidates:
    return {
        "turntap.evidence": one_line((fault or turn).evidence, _MAX_EVIDENCE),
        "turntap.finding_evidence": [one_line(each.evidence, _MAX_EVIDENCE) for each in turn.findings],
        "turntap.where": one_line((fault or turn).where or ""),
    }


def _format_headline(fault: TurnFault) -> str:
    headline = find_entry(fault.cause, fault.reason).headline
    return f"{headline} (a guess)" if fault.guess else headline


def _attempt_event(attempt: AttemptOutline) -> SpanEvent:
    candidates: _Candidates = {
        "turntap.outcome": attempt.outcome,
        "turntap.cause": attempt.cause,
        "turntap.latency": float(attempt.ended - attempt.started),
        "http.response.status_code": attempt.status,
    }
    return SpanEvent("turntap.attempt", _nanoseconds(attempt.ended), _keep_known(candidates))


def _keep_known(candidates: _Candidates) -> dict[str, Value]:
    """Leave out what is unknown, and any number that OTLP cannot carry, which would fail a whole batch."""
    return {
        key: value
        for key, value in candidates.items()
        if value is not None
        and value not in ("", [])
        and (not isinstance(value, int | float) or (math.isfinite(value) and abs(value) < _INT64_LIMIT))
    }


def _nanoseconds(seconds: float) -> int:
    return min(max(round(seconds * 1e6) * 1000, 0), _INT64_LIMIT - 1)
