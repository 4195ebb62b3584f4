"""Finds out in a few requests what a server does with tools, for `turntap probe`.

Most checks rest on the prompt, token counts or grammars, so that a weak model cannot make a sound stack fail them.
"""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import orjson

from turntap.classify.catalogue import FindingCode
from turntap.classify.prompt.rendered import LostKind
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, classify_exchange
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.errors import InputError, TurntapError, UnfinishedError
from turntap.replay.plan import Arm
from turntap.replay.sender import RecordingSender, TargetServer, check_alive
from turntap.replay.tasks.probe_prompt import ProbePrompt, render_probe_prompt
from turntap.stacks.registry import STACK_RULES
from turntap.text import one_line
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_objects, as_text
from turntap.wire.tools import chat_tool
from turntap.wire.types import Api, Json, Tool

_PARAMETERS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOL = chat_tool(Tool("get_weather", "Get the current weather in a city.", _PARAMETERS))
_QUESTION = {"role": "user", "content": "What is the weather in Paris right now?"}
_SMALL_TALK = {"role": "user", "content": "Say hello."}
_WITH_TOOL = {"messages": [_QUESTION], "tools": [_TOOL]}
_WORD = "tangerine"
_PROPERTIES = {"word": {"type": "string", "enum": [_WORD]}}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": ["word"], "additionalProperties": False}
_FORMAT = {"type": "json_schema", "json_schema": {"name": "word", "strict": True, "schema": _SCHEMA}}
_EXTRA_SENTENCES = 20  # in the long result. Each takes at least one token.
_MIN_TOOL_TOKENS = 8  # its name and description alone take more
_PARSERS = ("tool_parser", "reasoning_parser")
_STACK_FIELDS = (*_PARSERS, "takes_tools", "template_hash", "quantisation", "context_size")


def _request_with_result(result: str) -> Json:
    function = {"name": "get_weather", "arguments": '{"city": "Paris"}'}
    call = {"id": "call00001", "type": "function", "function": function}
    history = [
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "call00001", "content": result},
    ]
    return {"messages": [_QUESTION, *history], "tools": [_TOOL], "max_tokens": 1}


PROBE_REQUESTS: Mapping[str, Json] = {
    "plain": {"messages": [_QUESTION], "max_tokens": 1},
    "tools": _WITH_TOOL,
    "streamed": {**_WITH_TOOL, "stream": True, "stream_options": {"include_usage": True}},
    "required": {"messages": [_SMALL_TALK], "tools": [_TOOL], "tool_choice": "required"},
    "none": {**_WITH_TOOL, "tool_choice": "none"},
    "schema": {"messages": [_SMALL_TALK], "response_format": _FORMAT},
    "short_result": _request_with_result("Rain."),
    "long_result": _request_with_result("Rain." + " More rain." * _EXTRA_SENTENCES),
}

_Replies = Mapping[str, ClassifiedExchange]  # by the request's name


class CheckResult(NamedTuple):
    """Whether the server passes one check."""

    passed: bool | None  # None: these replies cannot tell
    note: str = ""  # a word or two, for the table
    evidence: str = ""


def _check_answered(classified: ClassifiedExchange) -> CheckResult | None:
    """Return the result if the request failed. A refusal means no, and any other failure leaves the check open."""
    verdict = classified.verdict
    if verdict.outcome in ANSWERED or verdict.outcome is Outcome.EMPTY:
        return None
    if verdict.outcome is Outcome.REJECTION:
        return CheckResult(False, "refused", verdict.evidence)
    return CheckResult(None, verdict.outcome, verdict.evidence)


def _check_tools_accepted(replies: _Replies) -> CheckResult:
    return _check_answered(replies["tools"]) or CheckResult(True, "", "A request with tools was answered.")


def _check_prompt_grows(replies: _Replies, smaller: str, larger: str, margin: int, added: str) -> CheckResult:
    if failure := _check_answered(replies[larger]):
        return failure
    before, after = replies[smaller].reply.prompt_tokens, replies[larger].reply.prompt_tokens
    if not before or not after:
        return CheckResult(None, "no counts", "The server reports no token counts.")
    evidence = f"The prompt has {after} tokens with {added} and {before} without."
    if after < before:  # the server leaves cached tokens out of its count
        return CheckResult(None, "odd counts", evidence)
    grows = after - before >= margin
    return CheckResult(grows, "" if grows else "dropped", evidence)


