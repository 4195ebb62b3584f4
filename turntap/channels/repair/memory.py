"""Remembers, for each model and API of one server, the plan that has worked and the repairs that have not."""

import threading
from collections import OrderedDict
from dataclasses import dataclass, field, replace

from turntap.channels.repair.plan import RepairPlan
from turntap.wire.types import Api

_MAX_MODELS = 256
_MAX_FAILURES_KEPT = 64
_FIRST_BACKOFF = 8  # turns
_MAX_BACKOFF = 512
_NO_PLAN = RepairPlan()


def _backoff_turns(times_in_a_row: int) -> int:
    """Return for how many turns to avoid what keeps failing: 0 after one failure, then 8, 32, 128 and 512."""
    if times_in_a_row < 2:  # once may be chance
        return 0
    return min(_FIRST_BACKOFF << 2 * min(times_in_a_row - 2, 8), _MAX_BACKOFF)


@dataclass
class _FailedRepair:
    times: int = 0
    turns_to_skip: int = 0


@dataclass
class ModelMemory:
    """What is known of one model on one API.

    A refusal comes again for the same request, so its plan is kept. A parser fails on some outputs only, so it is
    bypassed for some turns, and only once it has failed twice with no good call between.
    """

    plan: RepairPlan = _NO_PLAN
    untried: RepairPlan | None = None  # for a fault that showed too late to send its turn again
    parser_failures: int = 0
    turns_to_bypass: int = 0
    _failed_repairs: OrderedDict[RepairPlan, _FailedRepair] = field(default_factory=OrderedDict)
    _failed_requests: OrderedDict[int, None] = field(default_factory=OrderedDict)  # hashes of requests

    @property
    def has_plan(self) -> bool:
        return bool(self.plan or self.untried or self.turns_to_bypass)

    def take_plan(self, *, has_tools: bool) -> RepairPlan:
        """Return the plan that has worked, and count this turn against `turns_to_bypass`."""
        if not (has_tools and self.turns_to_bypass):
            return self.plan
        self.turns_to_bypass -= 1
        return replace(self.plan, bypasses_parser=True)

    def note_success(self, plan: RepairPlan, *, parser_failed: bool) -> None:
        self.plan = _merge(self.plan, replace(plan, bypasses_parser=False))
        if parser_failed:
            self.parser_failures += 1
            self.turns_to_bypass = _backoff_turns(self.parser_failures)

    def may_try(self, first_step: RepairPlan, request_hash: int) -> bool:
        """Tell whether a repair is worth an extra request, given how it has fared."""
        if request_hash in self._failed_requests:
            return False
        failed = self._failed_repairs.get(first_step)
        if failed and failed.turns_to_skip:
            failed.turns_to_skip -= 1
            return False
        return True

    def note_result(self, first_step: RepairPlan, request_hash: int, *, worked: bool) -> None:
        """Learn how a repair ended. A request that no plan helped is not tried again, as when a client retries it."""
        failed = self._failed_repairs.pop(first_step, _FailedRepair())
        if worked:
            return
        self._failed_repairs[first_step] = _FailedRepair(failed.times + 1, _backoff_turns(failed.times + 1))
        self._failed_requests[request_hash] = None
        for kept in (self._failed_repairs, self._failed_requests):
            if len(kept) > _MAX_FAILURES_KEPT:
                kept.popitem(last=False)


def _merge(known: RepairPlan, new: RepairPlan) -> RepairPlan:
    """Return a plan with the changes of both, since turns that run side by side may each learn something."""
    return RepairPlan(**{name: value | getattr(new, name) for name, value in vars(known).items()})


class PlanMemory:
    """The memories of one server's models. The least recently used goes first. Threads may share it."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # also for each `ModelMemory`
        self._models: OrderedDict[tuple[str, Api], ModelMemory] = OrderedDict()

    def of(self, model: str, api: Api) -> ModelMemory:
        with self.lock:
            memory = self._models.setdefault((model, api), ModelMemory())
            self._models.move_to_end((model, api))
            if len(self._models) > _MAX_MODELS:
                self._models.popitem(last=False)
            return memory

    def has_plan(self, model: str, api: Api) -> bool:
        memory = self._models.get((model, api))
        return memory is not None and memory.has_plan

    def note_parsed_call(self, model: str, api: Api) -> None:
        """Learn that the server's own parser gave a call."""
        if memory := self._models.get((model, api)):
            memory.parser_failures = 0

    def forget(self, model: str | None = None) -> None:
        """Forget one model, or all. What a turn that is under way learns of it is lost too."""
        with self.lock:
            for key in [key for key in self._models if model in (None, key[0])]:
                del self._models[key]
