"""The driver: hands episodes to Ray, stores what comes back, and stops using nodes whose stack is dead."""

import asyncio
import logging
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.replay.engines import Engine, Job, JobSource, Task, group_by_episode, run_concurrently
from turntap.replay.engines.ray.dispatcher import RayDispatcher, RayNode, join_cluster, list_stack_nodes
from turntap.replay.engines.ray.node import NodeReport, NodeResult, NodeSetup, SendOrder, pack, unpack
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.sender import DeadTargetError, FailureStreak, RunWriter, is_unanswered
from turntap.wire.exchange import Exchange

_log = logging.getLogger(__name__)

_ORDERS_PER_SLOT = 2  # one under way, and one that Ray can start without waiting for us
_CHECK_SECONDS = 45.0  # a worker must start, and a connection may take 30 s to fail
_POLL_SECONDS = 1.0


@asynccontextmanager
async def ray_engine(
    address: str, plan: SendPlan, writer: RunWriter, wording: Wording, warn: Callable[[str], None]
) -> AsyncIterator[Engine]:
    """Join the cluster at `address`, and leave it afterwards."""
    setup = NodeSetup(plan, wording, plan.load_templates())
    async with join_cluster(address) as nodes:
        yield _RayEngine(setup, nodes, writer, warn)


class _NodeHealth:
    """Tracks on which nodes one upstream is dead. One that fails at once would otherwise draw every episode."""

    def __init__(self, live_nodes: Collection[RayNode], warn: Callable[[str], None]) -> None:
        self.dead: dict[RayNode, str] = {}  # with the reason
        self._live_nodes, self._warn = live_nodes, warn  # the engine keeps `live_nodes` up to date
        self._streaks = defaultdict[RayNode, FailureStreak](FailureStreak)

    def mark_dead(self, reasons: Mapping[RayNode, str]) -> None:
        new = {node: reason for node, reason in reasons.items() if node not in self.dead}
        self.dead |= new
        if not self.stop_reason():
            for node, reason in new.items():
                self._warn(f"Going on without node {node.name}: {reason}")

    def accept_exchanges(self, node: RayNode, result: NodeResult) -> list[Exchange]:
        """Return the exchanges to store. A stack's failures are results until it is found dead, and no longer."""
        accepted: list[Exchange] = []
        for exchange in result.exchanges:
            if node in self.dead and is_unanswered(exchange):
                while "repair_of" in exchange.notes:  # another node is to make all of this turn's attempts
                    exchange = accepted.pop()
                break
            accepted.append(exchange)
            if reason := self._streaks[node].count(exchange, exchange.upstream):
                self.mark_dead({node: reason})
        if result.dead_reason:
            self.mark_dead({node: result.dead_reason})
        return accepted

    def stop_reason(self) -> str | None:
        """Return why nothing more can be sent, if that is so."""
        if any(node not in self.dead for node in self._live_nodes):
            return None
        if not self.dead:
            return "Every node with a stack has left the Ray cluster. Start them again."
        node, reason = next(reversed(self.dead.items()))
        return f"No node's stack answers. On {node.name}: {reason}"

    def raise_if_all_dead(self) -> None:
        if reason := self.stop_reason():
            raise DeadTargetError(reason)


