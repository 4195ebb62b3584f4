"""Read the prefill and decode times that servers add to a reply. No API defines them, so each has its own fields."""

from typing import Any

from turntap.wire.apis.reply_builder import ReplyBuilder
from turntap.wire.json_values import as_object, as_objects
from turntap.wire.types import Json

_MAX_TIME = 2**63  # in any unit; it keeps infinity out


def read_timings(document: Json, builder: ReplyBuilder) -> None:
    """Read them from a whole reply or one event, with the count of cached tokens where it stands beside them."""
    if timings := as_object(document.get("timings")):  # llama.cpp
        builder.set_cached_tokens(timings.get("cache_n"))
        _set_times(builder, timings.get("prompt_ms"), timings.get("predicted_ms"), per_second=1e3)
    elif metrics := as_object(document.get("metrics")):  # vLLM, with --enable-per-request-metrics
        prefill, decode = metrics.get("time_to_first_token_ms"), metrics.get("generation_time_ms")
        _set_times(builder, prefill, decode, per_second=1e3)
    elif "prompt_eval_duration" in document or "eval_duration" in document:  # Ollama's own API
        prefill, decode = document.get("prompt_eval_duration"), document.get("eval_duration")
        _set_times(builder, prefill, decode, per_second=1e9)
    else:
        for choice in as_objects(document.get("choices"))[:1]:
            if meta := as_object(choice.get("meta_info")):  # SGLang, with return_meta_info
                _read_meta_info(meta, builder)


def _read_meta_info(meta: Json, builder: ReplyBuilder) -> None:
    builder.set_cached_tokens(meta.get("cached_tokens"))
    names = ("forward_entry_time", "prefill_finished_time", "request_finished_ts")
    began, prefilled, finished = (_as_time(meta.get(name)) for name in names)
    if prefilled:
        _set_times(builder, began and prefilled - began, finished and finished - prefilled, per_second=1)


def _set_times(builder: ReplyBuilder, prefill: Any, decode: Any, *, per_second: float) -> None:
    if _as_time(prefill):
        builder.reply.prefill_seconds = round(prefill / per_second, 6)
    if _as_time(decode):
        builder.reply.decode_seconds = round(decode / per_second, 6)


def _as_time(value: Any) -> float | None:
    """Return a time above zero. Servers that imitate another's fields fill them with 0."""
    return value if type(value) in (int, float) and 0 < value < _MAX_TIME else None
