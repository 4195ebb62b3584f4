"""Hands orders to nodes, as Ray tasks."""

import asyncio
from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple

import ray

from turntap.errors import InputError, TurntapError, UnfinishedError
from turntap.replay.engines.ray.connection import ask_cluster
from turntap.replay.engines.ray.messages import NodeSetup, pack, unpack
from turntap.text import one_line
from turntap.version import __version__

RESOURCE = "turntap"  # a node that has a stack says so with this custom resource
_NODE_ID_LABEL = "ray.io/node-id"
_MAX_RETRIES = 5


class RayNode(NamedTuple):
    """A machine of the cluster. Several nodes may share a host."""

    id: str
    host: str

    @property
    def name(self) -> str:
        return f"{one_line(self.host)}/{self.id[:8]}"


async def list_stack_nodes() -> dict[RayNode, float]:
    """Return the live nodes that have a stack, each with how much of the resource it has."""
    return {
        RayNode(each["NodeID"], each["NodeManagerHostname"]): each["Resources"][RESOURCE]
        for each in await ask_cluster(ray.nodes)
        if each["Alive"] and each["Resources"].get(RESOURCE)
    }


class RayDispatcher:
    """Runs packed orders. Ray picks the node, waits until it has room, and runs an order again if its worker dies."""

    def __init__(self, setup: NodeSetup) -> None:
        self._packed_setup = pack(setup)
        self._share = 1 / setup.plan.concurrency  # of a node's resource, for each order
        remote = ray.remote(num_cpus=0, max_retries=_MAX_RETRIES, enable_task_events=False)(_make_function())
        self._configure = cache(
            lambda share, selector: remote.options(
                resources={RESOURCE: share},
                label_selector={_NODE_ID_LABEL: selector} if selector else None,
                scheduling_strategy="SPREAD",  # or a few episodes would all go to the first node
            )
        )

    async def run_on_node(self, node: RayNode, order: bytes) -> Any:
        """Return this node's answer, which it gives even if its stack is busy."""
        _, answer = await self._run(self._configure(0, node.id), order)
        return answer

    async def run_anywhere(self, order: bytes, excluded: Collection[RayNode]) -> tuple[RayNode, Any]:
        """Return the node that Ray chose, and its answer."""
        selector = f"!in({','.join(node.id for node in excluded)})" if excluded else None
        return await self._run(self._configure(self._share, selector), order)

    async def _run(self, function: Any, order: bytes) -> tuple[RayNode, Any]:
        pending = function.remote(__version__, self._packed_setup, order)
        try:
            node_id, host, install_problem, packed_answer = await pending
        except asyncio.CancelledError:
            ray.cancel(pending, force=True)
            raise
        except ray.exceptions.RayError as error:
            cause = getattr(error, "cause", error)
            raise UnfinishedError(
                f"Ray gave a task up ({one_line(f'{type(cause).__name__}: {cause}', 200)}). "
                "See the nodes' logs. Run the same command to resume."
            ) from None
        node = RayNode(node_id, host)
        if install_problem:
            advice = f"Install turntap {__version__} where it runs `ray start`."
            raise InputError(f"Node {node.name} {one_line(install_problem)}. {advice}")
        answer = unpack(packed_answer)
        if isinstance(answer, TurntapError):
            raise type(answer)(f"On node {node.name}: {answer}")
        return node, answer


def _make_function() -> Callable[[str, bytes, bytes], tuple[str, str, str | None, bytes]]:
    """Return the function that Ray runs on a node.

    Ray sends an inner function whole. This one does its own imports and returns a plain tuple, so that it can
    report from a node that lacks turntap.
    """

    def turntap_task(version: str, setup: bytes, order: bytes) -> tuple[str, str, str | None, bytes]:
        import socket

        node_id, host = ray.get_runtime_context().get_node_id(), socket.gethostname()
        try:
            from turntap import __version__ as installed  # where every release has it

            if installed != version:
                return node_id, host, f"has turntap {installed}", b""
            from turntap.replay.engines.ray.node import handle_order
        except ImportError as error:
            return node_id, host, f"cannot import turntap ({error})", b""
        return node_id, host, None, handle_order(setup, order)

    return turntap_task
