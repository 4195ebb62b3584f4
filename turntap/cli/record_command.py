"""Runs the command of `turntap run` behind a proxy, and says what the user needs to know before it starts."""

import os
import time
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial

from turntap.cli.event_loop import run_loop
from turntap.cli.held_stderr import HeldStderr, hold_stderr
from turntap.cli.output import print_message
from turntap.log import stderr_has_room
from turntap.proxy.agent_launch import Launch, plan_launch
from turntap.proxy.base_urls import correct_v1
from turntap.proxy.command import SignalTracker, SilenceWatch, check_command, run_command, temporary_setup
from turntap.proxy.proxy import ProxySettings, open_proxy
from turntap.store.recorder import new_id

_TIME_TO_READ = 5.0  # before an interface covers a warning


def record_command(command: list[str], settings: ProxySettings) -> int:
    """Return the command's exit status."""
    check_command(command)
    launch = run_loop(
        plan_launch(command, os.environ, settings.upstream, identify=settings.identify, tell=print_message)
    )
    settings.upstream = replace(settings.upstream, model=launch.model or None)
    settings.command_id = new_id()
    settings.correct_path = partial(correct_v1, upstream_prefix=settings.upstream.prefix)
    shares_screen = launch.is_interactive and os.isatty(1) and os.isatty(2)
    warnings = list(launch.warnings)
    if shares_screen and launch.connect_problem:  # the proxy says so too, but the interface covers it at once
        warnings.append(launch.connect_problem)
    for line in (line for warning in warnings for line in warning.splitlines()):
        print_message(line)
    if shares_screen:
        settings.print_turns = False
        if warnings:
            print_message(f"Starting in {_TIME_TO_READ:g} s. Ctrl-C stops.")
            time.sleep(_TIME_TO_READ)
    with hold_stderr() if shares_screen else nullcontext() as held:
        return run_loop(_record(launch, settings, held))


async def _record(launch: Launch, settings: ProxySettings, held: HeldStderr | None) -> int:
    signals, silence = SignalTracker(), SilenceWatch()
    settings.is_stopping = signals.signalled_recently
    settings.hooks = [*settings.hooks, silence]
    async with open_proxy(settings, print_message) as url:
        print_message(
            f"Recording run {settings.run} in {settings.database}, forwarding to {settings.upstream.url}."
        )
        with temporary_setup(launch, url) as setup:
            for message in (*_describe(launch), *setup.warnings):
                print_message(message)
            if held:
                print_message(
                    "Warnings wait until it ends. To see turns arrive, run `turntap ui` in another terminal."
                )
                held.show()
            elif not (launch.is_interactive and os.isatty(0)):
                silence.start(launch.found.agent.title if launch.found else "the command", _warn_if_room)
            try:
                return await run_command(setup, url, signals, held.terminal if held else None)
            finally:
                silence.stop()


def _describe(launch: Launch) -> list[str]:
    if launch.found is None or not launch.model:
        return []
    uses = f"{launch.found.agent.title} uses {launch.model}"
    if launch.context_size:
        return [f"{uses}, with a context of {launch.context_size:,} tokens."]
    return [f"{uses}. turntap does not know the context size, so the agent keeps its own setting."]


def _warn_if_room(message: str) -> None:
    with suppress(OSError):
        if stderr_has_room():
            print_message(message)