def _check_tools_reach_prompt(replies: _Replies) -> CheckResult:
    by_count = _check_prompt_grows(replies, "plain", "tools", _MIN_TOOL_TOKENS, "a tool")
    if not by_count.passed and any(call.name == "get_weather" for call in replies["tools"].verdict.calls):
        return CheckResult(True, evidence="The model called the tool by its name.")
    return by_count


def _check_result_reaches_prompt(replies: _Replies) -> CheckResult:
    return _check_prompt_grows(replies, "short_result", "long_result", _EXTRA_SENTENCES, "a longer result")


def _check_native_call(name: str, replies: _Replies) -> CheckResult:
    verdict = replies[name].verdict
    swallowed = verdict.cause == FindingCode.OUTPUT_SWALLOWED
    results = {
        Outcome.NATIVE_CALL: CheckResult(True),
        Outcome.TEXT_CALL: CheckResult(False, "left in text"),
        Outcome.MALFORMED_CALL: CheckResult(None, "bad call"),
        Outcome.NO_CALL: CheckResult(None, "no call made"),
        Outcome.EMPTY: CheckResult(False, "swallowed") if swallowed else CheckResult(None, "empty"),
    }
    return _check_answered(replies[name]) or results[verdict.outcome]._replace(evidence=verdict.evidence)


def _check_choice_required(replies: _Replies) -> CheckResult:
    verdict, reply = replies["required"].verdict, replies["required"].reply
    if verdict.outcome is Outcome.NO_CALL:
        if reply.finish == "length":  # a server may enforce the choice, and still allow prose before the call
            return CheckResult(None, "cut off", "A required call may have been cut off. Raise --max-tokens.")
        return CheckResult(False, "ignored", "A call was required, and the reply is prose.")
    return _check_native_call("required", replies)


def _check_choice_none(replies: _Replies) -> CheckResult:
    verdict = replies["none"].verdict
    if verdict.outcome is Outcome.NATIVE_CALL:
        return CheckResult(False, "ignored", "Calls were forbidden, and one came back.")
    if verdict.calls:
        evidence = "Calls were forbidden, and the model still wrote one as text."
        return CheckResult(False, "left in text", evidence)
    if failure := _check_answered(replies["none"]):
        return failure
    if not replies["tools"].verdict.calls:
        return CheckResult(None, "no call made", "The model made no call even when it was free to.")
    return CheckResult(True, evidence="The model called when it was free to, and not when forbidden.")


def _check_json_schema(replies: _Replies) -> CheckResult:
    reply = replies["schema"].reply
    try:
        obeyed = orjson.loads(reply.text) == {"word": _WORD}
    except orjson.JSONDecodeError:
        obeyed = False
    evidence = f"The schema allows one value, and the reply is: {one_line(reply.text, 80) or '(empty)'}"
    if not obeyed and reply.finish == "length" and reply.text.strip()[:1] in ("", "{"):
        return CheckResult(None, "cut short", evidence)
    return _check_answered(replies["schema"]) or CheckResult(obeyed, "" if obeyed else "ignored", evidence)


class ProbeCheck(NamedTuple):
    """One row of the probe's table."""

    title: str
    decide: Callable[[_Replies], CheckResult] | None  # None: only a rendered prompt can tell
    needs: tuple[LostKind, ...] = ()  # what must be in that prompt. Where the server gives one, it decides.


def _decide(check: ProbeCheck, replies: _Replies, prompt: ProbePrompt) -> CheckResult:
    if check.decide and (not check.needs or prompt.lost is None):
        return check.decide(replies)
    if prompt.lost is None:
        return CheckResult(None, "not shown", prompt.failure)
    lost = [part for part in prompt.lost if part.what in check.needs]
    if not lost:
        return CheckResult(True, evidence="It is in the prompt that the server rendered.")
    if any(part.what is LostKind.TOOL for part in lost):
        return CheckResult(False, "dropped", "The prompt that the server rendered lacks the tool.")
    listed = ", ".join(dict.fromkeys(part.keyword or f"the {part.what} at {part.where}" for part in lost))
    return CheckResult(False, "dropped", f"The prompt that the server rendered lacks {listed}.")


