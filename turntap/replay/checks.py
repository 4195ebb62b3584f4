"""A probe's requests, and what their replies prove.

Most checks rest on token counts or grammars, so that a weak model cannot make a sound stack fail them.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import orjson

from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.text import one_line
from turntap.wire.types import Json

_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Get the current weather in a city.",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]},
    },
}
_QUESTION = {"role": "user", "content": "What is the weather in Paris right now?"}
_SMALL_TALK = {"role": "user", "content": "Say hello."}
_WORD = "tangerine"
_SCHEMA = {
    "type": "object",
    "properties": {"word": {"type": "string", "enum": [_WORD]}},
    "required": ["word"],
    "additionalProperties": False,
}
_PADDING_WORDS = 40
_LEAST_TOOL_TOKENS = 8  # its name and description alone take more


def _after_result(result: str) -> Json:
    call = {
        "id": "call00001",
        "type": "function",
        "function": {"name": "get_weather", "arguments": '{"city": "Paris"}'},
    }
    history = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call00001", "content": result},
    ]
    return {"messages": [_QUESTION, *history], "tools": [_TOOL], "max_tokens": 1}


REQUESTS: Mapping[str, Json] = {
    "plain": {"messages": [_QUESTION], "max_tokens": 1},
    "tools": {"messages": [_QUESTION], "tools": [_TOOL]},
    "streamed": {
        "messages": [_QUESTION],
        "tools": [_TOOL],
        "stream": True,
        "stream_options": {"include_usage": True},
    },
    "required": {"messages": [_SMALL_TALK], "tools": [_TOOL], "tool_choice": "required"},
    "none": {"messages": [_QUESTION], "tools": [_TOOL], "tool_choice": "none"},
    "schema": {
        "messages": [_SMALL_TALK],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "word", "strict": True, "schema": _SCHEMA},
        },
    },
    "short_result": _after_result("Rain."),
    "long_result": _after_result("Rain." + " More rain." * (_PADDING_WORDS // 2)),
}

Readings = Mapping[str, ClassifiedExchange]


class Answer(NamedTuple):
    holds: bool | None  # None: these replies cannot tell
    note: str = ""  # a word or two, for the table
    evidence: str = ""


def _failed(reading: ClassifiedExchange) -> Answer | None:
    """A refusal is an answer. Any other failure leaves the question open."""
    verdict = reading.verdict
    if verdict.outcome in ANSWERED or verdict.outcome is Outcome.EMPTY:
        return None
    refused = verdict.outcome is Outcome.REJECTION
    return Answer(False if refused else None, "refused" if refused else verdict.outcome, verdict.evidence)


def _accepted(readings: Readings) -> Answer:
    return _failed(readings["tools"]) or Answer(True, evidence="A request with tools was answered.")


def _prompt_grows(readings: Readings, smaller: str, larger: str, least: int, what: str) -> Answer:
    if failed := _failed(readings[larger]):
        return failed
    before, after = readings[smaller].reply.prompt_tokens, readings[larger].reply.prompt_tokens
    if not before or not after:
        return Answer(None, "no counts", "The server reports no token counts.")
    evidence = f"The prompt has {after} tokens with {what} and {before} without."
    if after - before >= least:
        return Answer(True, evidence=evidence)
    # A smaller count means that the server leaves cached tokens out of it.
    return Answer(False, "dropped", evidence) if after >= before else Answer(None, "odd counts", evidence)


def _reach_prompt(readings: Readings) -> Answer:
    counted = _prompt_grows(readings, "plain", "tools", _LEAST_TOOL_TOKENS, "a tool")
    if not counted.holds and any(call.name == "get_weather" for call in readings["tools"].verdict.calls):
        return Answer(True, evidence="The model called the tool by its name.")
    return counted


def _native(reading: ClassifiedExchange) -> Answer:
    verdict = reading.verdict
    answers = {
        Outcome.NATIVE_CALL: Answer(True),
        Outcome.TEXT_CALL: Answer(False, "left in text"),
        Outcome.MALFORMED_CALL: Answer(None, "bad call"),
        Outcome.NO_CALL: Answer(None, "no call made"),
        Outcome.EMPTY: Answer(False, "swallowed")
        if verdict.cause == "output_swallowed"
        else Answer(None, "empty"),
    }
    return _failed(reading) or answers[verdict.outcome]._replace(evidence=verdict.evidence)


def _required(readings: Readings) -> Answer:
    reading = readings["required"]
    answer = _native(reading)
    cut = reading.reply.finish == "length"
    if reading.verdict.outcome is Outcome.NO_CALL and not (
        cut and reading.reply.text.lstrip().startswith(("[", "{"))
    ):
        return Answer(False, "ignored", "A call was required, and the reply is prose.")
    return answer


def _none(readings: Readings) -> Answer:
    reading = readings["none"]
    if reading.verdict.outcome is Outcome.NATIVE_CALL:
        return Answer(False, "ignored", "Calls were forbidden, and one came back.")
    if reading.verdict.calls:
        return Answer(False, "left in text", "Calls were forbidden, and the model still wrote one as text.")
    if not readings["tools"].verdict.calls:
        return _failed(reading) or Answer(
            None, "no call made", "The model made no call even when it was free to."
        )
    return _failed(reading) or Answer(
        True, evidence="The model called when it was free to, and not when forbidden."
    )


def _schema(readings: Readings) -> Answer:
    reply = readings["schema"].reply
    try:
        obeyed = orjson.loads(reply.text) == {"word": _WORD}
    except orjson.JSONDecodeError:
        obeyed = False
    evidence = f"The schema allows one value, and the reply is: {one_line(reply.text, 80) or '(empty)'}"
    if not obeyed and reply.finish == "length" and reply.text.strip()[:1] in ("", "{"):
        return Answer(None, "cut short", evidence)
    return _failed(readings["schema"]) or Answer(obeyed, "" if obeyed else "ignored", evidence)


class Check(NamedTuple):
    title: str
    decide: Callable[[Readings], Answer]


CHECKS: Mapping[str, Check] = {
    "tools_accepted": Check("tools accepted", _accepted),
    "tools_reach_prompt": Check("tools reach the prompt", _reach_prompt),
    "native_calls": Check("calls come back native", lambda readings: _native(readings["tools"])),
    "native_calls_streamed": Check("also when streamed", lambda readings: _native(readings["streamed"])),
    "tool_choice_required": Check("tool_choice: required", _required),
    "tool_choice_none": Check("tool_choice: none", _none),
    "json_schema": Check("JSON Schema output", _schema),
    "tool_result_survives": Check(
        "tool results reach it",
        lambda readings: _prompt_grows(
            readings, "short_result", "long_result", _PADDING_WORDS // 2, "a longer result"
        ),
    ),
}
