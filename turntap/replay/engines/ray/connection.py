"""Joins a Ray cluster that is already running. Ray would wait for minutes, so each call has a deadline."""

import asyncio
import atexit
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TypeVar

import ray

from turntap.errors import InputError, UnfinishedError
from turntap.replay.plan import RAY_ADDRESS
from turntap.replay.target import DeadTargetError, check_alive
from turntap.stacks.upstream import parse_url

T = TypeVar("T")

_ANSWER_SECONDS = 12.0
_SHUTDOWN_SECONDS = 3.0


@asynccontextmanager
async def join_cluster(address: str) -> AsyncIterator[None]:
    """Stay connected to the cluster for the length of the block. Never start one."""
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
            yield
        finally:
            with suppress(TimeoutError):
                await _call_with_timeout(_SHUTDOWN_SECONDS, ray.shutdown)  # which ends the tasks left


async def ask_cluster(call: Callable[[], T]) -> T:
    """Make one of Ray's blocking calls, with a deadline."""
    try:
        return await _call_with_timeout(_ANSWER_SECONDS, call)
    except (TimeoutError, ray.exceptions.RayError):
        advice = "Once it is back, run the same command to resume."
        raise UnfinishedError(f"The Ray cluster has stopped answering. {advice}") from None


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
    def init_ray() -> None:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)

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
