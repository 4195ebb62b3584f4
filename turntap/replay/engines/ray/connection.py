"""Joining a Ray cluster that is already running. Ray would wait for minutes, so each call has a deadline."""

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

_PATIENCE = 12.0
_LEAVING = 3.0
_WHICH = (
    "Give --ray the address that `ray start --head` printed, and run this on one of the cluster's machines."
)


@asynccontextmanager
async def join_cluster(address: str) -> AsyncIterator[None]:
    if address == "auto":
        address = os.environ.get("RAY_ADDRESS") or address
        if not RAY_ADDRESS.fullmatch(address):  # with `local`, Ray would start a cluster
            raise InputError(
                "$RAY_ADDRESS is not HOST:PORT. Unset it, or give --ray the head node's address."
            )
    # Ray's own farewell has no deadline, and waits for a greeting that may never end.
    atexit.unregister(ray.shutdown)
    # Ray has no switch for what it prints: its C++ on stderr until it has joined, and then news on stdout.
    with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
        with _stderr_to(nowhere.fileno()):
            await _join(address)
        try:
            yield
        finally:
            with suppress(TimeoutError):
                await _within(_LEAVING, ray.shutdown)  # Ray then ends the tasks that are left


async def ask_cluster(question: Callable[[], T]) -> T:
    try:
        return await _within(_PATIENCE, question)
    except (TimeoutError, ray.exceptions.RayError):
        raise UnfinishedError(
            "The Ray cluster has stopped answering. Once it is back, the same command goes on from here."
        ) from None


@contextmanager
def _stderr_to(descriptor: int) -> Iterator[None]:
    saved = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


async def _join(address: str) -> None:
    def greet() -> None:
        ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False)

    try:
        async with asyncio.timeout(_PATIENCE):
            if address != "auto":
                await check_alive(parse_url(address))
            await _within(_PATIENCE, greet)
    except (DeadTargetError, OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise _explained(address, error) from None


def _explained(address: str, error: Exception) -> Exception:
    said = str(error.__cause__ or error)
    if len(versions := re.findall(r"Ray: (\S+)\s+Python: (\S+)", said)) == 2:
        theirs, ours = (f"Ray {ray_version} on Python {python}" for ray_version, python in versions)
        return InputError(
            f"The cluster runs {theirs}, and this is {ours}. Install the cluster's versions here."
        )
    if isinstance(error, ray.exceptions.AuthenticationError):
        return InputError(
            "The Ray cluster's token is missing or wrong. Put what `ray get-auth-token` prints on its head node "
            "in ~/.ray/auth_token, or set RAY_AUTH_MODE as it is there."
        )
    where = "on this machine" if address == "auto" else f"at {address}"
    return UnfinishedError(f"No Ray cluster answers {where}. {_WHICH}")


async def _within(seconds: float, call: Callable[[], T]) -> T:
    """In a thread that nobody waits for at exit, as they would for asyncio's own."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wait_for(asyncio.wrap_future(outcome), seconds)
