"""Sends ever smaller versions of a failing turn, within a budget, for `turntap shrink`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

import orjson

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.first_cause import first_cause
from turntap.classify.live_repairs import REPLY_REPAIRS
from turntap.classify.turn.classifier import ClassifiedExchange, classify_exchange
from turntap.classify.verdict import ANSWERED, NATIVE_CHANNEL, Outcome
from turntap.errors import InputError, UnfinishedError
from turntap.replay.plan import Arm
from turntap.replay.sender import DeadTargetError, Sender
from turntap.replay.tasks.shrink.reducer import Reducer
from turntap.stacks.registry import STACK_RULES
from turntap.stacks.upstream import Upstream
from turntap.store.store import Store
from turntap.text import one_line
from turntap.wire.apis import read_request
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

_MIN_ERROR_SIMILARITY = 0.6
_NUMBERS = re.compile(r"\d+")


@dataclass
class ShrinkResult:
    """The smallest request that still fails, and what a bug report needs to know of it."""

    original: ClassifiedExchange
    smallest: ClassifiedExchange
    exchange: Exchange  # of the smallest
    upstream: Upstream
    requests: int
    reproduced: int  # how many of the `checked` sendings of the smallest failed
    checked: int
    stop_reason: str | None  # why the search ended early, so that a smaller request may fail too


class _OverBudgetError(Exception):
    pass


def find_failure(store: Store, turn: ClassifiedTurn) -> tuple[Exchange, str]:
    """Return the attempt to shrink, and a channel that repeats it. `repair` would hide the failure.

    Where --repair got round a fault by changing the request, that is the attempt which met the fault.
    """
    if REPLY_REPAIRS.issuperset(turn.live_repairs) or first_cause(turn):
        return store.deciding_exchange(turn.id), turn.effective_channel
    for attempt in store.attempts(turn.id)[:-1]:
        if attempt.exchange.sent_body is None and attempt.outcome != Outcome.CANCELLED:
            return attempt.exchange, NATIVE_CHANNEL
    raise InputError(
        "That turn was repaired before it could fail, so it has no failure to shrink. "
        "Choose the turn in which the server failed, or record one without --repair."
    )


def is_same_failure(original: ClassifiedExchange, new: ClassifiedExchange) -> bool:
    """Compare two failures strictly, or a request that fails for a new reason would lead the search astray."""
    was, now = original.verdict, new.verdict
    if was.outcome is Outcome.TIMEOUT:  # the cause differs: the client's limit then, and our deadline now
        return now.outcome is Outcome.TIMEOUT
    if (was.outcome, was.cause) != (now.outcome, now.cause):
        return False
    if was.outcome in ANSWERED or was.outcome is Outcome.EMPTY:
        old_errors, new_errors = ({e for call in each.calls for e in call.errors} for each in (was, now))
        old_findings, new_findings = ({finding.code for finding in each.findings} for each in (was, now))
        return was.offered == now.offered and old_errors == new_errors and old_findings <= new_findings
    if was.stack.name != now.stack.name:  # another stack words its errors differently
        return True
    old_text, new_text = (_NUMBERS.sub("0", each.reply.error or "")[:300] for each in (original, new))
    return SequenceMatcher(None, old_text, new_text).ratio() >= _MIN_ERROR_SIMILARITY


@dataclass
class Shrinker:
    """Shrinks one turn. Making it checks the input, and only `run` sends."""

    turn: ClassifiedTurn
    recorded: Exchange
    arm: Arm
    keep_tools: Sequence[str]
    budget: int
    trials: int

    def __post_init__(self) -> None:
        original = classify_exchange(self.recorded, STACK_RULES, self.turn.stack)
        assert original is not None
        _check_shrinkable(original, self.keep_tools)
        self._original, self._sent, self.outcome = original, 0, original.verdict.outcome
        body = original.request.body
        self._body = body | {"model": self.arm.model} if self.arm.model else body
        temperature = body.get("temperature", as_object(body.get("options")).get("temperature"))
        self._reaches_model = original.verdict.outcome is not Outcome.REJECTION
        is_random = self._reaches_model and temperature != 0
        # How often to send the original and the result (checks), and each request in between (trials).
        self._checks = self.trials = min(self.trials, max(self.budget // 4, 1)) if is_random else 1

    async def run(self, sender: Sender, run: str, advance: Callable[[], None]) -> ShrinkResult:
        """Reproduce the failure, shrink the request, and check that the result fails reliably."""
        self._sender, self._run, self._advance = sender, run, advance
        original, upstream = self._original, self.arm.upstream
        failures = sum([await self._fails_once(self._body) for _ in range(self._checks)])
        if not failures:
            raise UnfinishedError(
                f"The turn was {original.verdict.outcome}, and {upstream.name} now gives "
                f"{self._latest.verdict.outcome}. {self._latest.verdict.evidence} "
                "Try the recorded server, more --trials, or for a timeout a shorter --timeout."
            )
        if failures == self._checks:
            self.trials = 1  # it fails reliably, so one pass is evidence enough
        keep_tools = [*self.keep_tools, *filter(None, [original.request.chosen_tool])]
        keep_question = original.verdict.outcome is Outcome.NO_CALL
        reducer = Reducer(self._body, self._fails, keep_tools, self._reaches_model, keep_question)
        stopped, checked, reproduced = None, 1, 1
        try:
            try:
                await reducer.run()
            except _OverBudgetError:
                stopped = f"The budget of {self.budget} requests ran out."
            for _ in range(self._checks - 1):
                reproduced += await self._fails_once(reducer.body)
                checked += 1
        except DeadTargetError as error:
            stopped = str(error)
        exchange, smallest = self._last_failure
        return ShrinkResult(original, smallest, exchange, upstream, self._sent, reproduced, checked, stopped)

    async def _fails(self, body: Json) -> bool:
        for _ in range(self.trials):
            if self._sent + self._checks > self.budget:  # what is left is for checking the result
                raise _OverBudgetError
            if await self._fails_once(body):
                return True
        return False

    async def _fails_once(self, body: Json) -> bool:
        exchange = Exchange(
            run=self._run,
            episode_label=self.turn.id,
            source_turn=self.turn.id,
            path=self.recorded.path.partition("?")[0],
            request_body=orjson.dumps(body),
            declared_tools=self.recorded.declared_tools,
        )
        request = read_request(self._original.request.api, exchange.request_body)
        self._sent += 1
        await self._sender.send(self.arm, exchange, request)
        self._advance()
        stack = await self._sender.targets[self.arm.upstream].stack(request.model)
        classified = classify_exchange(exchange, STACK_RULES, stack)
        if classified is None:
            return False
        self._latest = classified
        if not is_same_failure(self._original, classified):
            return False
        self._last_failure = exchange, classified
        return True


def _check_shrinkable(original: ClassifiedExchange, keep_tools: Sequence[str]) -> None:
    if original.request.read_error or not original.request.body:
        raise InputError("That turn's request is not a JSON object, so it has no parts. Choose another turn.")
    if original.verdict.outcome is Outcome.CANCELLED:
        raise InputError("Its client cancelled that turn, which no request can repeat. Choose another turn.")
    offered = [tool.name for tool in original.request.tools]
    for name in keep_tools:
        if name not in offered:
            names = one_line(", ".join(offered), 400) or "none"
            raise InputError(f"That turn has no tool named {name}. Give --keep-tool one of these: {names}.")
