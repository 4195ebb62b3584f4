"""Decides, attempt by attempt, what to send for one turn, when to stop, and what to remember."""

from dataclasses import replace

import orjson

from turntap.channels.draft import RewriteOptions
from turntap.channels.repair.memory import PlanMemory
from turntap.channels.repair.plan import (
    PlannedRequest,
    RepairPlan,
    next_plan,
    plan_for_stack,
    rewrite_for_plan,
)
from turntap.classify.catalogue import Cause, FindingCode
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import ClassifiedExchange
from turntap.classify.verdict import ANSWERED, AttemptVerdict, Outcome
from turntap.wire.types import Request

MAX_EXTRA_REQUESTS = 4

# Not the plan's fault. A client acts on these, as by compacting or waiting, so it must get them.
_FOR_THE_CLIENT = (
    *(Cause.CONTEXT_OVERFLOW, Cause.BODY_TOO_LARGE, Cause.OVERLOADED, Cause.MODEL_LOADING),
    *(Cause.UNAUTHORIZED, Cause.UNKNOWN_MODEL, Cause.OUT_OF_MEMORY),
)
# These do not count against the plan either.
_INTERRUPTIONS = (
    *(Cause.UNREACHABLE, Cause.DEADLINE, Cause.SERVER_TIMEOUT),
    *(Cause.CLIENT_LEFT, Cause.CLIENT_TIMEOUT, Cause.RECORDER_STOPPED),
)


class TurnAttempts:
    """Send what `first` returns, and then what `after` returns for each attempt, until that is None.

    If `gave_up` is then set, the client is to get the first reply, and otherwise the last.
    """

    def __init__(self, memory: PlanMemory, request: Request, options: RewriteOptions) -> None:
        self.gave_up = False
        self._lock, self._known = memory.lock, memory.of(options.model or request.model, request.api)
        self._request, self._options = request, options
        self._plan = self._proven = RepairPlan()
        self._first_step: RepairPlan | None = None
        self._faults: list[AttemptVerdict] = []
        self._extra = 0

    @property
    def is_trying(self) -> bool:
        """Whether the present plan has yet to show that it works."""
        return self._plan != self._proven

    def first(self) -> PlannedRequest:
        """Return the request under the remembered plan, and what the look-up shows. May raise ChannelError."""
        known, has_tools = self._known, bool(self._request.tools)
        with self._lock:
            self._plan = self._proven = known.take_plan(has_tools=has_tools)
            if known.untried and has_tools:
                self._plan, known.untried = known.untried, None
        if stack := self._options.stack:
            self._plan, self._proven = (
                plan_for_stack(plan, self._request, stack) for plan in (self._plan, self._proven)
            )
        return self._rewrite()

    def after_lookup(self, stack: StackInfo) -> PlannedRequest | None:
        """Return what to send in place of the attempt under way, if a late look-up shows that it lacks its tools."""
        self._options = replace(self._options, stack=stack)
        plan = plan_for_stack(self._plan, self._request, stack)
        if plan == self._plan or self._extra:
            return None
        self._plan, self._proven = plan, plan_for_stack(self._proven, self._request, stack)
        self._extra += 1
        return self._rewrite()

    def after(self, classified: ClassifiedExchange, *, may_send: bool = True) -> PlannedRequest | None:
        """Learn from an attempt, and return the next. Without `may_send`, the next is left for a later turn."""
        verdict = classified.verdict
        self._options = replace(self._options, stack=verdict.stack)
        plan = next_plan(self._plan, classified)
        with self._lock:
            if plan and not self._first_step and not self._known.may_try(plan, self._request_hash):
                return None
            if plan is None or not may_send or self._extra >= MAX_EXTRA_REQUESTS:
                self._settle(verdict, plan, may_send)
                return None
        self._plan, self._first_step = plan, self._first_step or plan
        self._faults.append(verdict)
        self._extra += 1
        return self._rewrite()

    def _rewrite(self) -> PlannedRequest:
        return rewrite_for_plan(self._request, self._plan, self._options)

    @property
    def _request_hash(self) -> int:
        return hash(orjson.dumps(self._request.body))

    def _settle(self, verdict: AttemptVerdict, untried: RepairPlan | None, may_send: bool) -> None:
        known, faults = self._known, self._faults
        if verdict.outcome is Outcome.NATIVE_CALL and not self._plan.bypasses_parser:
            known.parser_failures = 0
        if verdict.cause in _FOR_THE_CLIENT:
            return
        worked = untried is None and self._has_worked(verdict)
        self.gave_up = bool(faults) and may_send and not worked and verdict.outcome not in ANSWERED
        if worked and self.is_trying and self._is_convincing(verdict):
            parser_failed = self._plan.bypasses_parser and not self._proven.bypasses_parser
            known.note_success(self._plan, parser_failed=parser_failed)
        # Where each attempt met another fault, the plan may be just a step short.
        gets_further = len({(each.cause, each.reason) for each in (*faults, verdict)}) > len(faults)
        if untried and (gets_further or not may_send):
            known.untried = untried
        elif self._first_step and verdict.cause not in _INTERRUPTIONS:
            known.note_result(self._first_step, self._request_hash, worked=worked)

    def _has_worked(self, verdict: AttemptVerdict) -> bool:
        if verdict.outcome is Outcome.EMPTY:  # the model's own silence is still more than a refusal
            was_refused = all(each.outcome is not Outcome.EMPTY for each in self._faults)
            return was_refused and not self._plan.bypasses_parser
        return verdict.outcome in ANSWERED

    def _is_convincing(self, verdict: AttemptVerdict) -> bool:
        """Tell whether an answer shows that its plan was needed. Where the fault may be chance, only a call does."""
        findings = (finding for each in self._faults for finding in each.findings)
        was_guess = any(each.code is FindingCode.TOOLS_DROPPED and each.guess for each in findings)
        was_guess = was_guess or any(each.cause == Cause.NO_OUTPUT for each in self._faults)
        if was_guess or (
            not self._faults and self._plan.tools_in_prompt and not self._proven.tools_in_prompt
        ):
            return verdict.faithful
        return not (self._plan.bypasses_parser and verdict.outcome is Outcome.MALFORMED_CALL)
