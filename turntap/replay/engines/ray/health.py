"""Which nodes' stacks are dead. One that fails at once would otherwise draw every episode to itself."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping

from turntap.replay.engines.ray.messages import RayNode, TaskResult
from turntap.replay.target import DeadTargetError, FailureStreak, is_unanswered
from turntap.wire.exchange import Exchange


class NodeHealth:
    """Of one upstream. `alive` are the cluster's nodes, which the caller keeps up to date."""

    def __init__(self, alive: Collection[RayNode], warn: Callable[[str], None]) -> None:
        self.dead: dict[RayNode, str] = {}
        self._alive, self._warn = alive, warn
        self._silences: defaultdict[RayNode, FailureStreak] = defaultdict(FailureStreak)

    def give_up(self, reasons: Mapping[RayNode, str]) -> None:
        new = {node: reason for node, reason in reasons.items() if node not in self.dead}
        self.dead |= new
        if not self.verdict():
            for node, reason in new.items():
                self._warn(f"Going on without node {node.name}: {reason}")

    def admit(self, node: RayNode, attempt: TaskResult) -> list[Exchange]:
        """The exchanges to store. A stack's failures are results until it is found dead, and no longer."""
        kept = []
        for exchange in attempt.exchanges:
            if node in self.dead and is_unanswered(exchange):
                break
            kept.append(exchange)
            if reason := self._silences[node].count(exchange, exchange.upstream):
                self.give_up({node: reason})
        if attempt.dead:
            self.give_up({node: attempt.dead})
        return kept

    def verdict(self) -> str | None:
        """Why nothing more can be sent, if so."""
        if any(node not in self.dead for node in self._alive):
            return None
        if not self.dead:
            return "Every node with a stack has left the Ray cluster. Start them again."
        node, reason = next(reversed(self.dead.items()))
        return f"No node's stack answers. On {node.name}: {reason}"

    def demand_a_stack(self) -> None:
        if verdict := self.verdict():
            raise DeadTargetError(verdict)
