"""Giving orders to nodes, as Ray tasks."""

import asyncio
from collections.abc import Callable, Collection
from functools import cache
from typing import Any

import ray

from turntap.errors import InputError, TurntapError, UnfinishedError
from turntap.replay.engines.ray.connection import ask_cluster
from turntap.replay.engines.ray.messages import NodeSetup, RayNode, pack, unpack
from turntap.text import one_line
from turntap.version import __version__

RESOURCE = "turntap"  # a node that has a stack says so with this custom resource
_NODE_ID = "ray.io/node-id"
_RETRIES = 5


async def list_stack_nodes() -> dict[RayNode, float]:
    """Those alive now, each with how much of the resource it has."""
    return {
        RayNode(each["NodeID"], each["NodeManagerHostname"]): each["Resources"][RESOURCE]
        for each in await ask_cluster(ray.nodes)
        if each["Alive"] and each["Resources"].get(RESOURCE)
    }


class RayDispatcher:
    """Ray chooses the node, holds tasks back until one has room, and runs a task again if its worker dies."""

    def __init__(self, setup: NodeSetup) -> None:
        self._setup = pack(setup)
        self._share = 1 / setup.delivery.concurrency
        task = ray.remote(num_cpus=0, max_retries=_RETRIES, enable_task_events=False)(_by_value())
        self._with_options = cache(
            lambda share, nodes: task.options(
                resources={RESOURCE: share},
                label_selector={_NODE_ID: nodes} if nodes else None,
                scheduling_strategy="SPREAD",  # or a few episodes would all go to the first node
            )
        )

    async def on(self, node: RayNode, order: bytes) -> Any:
        """Even if its stack is busy."""
        return (await self._run(self._with_options(0, node.id), order))[1]

    async def anywhere_but(self, nodes: Collection[RayNode], order: bytes) -> tuple[RayNode, Any]:
        others = f"!in({','.join(node.id for node in nodes)})" if nodes else None
        return await self._run(self._with_options(self._share, others), order)

    async def _run(self, task: Any, order: bytes) -> tuple[RayNode, Any]:
        promised = task.remote(__version__, self._setup, order)
        try:
            *where, unfit, packed = await promised
        except asyncio.CancelledError:
            ray.cancel(promised, force=True)
            raise
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise UnfinishedError(
                f"Ray gave a task up ({one_line(f'{type(cause).__name__}: {cause}', 200)}). "
                "See the nodes' logs. The same command goes on from here."
            ) from None
        node = RayNode(*where)
        if unfit:
            raise InputError(
                f"Node {node.name} {one_line(unfit)}. Install turntap {__version__} where it runs `ray start`."
            )
        answer = unpack(packed)
        if isinstance(answer, TurntapError):
            raise type(answer)(f"On node {node.name}: {answer}")
        return node, answer


def _by_value() -> Callable[[str, bytes, bytes], tuple[str, str, str | None, bytes]]:
    """Ray sends an inner function whole, so this one can report from a node that lacks turntap."""

    def turntap_task(version: str, setup: bytes, order: bytes) -> tuple[str, str, str | None, bytes]:
        import socket

        where = ray.get_runtime_context().get_node_id(), socket.gethostname()
        try:
            from turntap import __version__ as installed

            if installed != version:
                return *where, f"has turntap {installed}", b""
            from turntap.replay.engines.ray.node import serve
        except ImportError as error:
            return *where, f"cannot import turntap ({error})", b""
        return *where, None, serve(setup, order)

    return turntap_task