CHECKS: Mapping[str, ProbeCheck] = {
    "tools_accepted": ProbeCheck("tools accepted", _check_tools_accepted),
    "tools_reach_prompt": ProbeCheck("tools reach the prompt", _check_tools_reach_prompt, (LostKind.TOOL,)),
    "native_calls": ProbeCheck("calls come back native", partial(_check_native_call, "tools")),
    "native_calls_streamed": ProbeCheck("also when streamed", partial(_check_native_call, "streamed")),
    "tool_choice_required": ProbeCheck("tool_choice: required", _check_choice_required),
    "tool_choice_none": ProbeCheck("tool_choice: none", _check_choice_none),
    "json_schema": ProbeCheck("JSON Schema output", _check_json_schema),
    "tool_result_survives": ProbeCheck(
        "tool results reach it", _check_result_reaches_prompt, (LostKind.RESULT,)
    ),
    "calls_survive": ProbeCheck("earlier calls reach it", None, (LostKind.CALL,)),
    "reasoning_survives": ProbeCheck("reasoning reaches it", None, (LostKind.REASONING,)),
    "schema_keywords_survive": ProbeCheck(
        "schema keywords reach it", None, (LostKind.TOOL, LostKind.PARAMETER, LostKind.SCHEMA_KEYWORD)
    ),
}


@dataclass
class ProbeResult:
    """What a probe found out about one model on one server."""

    upstream: str
    model: str
    stack: StackInfo
    check_results: dict[str, CheckResult]  # by the check's name

    def record(self) -> Json:
        stack, results = self.stack, self.check_results.items()
        row = {"upstream": self.upstream, "model": self.model, "stack": stack.name}
        details = {"stack_version": stack.version} | {name: getattr(stack, name) for name in _STACK_FIELDS}
        passed = {name: result.passed for name, result in results}
        return {**row, **details, **passed, "evidence": {name: result.evidence for name, result in results}}


async def prepare_probes(
    sender: RecordingSender, arms: Sequence[Arm]
) -> tuple[list[Arm], list[TurntapError]]:
    """Return the arms that can be probed, each with its model named, and why the others cannot."""
    ready, failures = [], []
    for arm in arms:
        target = sender.targets[arm.upstream]
        try:
            await check_alive(target.upstream)
            ready.append(replace(arm, model=arm.model or await _find_only_model(target)))
        except TurntapError as error:
            failures.append(error)
    return ready, failures


async def run_probe(
    sender: RecordingSender, arm: Arm, run: str, max_tokens: int, advance: Callable[[], None]
) -> ProbeResult:
    """Send the probe's requests and decide each check. Store whether tools reach the prompt, for other runs.

    `arm` is one that `prepare_probes` returned.
    """
    target = sender.targets[arm.upstream]
    model = arm.model or ""
    stack = await target.stack(model)
    sender.recorder.start_run(run, "probe")
    replies: dict[str, ClassifiedExchange] = {}
    for name, fields in PROBE_REQUESTS.items():
        body = orjson.dumps({"model": model, "temperature": 0, "max_tokens": max_tokens} | fields)
        exchange = Exchange(run=run, episode_label=name, path=PATHS[Api.CHAT], request_body=body)
        await sender.send(arm, exchange, read_request(Api.CHAT, body))
        classified = classify_exchange(exchange, STACK_RULES, stack)
        assert classified is not None
        if name == "plain" and not 200 <= (exchange.status or 0) < 300:
            raise UnfinishedError(
                f"{arm.upstream.name} does not answer even without tools. {classified.verdict.evidence} "
                "Check --model and the server."
            )
        replies[name] = classified
        advance()

    prompt = await render_probe_prompt(arm.upstream, stack, model)
    results = {name: _decide(check, replies, prompt) for name, check in CHECKS.items()}
    stack, reach = replies["plain"].verdict.stack, results["tools_reach_prompt"]
    if results["tools_accepted"].passed and reach.passed is not None:
        evidence = f"a probe found: {reach.evidence.rstrip('.')}"
        learned = replace(stack, takes_tools=reach.passed, takes_tools_evidence=evidence)
        sender.recorder.write_probe(arm.upstream.name, model, time.time(), learned)
    return ProbeResult(arm.upstream.name, model, stack, results)


async def _find_only_model(target: TargetServer) -> str:
    ask = target.metadata_client()
    names = [as_text(model.get("id")) for model in as_objects((await ask("/v1/models")).get("data"))]
    if len(names) != 1:
        served = f" It serves: {', '.join(names[:20])}." if names else ""
        raise InputError(f"Name the model to probe on {target.upstream.name} with --model.{served}")
    return names[0]