class _RayEngine:
    def __init__(
        self, setup: NodeSetup, nodes: dict[RayNode, float], writer: RunWriter, warn: Callable[[str], None]
    ) -> None:
        self._plan, self._nodes, self._writer, self._warn = setup.plan, nodes, writer, warn
        self._ray = RayDispatcher(setup)
        self._health = {upstream.name: _NodeHealth(nodes, warn) for upstream in setup.plan.upstreams}
        self._stored_lookups: set[str] = set()
        self._packing = asyncio.Lock()

    async def find_dead_upstreams(self, models: Sequence[str]) -> dict[str, str]:
        checks = {node: asyncio.create_task(self._ray.check_node(node, models)) for node in self._nodes}
        deadline = time.monotonic() + _CHECK_SECONDS
        async with _cancel_at_exit(*checks.values()):
            while time.monotonic() < deadline and await _is_pending_after_poll(checks.values()):
                await self._refresh_nodes()
                if all(check.done() or node not in self._nodes for node, check in checks.items()):
                    break
            no_answer = dict.fromkeys(self._health, "Ray could not start a task there. See the node's logs.")
            present = {node: check for node, check in checks.items() if node in self._nodes}
            answers = {node: check.result() if check.done() else no_answer for node, check in present.items()}
        for name, health in self._health.items():
            health.mark_dead({node: dead[name] for node, dead in answers.items() if name in dead})
        return {name: reason for name, health in self._health.items() if (reason := health.stop_reason())}

    async def run_jobs(self, arm: Arm, jobs: JobSource) -> None:
        health = self._health[arm.upstream.name]
        slots = max(math.ceil(sum(self._nodes.values()) * self._plan.concurrency), 1) * _ORDERS_PER_SLOT
        send = partial(self._send_episode, arm, health)
        sending = asyncio.create_task(run_concurrently(group_by_episode(jobs), send, slots))
        async with _cancel_at_exit(sending):
            # Ray would hold a task for ever once every node that it may run on is gone.
            while await _is_pending_after_poll([sending]):
                health.raise_if_all_dead()
                await self._refresh_nodes()
            sending.result()

    async def _refresh_nodes(self) -> None:
        """Update the table of live nodes in place, since each `_NodeHealth` reads it."""
        alive = await list_stack_nodes()
        for node in self._nodes.keys() - alive.keys():
            self._warn(f"Node {node.name} has left the Ray cluster.")
        self._nodes.clear()
        self._nodes.update(alive)

    async def _send_episode(self, arm: Arm, health: _NodeHealth, jobs: list[Job]) -> None:
        async with self._packing:
            await asyncio.sleep(0)  # filling the window at one go would keep Ctrl-C and reports waiting
            order = _pack_order(arm, self._load_tasks(jobs))
        while order:
            health.raise_if_all_dead()
            node, report = await self._ray.run_anywhere(order, excluded=health.dead)
            order = self._store(report, node, order, health)

    def _load_tasks(self, jobs: list[Job]) -> list[Task]:
        tasks = []
        for job in jobs:
            try:
                tasks.append(job.load())
            except ChannelError as error:
                self._writer.finish_job(skip_reason=str(error))
        return tasks

    def _store(self, report: NodeReport, node: RayNode, order: bytes, health: _NodeHealth) -> bytes | None:
        """Store a node's answer to `order`. Return an order for whatever another node must take over."""
        for lookup in report.lookups:
            if lookup.id not in self._stored_lookups:
                self._stored_lookups.add(lookup.id)
                self._writer.add_lookup(lookup)
        for index, result in enumerate(report.results):
            accepted = health.accept_exchanges(node, result)
            for exchange in accepted:
                exchange.notes["node"] = node.name
                self._writer.add_exchange(exchange)
            if result.dead_reason or len(accepted) < len(result.exchanges):
                _log.info("The stack on %s is dead: resending the rest of its episode", node.name)
                sent: SendOrder = unpack(order)
                remainder, untried = sent.tasks[index].remainder(accepted), sent.tasks[index + 1 :]
                if remainder:
                    return _pack_order(sent.arm, [remainder, *untried])
                self._writer.finish_job()
                return _pack_order(sent.arm, untried)
            self._writer.finish_job(result.skip_reason)
        return None


def _pack_order(arm: Arm, tasks: Sequence[Task]) -> bytes | None:
    return pack(SendOrder(arm, tasks)) if tasks else None


async def _is_pending_after_poll(tasks: Collection[asyncio.Task[Any]]) -> bool:
    _, pending = await asyncio.wait(tasks, timeout=_POLL_SECONDS)
    return bool(pending)


@asynccontextmanager
async def _cancel_at_exit(*tasks: asyncio.Task[Any]) -> AsyncIterator[None]:
    """Cancel whichever of these tasks are left. Unlike a TaskGroup, wrap no error in a group."""
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
