"""Makes one play: starts a proxy for it alone, runs the harness, and judges how it ended.

Nothing carries over from one play to the next, not even what `repair` has learned. So a result does not depend on
the order of the plays, on --concurrency, or on where the study was resumed.
"""

import asyncio
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from turntap.channels.caps import EpisodeCaps
from turntap.classify.plays import Play, TaskResult, play_label
from turntap.classify.verdict import REPLIED
from turntap.errors import InputError, UnfinishedError
from turntap.proxy.agent_launch import plan_launch
from turntap.proxy.arm_hooks import ArmHooks
from turntap.proxy.base_urls import command_environment, correct_v1
from turntap.proxy.channel_hooks import RewriteConfig
from turntap.proxy.command import temporary_setup
from turntap.proxy.proxy import ProxySettings, open_proxy
from turntap.replay.arm import Arm
from turntap.replay.sender import DeadTargetError, check_alive
from turntap.stacks.metadata_client import MetadataClient
from turntap.store.echoes import redact_echoes
from turntap.store.recorder import Recorder
from turntap.text import one_line
from turntap.workflows.study.ending import LastAttempt, decide_ending
from turntap.workflows.study.plan import OWN_MODEL, StudyPlan
from turntap.workflows.study.process import CommandResult, run_supervised
from turntap.workflows.study.turn_watch import TurnWatch

TASK_PLACEHOLDER = "{task}"
_KEY_VARIABLES = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")
_MIN_SECRET = 8  # a shorter key, such as `none`, is a placeholder
_SHELL_CANNOT_RUN = (126, 127)


class NotServedError(UnfinishedError):
    """The server was not there for a play, so the play says nothing about its task."""


