"""Finding out in a few requests what a server does with tools."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, judge
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.errors import InputError, UnfinishedError
from turntap.replay.plan import Arm
from turntap.replay.sender import RecordingSender, Sender
from turntap.text import one_line
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_objects, as_text
from turntap.wire.types import Api, Json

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


PROBE_REQUESTS: Mapping[str, Json] = {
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


class CheckResult(NamedTuple):
    holds: bool | None  # None: these replies cannot tell
    note: str = ""  # a word or two, for the table
    evidence: str = ""


def _failed(reading: ClassifiedExchange) -> CheckResult | None:
    """A refusal is an answer. Any other failure leaves the question open."""
    verdict = reading.verdict
    if verdict.outcome in ANSWERED or verdict.outcome is Outcome.EMPTY:
        return None
    refused = verdict.outcome is Outcome.REJECTION
    return CheckResult(
        False if refused else None, "refused" if refused else verdict.outcome, verdict.evidence
    )


def _accepted(readings: Readings) -> CheckResult:
    return _failed(readings["tools"]) or CheckResult(True, evidence="A request with tools was answered.")


def _prompt_grows(readings: Readings, smaller: str, larger: str, least: int, what: str) -> CheckResult:
    if failed := _failed(readings[larger]):
        return failed
    before, after = readings[smaller].reply.prompt_tokens, readings[larger].reply.prompt_tokens
    if not before or not after:
        return CheckResult(None, "no counts", "The server reports no token counts.")
    evidence = f"The prompt has {after} tokens with {what} and {before} without."
    if after - before >= least:
        return CheckResult(True, evidence=evidence)
    # A smaller count means that the server leaves cached tokens out of it.
    return (
        CheckResult(False, "dropped", evidence)
        if after >= before
        else CheckResult(None, "odd counts", evidence)
    )


def _reach_prompt(readings: Readings) -> CheckResult:
    counted = _prompt_grows(readings, "plain", "tools", _LEAST_TOOL_TOKENS, "a tool")
    if not counted.holds and any(call.name == "get_weather" for call in readings["tools"].verdict.calls):
        return CheckResult(True, evidence="The model called the tool by its name.")
    return counted


def _native(reading: ClassifiedExchange) -> CheckResult:
    verdict = reading.verdict
    answers = {
        Outcome.NATIVE_CALL: CheckResult(True),
        Outcome.TEXT_CALL: CheckResult(False, "left in text"),
        Outcome.MALFORMED_CALL: CheckResult(None, "bad call"),
        Outcome.NO_CALL: CheckResult(None, "no call made"),
        Outcome.EMPTY: CheckResult(False, "swallowed")
        if verdict.cause == "output_swallowed"
        else CheckResult(None, "empty"),
    }
    return _failed(reading) or answers[verdict.outcome]._replace(evidence=verdict.evidence)


def _required(readings: Readings) -> CheckResult:
    reading = readings["required"]
    answer = _native(reading)
    cut = reading.reply.finish == "length"
    if reading.verdict.outcome is Outcome.NO_CALL and not (
        cut and reading.reply.text.lstrip().startswith(("[", "{"))
    ):
        return CheckResult(False, "ignored", "A call was required, and the reply is prose.")
    return answer


def _none(readings: Readings) -> CheckResult:
    reading = readings["none"]
    if reading.verdict.outcome is Outcome.NATIVE_CALL:
        return CheckResult(False, "ignored", "Calls were forbidden, and one came back.")
    if reading.verdict.calls:
        return CheckResult(
            False, "left in text", "Calls were forbidden, and the model still wrote one as text."
        )
    if not readings["tools"].verdict.calls:
        return _failed(reading) or CheckResult(
            None, "no call made", "The model made no call even when it was free to."
        )
    return _failed(reading) or CheckResult(
        True, evidence="The model called when it was free to, and not when forbidden."
    )


def _schema(readings: Readings) -> CheckResult:
    reply = readings["schema"].reply
    try:
        obeyed = orjson.loads(reply.text) == {"word": _WORD}
    except orjson.JSONDecodeError:
        obeyed = False
    evidence = f"The schema allows one value, and the reply is: {one_line(reply.text, 80) or '(empty)'}"
    if not obeyed and reply.finish == "length" and reply.text.strip()[:1] in ("", "{"):
        return CheckResult(None, "cut short", evidence)
    return _failed(readings["schema"]) or CheckResult(obeyed, "" if obeyed else "ignored", evidence)


class ProbeCheck(NamedTuple):
    title: str
    decide: Callable[[Readings], CheckResult]


CHECKS: Mapping[str, ProbeCheck] = {
    "tools_accepted": ProbeCheck("tools accepted", _accepted),
    "tools_reach_prompt": ProbeCheck("tools reach the prompt", _reach_prompt),
    "native_calls": ProbeCheck("calls come back native", lambda readings: _native(readings["tools"])),
    "native_calls_streamed": ProbeCheck("also when streamed", lambda readings: _native(readings["streamed"])),
    "tool_choice_required": ProbeCheck("tool_choice: required", _required),
    "tool_choice_none": ProbeCheck("tool_choice: none", _none),
    "json_schema": ProbeCheck("JSON Schema output", _schema),
    "tool_result_survives": ProbeCheck(
        "tool results reach it",
        lambda readings: _prompt_grows(
            readings, "short_result", "long_result", _PADDING_WORDS // 2, "a longer result"
        ),
    ),
}
Answer = CheckResult  # SHIM


_STACK_FACTS = (
    "tool_parser",
    "reasoning_parser",
    "takes_tools",
    "template_hash",
    "quantisation",
    "context_size",
)


@dataclass
class ProbeResult:
    upstream: str
    model: str
    stack: StackInfo
    answers: dict[str, CheckResult]

    def record(self) -> Json:
        return {
            "upstream": self.upstream,
            "model": self.model,
            "stack": self.stack.name,
            "stack_version": self.stack.version,
            **{fact: getattr(self.stack, fact) for fact in _STACK_FACTS},
            **{name: answer.holds for name, answer in self.answers.items()},
            "evidence": {name: answer.evidence for name, answer in self.answers.items()},
        }


async def run_probe(
    sender: RecordingSender, arm: Arm, run: str, max_tokens: int, advance: Callable[[], None]
) -> ProbeResult:
    target = sender.targets[arm.upstream]
    await target.check_alive()
    model = arm.model or await _only_model(sender, arm)
    stack = await target.stack(model)
    sender.recorder.start_run(run, "probe")
    readings: dict[str, ClassifiedExchange] = {}
    for name, fields in PROBE_REQUESTS.items():
        body = orjson.dumps({"model": model, "temperature": 0, "max_tokens": max_tokens} | fields)
        exchange = Exchange(run=run, episode_label=name, path=PATHS[Api.CHAT], request_body=body)
        await sender.send(arm, exchange, read_request(Api.CHAT, body))
        reading = judge(exchange, stack)
        assert reading is not None
        if name == "plain" and not 200 <= (exchange.status or 0) < 300:
            raise UnfinishedError(
                f"{arm.upstream.name} does not answer even without tools. {reading.verdict.evidence} "
                "Check --model and the server."
            )
        readings[name] = reading
        advance()

    answers = {name: check.decide(readings) for name, check in CHECKS.items()}
    stack, reach = readings["plain"].verdict.stack, answers["tools_reach_prompt"]
    if answers["tools_accepted"].holds and reach.holds is not None:
        evidence = f"a probe found: {reach.evidence.rstrip('.')}"
        learned = replace(stack, takes_tools=reach.holds, takes_tools_evidence=evidence)
        sender.recorder.probed(arm.upstream.name, model, time.time(), learned)
    return ProbeResult(arm.upstream.name, model, stack, answers)


async def _only_model(sender: Sender, arm: Arm) -> str:
    listed = as_objects((await sender.targets[arm.upstream].ask("/v1/models")).get("data"))
    names = [as_text(model.get("id")) for model in listed]
    if len(names) != 1:
        served = f" It serves: {', '.join(names[:20])}." if names else ""
        raise InputError(f"Name the model to probe on {arm.upstream.name} with --model.{served}")
    return names[0]


Probed = ProbeResult  # SHIM
