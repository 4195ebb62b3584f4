"""Handing episodes to Ray, and storing what comes back."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from turntap.channels.errors import ChannelError
from turntap.channels.wording import Wording
from turntap.errors import InputError
from turntap.replay.engines.base import Engine, Job, JobSource, Task, run_concurrently, skip_reason
from turntap.replay.engines.ray.connection import join_cluster
from turntap.replay.engines.ray.dispatcher import RESOURCE, RayDispatcher, list_stack_nodes
from turntap.replay.engines.ray.health import NodeHealth
from turntap.replay.engines.ray.messages import NodeReport, NodeSetup, RayNode, group_by_episode, pack, unpack
from turntap.replay.engines.ray.node import NodeSender
from turntap.replay.plan import Arm, SendPlan
from turntap.replay.run_writer import RunWriter

_TASKS_A_SLOT = 2  # one under way, and one that Ray can start without waiting for us
_CHECK_DEADLINE = 45.0  # a worker must start, and a connection may take 30 s to fail
_WATCH_EVERY = 1.0


@asynccontextmanager
async def ray_engine(
    address: str, delivery: SendPlan, ledger: RunWriter, wording: Wording, warn: Callable[[str], None]
) -> AsyncIterator[Engine]:
    setup = NodeSetup(delivery, wording, delivery.templates())
    async with join_cluster(address):
        nodes = await list_stack_nodes()
        if not nodes:
            raise InputError(
                "No node of the Ray cluster says that it has a stack. "
                f"""Start those that do with: ray start --resources '{{"{RESOURCE}": 1}}'"""
            )
        yield _Driver(setup, nodes, ledger, warn)


class _Driver:
    def __init__(
        self, setup: NodeSetup, nodes: dict[RayNode, float], ledger: RunWriter, warn: Callable[[str], None]
    ) -> None:
        self._delivery, self._nodes, self._ledger = setup.delivery, nodes, ledger
        self._tasks, self._warn = RayDispatcher(setup), warn
        self._health: defaultdict[str, NodeHealth] = defaultdict(
            lambda: NodeHealth(nodes, warn)
        )  # by upstream
        self._stored_lookups: set[str] = set()
        self._packing = asyncio.Lock()

    async def check(self, models: Sequence[str]) -> dict[str, str]:
        names = [upstream.name for upstream in self._delivery.upstreams]
        order = pack((NodeSender.check, models))
        asked = {node: asyncio.create_task(self._tasks.on(node, order)) for node in self._nodes}
        deadline = time.monotonic() + _CHECK_DEADLINE
        async with _ending(*asked.values()):
            while (
                time.monotonic() < deadline and (await asyncio.wait(asked.values(), timeout=_WATCH_EVERY))[1]
            ):
                await self._look_at_nodes()
                if all(task.done() or node not in self._nodes for node, task in asked.items()):
                    break
            mute = dict.fromkeys(names, "Ray could not start a task there. See the node's logs.")
            present = {node: task for node, task in asked.items() if node in self._nodes}
            failed = {node: task.result() if task.done() else mute for node, task in present.items()}
        for name in names:
            self._health[name].give_up({node: dead[name] for node, dead in failed.items() if name in dead})
        return {name: verdict for name in names if (verdict := self._health[name].verdict())}

    async def work(self, arm: Arm, jobs: JobSource) -> None:
        health = self._health[arm.upstream.name]
        slots = math.ceil(sum(self._nodes.values()) * self._delivery.concurrency)
        sending = asyncio.create_task(
            run_concurrently(
                group_by_episode(jobs), partial(self._send, arm, health), max(slots, 1) * _TASKS_A_SLOT
            )
        )
        async with _ending(sending):
            # Ray would hold a task for ever once every node that it may run on is gone.
            while not (await asyncio.wait([sending], timeout=_WATCH_EVERY))[0]:
                health.demand_a_stack()
                await self._look_at_nodes()
            sending.result()

    async def _look_at_nodes(self) -> None:
        """In place, since each `NodeHealth` reads the same table."""
        alive = await list_stack_nodes()
        for node in self._nodes.keys() - alive.keys():
            self._warn(f"Node {node.name} has left the Ray cluster.")
        self._nodes.clear()
        self._nodes.update(alive)

    async def _send(self, arm: Arm, health: NodeHealth, jobs: list[Job]) -> None:
        async with self._packing:
            await asyncio.sleep(0)  # filling the window at one go would keep Ctrl-C and reports waiting
            order = _order(arm, self._errands(jobs))
        while order:
            health.demand_a_stack()
            order = self._store(order, health, *await self._tasks.anywhere_but(health.dead, order))

    def _errands(self, jobs: list[Job]) -> list[Task]:
        errands = []
        for job in jobs:
            try:
                errands.append(job.load())
            except ChannelError as error:
                self._ledger.settle(skip_reason(error))
        return errands

    def _store(self, order: bytes, health: NodeHealth, node: RayNode, report: NodeReport) -> bytes | None:
        """Returns an order for whatever another node must take over."""
        for lookup in report.lookups:
            if lookup.id not in self._stored_lookups:
                self._stored_lookups.add(lookup.id)
                self._ledger.lookup(*lookup)
        for at, attempt in enumerate(report.attempts):
            kept = health.admit(node, attempt)
            for exchange in kept:
                exchange.notes["node"] = node.name
                self._ledger.keep(exchange)
            if attempt.dead or len(kept) < len(attempt.exchanges):
                _, arm, errands = unpack(order)
                if rest := errands[at].after(kept):
                    return _order(arm, [rest, *errands[at + 1 :]])
                self._ledger.settle(None)
                return _order(arm, errands[at + 1 :])
            self._ledger.settle(attempt.skipped)
        return None


@asynccontextmanager
async def _ending(*tasks: asyncio.Task[Any]) -> AsyncIterator[None]:
    """As a TaskGroup, but it cancels what is left, and wraps no error in a group."""
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def _order(arm: Arm, errands: list[Task]) -> bytes | None:
    return pack((NodeSender.send, arm, errands)) if errands else None