@dataclass(frozen=True)
class Player:
    """Makes the plays of one run."""

    plan: StudyPlan
    run: str
    database: Path
    recorder: Recorder
    warn: Callable[[str], None]

    async def try_proxy(self, arm: Arm) -> None:
        """Start and stop an arm's proxy, so that a missing template fails now and not hours later."""
        async with self._open_proxy(arm, Play("", "", "", 0), None, asyncio.Event()):
            pass

    async def play(self, arm: Arm, play: Play) -> TaskResult:
        """Return a play's result. Raise DeadTargetError or NotServedError if the server took no proper part in it."""
        settings, stop = self.plan.settings, asyncio.Event()
        await check_alive(arm.upstream)
        environment = _play_environment(arm, play)
        if settings.setup:
            prepared = await self._run_shell("--setup", settings.setup, environment)
            if prepared.status != 0:
                raise InputError(_explain_failure("--setup", prepared))
        watch, started = TurnWatch(self.run, play, stop.set), time.time()
        status, output = await self._run_harness(arm, play, environment, watch, stop)
        ended, last = time.time(), await asyncio.to_thread(watch.judge_last)
        await self._check_was_served(arm, watch, last)
        if last is None and status in _SHELL_CANNOT_RUN:
            raise InputError(_explain_failure("The command", CommandResult(status, output)))
        ending = decide_ending(last, status)
        if settings.check and status is not None:
            checked = await self._run_shell("--check", settings.check, environment, status)
            if checked.status in (None, *_SHELL_CANNOT_RUN):
                raise InputError(_explain_failure("--check", checked))
            output += (
                f"\n[the harness exited with {status}, and --check with {checked.status}]\n{checked.output}"
            )
            status = checked.status
        return TaskResult(
            run=self.run,
            arm=play.arm,
            upstream=arm.upstream.name,
            model=arm.model or watch.model or OWN_MODEL,
            channel=arm.channel,
            task=play.task,
            repeat=play.repeat,
            episode_label=play_label(play.task, play.repeat),
            exit_status=status,
            ending=ending,
            started=started,
            ended=ended,
            output=output,
            play=play.id,
        )

    async def _run_harness(
        self, arm: Arm, play: Play, environment: Mapping[str, str], watch: TurnWatch, stop: asyncio.Event
    ) -> CommandResult:
        settings = self.plan.settings
        # Only a whole argument is replaced, so that no shell or interpreter reads a task as code.
        command = [play.task if word == TASK_PLACEHOLDER else word for word in settings.command]
        upstream = replace(arm.upstream, model=arm.model)
        launch = await plan_launch(
            command, environment, upstream, identify=settings.identify, tell=self.warn, folder=settings.folder
        )
        async with self._open_proxy(arm, play, watch, stop) as url:
            with temporary_setup(launch, url) as setup:
                for line in "\n".join([*launch.warnings, *setup.warnings]).splitlines():
                    self.warn(line)
                variables = command_environment(url, environment) | dict(setup.variables)
                return await self._run_limited(setup.arguments, variables, stop)

    def _open_proxy(
        self, arm: Arm, play: Play, watch: TurnWatch | None, stop: asyncio.Event
    ) -> AbstractAsyncContextManager[str]:
        plan, settings = self.plan, self.plan.settings
        caps, forcing = (
            EpisodeCaps(settings.max_turns, settings.max_repeats),
            ArmHooks(arm.model, arm.stream, self.warn),
        )
        proxy = ProxySettings(
            database=self.database,
            recorder=self.recorder,
            keep_empty_run=False,
            run=self.run,
            upstream=replace(arm.upstream, model=arm.model),
            timeout=settings.timeout,
            declared_tools=plan.declared_tools,
            identify=settings.identify,
            command_id=play.id,
            correct_path=partial(correct_v1, upstream_prefix=arm.upstream.prefix),
            label=watch.label if watch else None,
            first_hooks=[forcing.change_request, watch] if watch else [],
            rewrite_config=RewriteConfig(arm.channel, plan.wording, None, caps, settings.accept_quoted_calls),
            hooks=[forcing.change_reply],
            is_stopping=stop.is_set,
        )
        return open_proxy(proxy, self.warn)

    async def _run_shell(
        self, flag: str, script: str, environment: Mapping[str, str], harness_status: int | None = None
    ) -> CommandResult:
        told = {} if harness_status is None else {"TURNTAP_EXIT_STATUS": str(harness_status)}
        return await self._run_limited(
            ["/bin/sh", "-c", script, flag], {**environment, **told}, asyncio.Event()
        )

    async def _run_limited(
        self, command: Sequence[str], environment: Mapping[str, str], stop: asyncio.Event
    ) -> CommandResult:
        settings = self.plan.settings
        timer = asyncio.get_running_loop().call_later(settings.time_limit, stop.set)
        try:
            status, output = await run_supervised(command, environment, settings.folder, stop)
        finally:
            timer.cancel()
        names = {*_KEY_VARIABLES, "TURNTAP_API_KEY", *(arm.upstream.api_key_env for arm in self.plan.arms)}
        keys = {environment.get(name or "", "").strip() for name in names}
        secrets = [key for key in keys if len(key) >= _MIN_SECRET and key.isascii()]
        return CommandResult(status, redact_echoes(output.encode(), secrets).decode(errors="replace"))

    async def _check_was_served(self, arm: Arm, watch: TurnWatch, last: LastAttempt | None) -> None:
        if last is None or (last.outcome in REPLIED and not watch.was_unreachable):
            return
        upstream = arm.upstream
        await check_alive(upstream)
        if last.shows_no_server:
            raise NotServedError(one_line(last.evidence, 300))
        if watch.was_unreachable:
            raise NotServedError(f"{upstream.url} could not be reached for a moment.")
        if last.status is None and self.plan.settings.identify:  # it may take connections, and be frozen
            ask = MetadataClient(upstream, upstream.api_key_headers())
            await ask("/v1/models")
            if ask.unresponsive:
                raise DeadTargetError(f"{upstream.url} takes connections, but answers nothing. Restart it.")


def _play_environment(arm: Arm, play: Play) -> dict[str, str]:
    variables = {"PYTHONUNBUFFERED": "1", **os.environ}  # or a harness that is stopped would lose its output
    variables |= {"TURNTAP_TASK": play.task, "TURNTAP_REPEAT": str(play.repeat), "TURNTAP_ARM": play.arm}
    variables["TURNTAP_PLAY"] = play.id
    if arm.model:
        variables["TURNTAP_MODEL"] = arm.model
    for _, value in arm.upstream.api_key_headers():
        variables |= dict.fromkeys(_KEY_VARIABLES, value.removeprefix("Bearer "))
    return variables


def last_line(output: str) -> str:
    return one_line(output.strip().rpartition("\n")[2])


def _explain_failure(what: str, result: CommandResult) -> str:
    how = "ran past --time-limit" if result.status is None else f"exited with {result.status}"
    printed = f", after printing: {last_line(result.output).rstrip('.')}" if result.output.strip() else ""
    return f"{what} {how}{printed}. That play is not counted. Fix the cause, and run the study again."
