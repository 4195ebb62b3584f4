"""Talks to Ray: joins a running cluster, lists its nodes, and hands them orders as Ray tasks.

Ray would wait for minutes, so each blocking call has a deadline.
"""

import asyncio
import atexit
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, redirect_stdout, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import ray

from turntap.errors import InputError, TurntapError, UnfinishedError
from turntap.replay.engines.ray.node import CheckOrder, NodeSetup, pack, unpack
from turntap.replay.plan import RAY_ADDRESS
from turntap.replay.sender import DeadTargetError, check_alive
from turntap.stacks.upstream import parse_url
from turntap.text import one_line
from turntap.version import __version__

T = TypeVar("T")

_ANSWER_SECONDS = 12.0
_SHUTDOWN_SECONDS = 3.0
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


@asynccontextmanager
async def join_cluster(address: str) -> AsyncIterator[dict[RayNode, float]]:
    """Stay connected to the cluster for the length of the block, and yield its stack nodes. Never start one."""
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
        if not RAY_ADDRESS.fullmatch(address):  # with `local`, Ray would start a cluster
            advice = "Unset it, or give --ray the head node's address."
            raise InputError(f"$RAY_ADDRESS is not HOST:PORT. {advice}")
    # Ray's own shutdown at exit has no deadline, and waits for a `ray.init` that may never end.
    atexit.unregister(ray.shutdown)
    # Ray has no switch for what it prints: its C++ on stderr until it has joined, and then news on stdout.
    with Path(os.devnull).open("w") as devnull, redirect_stdout(devnull):
        with _redirect_stderr(devnull.fileno()):
            await _join(address)
        try:
            nodes = await list_stack_nodes()
            if not nodes:
                advice = f"""Start those that do with: ray start --resources '{{"{RESOURCE}": 1}}'"""
                raise InputError(f"No node of the Ray cluster says that it has a stack. {advice}")
            yield nodes
        finally:
            with suppress(TimeoutError):
                await _call_with_timeout(_SHUTDOWN_SECONDS, ray.shutdown)  # which ends the tasks left


@contextmanager
def _redirect_stderr(descriptor: int) -> Iterator[None]:
    saved = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


async def _join(address: str) -> None:
    init_ray = partial(ray.init, address, logging_level=logging.CRITICAL, log_to_driver=False)
    try:
        async with asyncio.timeout(_ANSWER_SECONDS):
            if address != "auto":
                await check_alive(parse_url(address))
            await _call_with_timeout(_ANSWER_SECONDS, init_ray)
    except (DeadTargetError, OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise _explain_failure(address, error) from None


def _explain_failure(address: str, error: Exception) -> Exception:
    versions = re.findall(r"Ray: (\S+)\s+Python: (\S+)", str(error.__cause__ or error))
    if len(versions) == 2:
        theirs, ours = (f"Ray {ray_version} on Python {python}" for ray_version, python in versions)
        advice = "Install the cluster's versions here."
        return InputError(f"The cluster runs {theirs}, and this is {ours}. {advice}")
    if isinstance(error, ray.exceptions.AuthenticationError):
        return InputError(
            "The Ray cluster's token is missing or wrong. Put what `ray get-auth-token` prints on its head node "
            "in ~/.ray/auth_token, or set RAY_AUTH_MODE as it is there."
        )
    where = "on this machine" if address == "auto" else f"at {address}"
    return UnfinishedError(
        f"No Ray cluster answers {where}. Give --ray the address that `ray start --head` printed, "
        "and run this on one of the cluster's machines."
    )


async def _call_with_timeout(seconds: float, call: Callable[[], T]) -> T:
    """Run `call` in a daemon thread. Python would wait at exit for one of asyncio's own."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wait_for(asyncio.wrap_future(outcome), seconds)


async def list_stack_nodes() -> dict[RayNode, float]:
    """Return the live nodes that have a stack, each with how much of the resource it has."""
    try:
        nodes = await _call_with_timeout(_ANSWER_SECONDS, ray.nodes)
    except (TimeoutError, ray.exceptions.RayError):
        advice = "Once it is back, run the same command to resume."
        raise UnfinishedError(f"The Ray cluster has stopped answering. {advice}") from None
    return {
        RayNode(each["NodeID"], each["NodeManagerHostname"]): each["Resources"][RESOURCE]
        for each in nodes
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

    async def check_node(self, node: RayNode, models: Sequence[str]) -> Any:
        """Return the reason for each of a node's dead upstreams. It answers even if its stack is busy."""
        _, answer = await self._run(self._configure(0, node.id), pack(CheckOrder(models)))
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
