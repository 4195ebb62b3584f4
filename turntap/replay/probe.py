"""Finding out in a few requests what a server does with tools."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import orjson

from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange, judge
from turntap.errors import InputError, UnfinishedError
from turntap.replay.checks import CHECKS, REQUESTS, Answer
from turntap.replay.plan import Arm
from turntap.replay.sender import RecordingSender, Sender
from turntap.wire.apis import PATHS, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_objects, as_text
from turntap.wire.types import Api, Json

_STACK_FACTS = (
    "tool_parser",
    "reasoning_parser",
    "takes_tools",
    "template_hash",
    "quantisation",
    "context_size",
)


@dataclass
class Probed:
    upstream: str
    model: str
    stack: StackInfo
    answers: dict[str, Answer]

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


async def probe(
    sender: RecordingSender, arm: Arm, run: str, max_tokens: int, advance: Callable[[], None]
) -> Probed:
    target = sender.targets[arm.upstream]
    await target.check_alive()
    model = arm.model or await _only_model(sender, arm)
    stack = await target.stack(model)
    sender.recorder.start_run(run, "probe")
    readings: dict[str, ClassifiedExchange] = {}
    for name, fields in REQUESTS.items():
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
    return Probed(arm.upstream.name, model, stack, answers)


async def _only_model(sender: Sender, arm: Arm) -> str:
    listed = as_objects((await sender.targets[arm.upstream].ask("/v1/models")).get("data"))
    names = [as_text(model.get("id")) for model in listed]
    if len(names) != 1:
        served = f" It serves: {', '.join(names[:20])}." if names else ""
        raise InputError(f"Name the model to probe on {arm.upstream.name} with --model.{served}")
    return names[0]
