"""Making a failing request as small as it can be."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import orjson

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn.classifier import ClassifiedExchange, judge
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.errors import InputError, UnfinishedError
from turntap.replay.plan import Arm
from turntap.replay.sender import Sender
from turntap.replay.target import DeadTargetError
from turntap.replay.tasks.shrink.reducer import Reducer
from turntap.text import one_line
from turntap.wire.apis import read_request
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

_SAME_MESSAGE = 0.6
_NUMBERS = re.compile(r"\d+")


@dataclass
class ShrinkResult:
    original: ClassifiedExchange
    smallest: ClassifiedExchange
    exchange: Exchange  # of the smallest
    url: str
    needs_key: bool
    requests: int
    reproduced: int  # of `checked` sendings of the smallest
    checked: int
    stopped: str | None  # why it may be possible to go smaller


class _OverBudgetError(Exception):
    pass


def is_same_failure(wanted: ClassifiedExchange, seen: ClassifiedExchange) -> bool:
    """Strict, or a smaller request would fail for some new reason and lead the search astray."""
    one, other = wanted.verdict, seen.verdict
    if one.outcome is Outcome.TIMEOUT:  # the client's patience then, and our deadline now
        return other.outcome is Outcome.TIMEOUT
    if (one.outcome, one.cause) != (other.outcome, other.cause):
        return False
    if one.outcome in ANSWERED or one.outcome is Outcome.EMPTY:
        errors = [{error for call in each.calls for error in call.errors} for each in (one, other)]
        findings = [{finding.code for finding in each.findings} for each in (one, other)]
        return one.offered == other.offered and errors[0] == errors[1] and findings[0] <= findings[1]
    was, now = [_NUMBERS.sub("0", each.reply.error or "")[:300] for each in (wanted, seen)]
    return one.stack.name != other.stack.name or SequenceMatcher(None, was, now).ratio() >= _SAME_MESSAGE


class Shrinker:
    def __init__(
        self,
        turn: ClassifiedTurn,
        recorded: Exchange,
        arm: Arm,
        *,
        keep_tools: Sequence[str],
        budget: int,
        trials: int,
    ) -> None:
        original = judge(recorded, turn.stack)
        assert original is not None
        if original.request.unread or not original.request.body:
            raise InputError(
                "That turn's request is not a JSON object, so it has no parts. Choose another turn."
            )
        if original.verdict.outcome is Outcome.CANCELLED:
            raise InputError(
                "That turn was cancelled by its client, which no request can repeat. Choose another."
            )
        offered = [tool.name for tool in original.request.tools]
        if strays := [name for name in keep_tools if name not in offered]:
            listed = one_line(", ".join(offered), 400) or "none"
            raise InputError(
                f"That turn has no tool named {strays[0]}. Give --keep-tool one of its tools: {listed}."
            )
        self._keep_tools = keep_tools
        self._turn, self._recorded, self._arm, self._original = turn, recorded, arm, original
        body = original.request.body
        self._body = body | {"model": arm.model} if arm.model else body
        temperature = body.get("temperature", as_object(body.get("options")).get("temperature"))
        self._generates = original.verdict.outcome is not Outcome.REJECTION
        self._checks = min(trials, max(budget // 4, 1)) if self._generates and temperature != 0 else 1
        self._budget, self._trials, self._sent = budget, self._checks, 0

    async def run(self, sender: Sender, run: str, advance: Callable[[], None]) -> ShrinkResult:
        self._sender, self._run, self._advance = sender, run, advance
        reproduced = sum([await self._fails_once(self._body) for _ in range(self._checks)])
        if not reproduced:
            raise UnfinishedError(
                f"The turn was {self._original.verdict.outcome}, and {self._arm.upstream.name} now gives "
                f"{self._latest.verdict.outcome}. {self._latest.verdict.evidence} "
                "Try the recorded server, more --trials, or for a timeout a shorter --timeout."
            )
        if reproduced == self._checks:
            self._trials = 1  # it fails reliably, so one pass is evidence enough
        request = self._original.request
        reducer = Reducer(
            self._body,
            self._fails,
            keep_tools=[*self._keep_tools, *filter(None, [request.chosen_tool])],
            keep_sampling=self._generates,
            keep_question=self._original.verdict.outcome is Outcome.NO_CALL,
        )
        stopped, checked, reproduced = None, 1, 1
        try:
            try:
                await reducer.run()
            except _OverBudgetError:
                stopped = f"The budget of {self._budget} requests ran out."
            for _ in range(self._checks - 1):
                reproduced += await self._fails_once(reducer.body)
                checked += 1
        except DeadTargetError as error:
            stopped = str(error)
        exchange, smallest = self._failing
        upstream = self._arm.upstream
        needs_key = upstream.api_key_env is not None or upstream.basic_auth is not None
        url = upstream.url + (exchange.sent_path or exchange.path)
        return ShrinkResult(
            self._original, smallest, exchange, url, needs_key, self._sent, reproduced, checked, stopped
        )

    async def _fails(self, body: Json) -> bool:
        for _ in range(self._trials):
            if self._sent + self._checks > self._budget:  # what is left is for checking the result
                raise _OverBudgetError
            if await self._fails_once(body):
                return True
        return False

    async def _fails_once(self, body: Json) -> bool:
        recorded, encoded = self._recorded, orjson.dumps(body)
        exchange = Exchange(
            run=self._run,
            episode_label=self._turn.id,
            source_turn=self._turn.id,
            path=recorded.path.partition("?")[0],
            request_body=encoded,
            declared_tools=recorded.declared_tools,
        )
        request = read_request(self._original.request.api, encoded)
        self._sent += 1
        await self._sender.send(self._arm, exchange, request)
        self._advance()
        reading = judge(exchange, await self._sender.targets[self._arm.upstream].stack(request.model))
        if reading is None:
            return False
        self._latest = reading
        if same := is_same_failure(self._original, reading):
            self._failing = exchange, reading
        return same


Shrunk = ShrinkResult  # SHIM
