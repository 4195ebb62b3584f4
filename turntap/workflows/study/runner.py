"""Goes through the plays that a study's run does not yet hold, one arm after another."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import lru_cache
from itertools import product

from turntap.agents.registry import find_agent
from turntap.channels.registry import get_channel
from turntap.classify.plays import Play, PlayEnding, TaskResult, play_label
from turntap.errors import InputError, UnfinishedError
from turntap.index.indexer_process import open_recorder
from turntap.proxy.agent_launch import is_listed
from turntap.replay.arm import Arm
from turntap.replay.sender import DeadTargetError, check_alive
from turntap.stacks.served_models import list_models
from turntap.stacks.upstream import Upstream
from turntap.store.recorder import new_id, new_run_name
from turntap.store.runs import STUDY_KIND, Run, Selection
from turntap.store.store import Store
from turntap.store.task_results import encode_result
from turntap.text import one_line, printable
from turntap.wire.json_values import as_objects
from turntap.wire.types import Json
from turntap.workflows.study.lock import try_lock_study
from turntap.workflows.study.plan import StudyPlan, name_arm, short_hash
from turntap.workflows.study.player import TASK_PLACEHOLDER, NotServedError, Player, last_line

_MAX_NOT_SERVED = 3  # plays in a row, before their arm is given up


class Study:
    """A plan, and the run that it writes. Call `prepare`, and then `run`."""

    def __init__(self, store: Store, plan: StudyPlan, name: str) -> None:
        self.name, self.arms = name, plan.arms
        self.played = 0
        self.problems: dict[str, str] = {}  # why plays were left, by the name of their upstream or arm
        self._store, self._plan = store, plan
        self._warn: Callable[[str], None] = lru_cache(maxsize=256)(store.warn)  # each play would repeat it
        run = next((run for run in store.runs() if run.name == name), None)
        self.resumed = run is not None
        self._earlier: Json = (run and run.plan) or {}
        # Tasks that a server did not serve. They go last, so that one which crashes it does not hold up the rest.
        self._postponed = set(map(str, self._earlier.get("postponed", ())))
        results = store.task_results([Selection(name)]) if run else []
        self._done = {(each.arm, each.task, each.repeat) for each in results}
        if run:
            self._check_resumes(run)
        self._has_warned_of_silence = False

    async def prepare(self) -> None:
        """Find the servers that are down, and settle the model of each arm that names none."""
        plan, served = self._plan, dict[Upstream, list[str]]()
        for upstream in dict.fromkeys(arm.upstream for arm in plan.arms):
            served[upstream] = []
            try:
                await check_alive(upstream)
            except DeadTargetError as error:
                self.problems[upstream.name] = str(error)
                continue
            if plan.settings.identify:
                served[upstream] = (await list_models(upstream, upstream.api_key_headers())).names
        self.arms = tuple(dict.fromkeys(self._settle_model(arm, served[arm.upstream]) for arm in plan.arms))
        self._warn_of_command()

    def _warn_of_command(self) -> None:
        settings = self._plan.settings
        if any(TASK_PLACEHOLDER in word and word != TASK_PLACEHOLDER for word in settings.command):
            self._warn(
                f"{TASK_PLACEHOLDER} is not replaced inside a longer argument. Make it an argument of its own, "
                "or have the command read $TURNTAP_TASK."
            )
        found = find_agent(settings.command)
        if found and not settings.check:
            self._warn(
                f"{found.agent.title} exits with 0 whether or not it solved the task, and that counts as success. "
                "Give --check a command that tests its work."
            )

    def count_pending(self) -> Counter[str]:
        """Count the plays still to make, by arm."""
        tasks, repeats = set(self._plan.tasks), self._plan.settings.repeat
        done = Counter(arm for arm, task, repeat in self._done if task in tasks and 1 <= repeat <= repeats)
        return +Counter({name: len(tasks) * repeats - done[name] for name in map(name_arm, self.arms)})

    def list_problems(self) -> list[str]:
        """Return why plays are left. A server that is down matters only if it has plays to make."""
        pending = self.count_pending()
        left = [arm for arm in self.arms if pending[name_arm(arm)]]
        reasons = (self.problems.get(arm.upstream.name) or self.problems.get(name_arm(arm)) for arm in left)
        return [reason for reason in dict.fromkeys(reasons) if reason]

    async def run(self, on_result: Callable[[TaskResult], None]) -> None:
        """Make the pending plays. A server that is down stops only its own arms."""
        pending, database = self.count_pending(), self._store.path.absolute()
        arms = [arm for arm in self.arms if pending[name_arm(arm)] and arm.upstream.name not in self.problems]
        if not arms:
            return
        # A server that is down could not name its model, so its arm may yet get another name.
        named = [arm for arm in self.arms if arm.model or arm.upstream.name not in self.problems]
        record = self._plan.record(named, self._earlier)
        with open_recorder(database, self._warn, print_turns=False) as recorder:
            player = Player(self._plan, self.name, database, recorder, self._warn)
            for arm in arms:
                if get_channel(arm.channel).needs_template:
                    await player.try_proxy(arm)
            recorder.start_run(self.name, STUDY_KIND, record | {"postponed": sorted(self._postponed)})
            late = [task for task in self._plan.tasks if short_hash(task) in self._postponed]
            early = [task for task in self._plan.tasks if short_hash(task) not in self._postponed]
            for tasks, arm in product((early, late), arms):
                await self._play_arm(player, arm, tasks, on_result)
            ending = {"postponed": sorted(self._postponed)} if self.count_pending() else {"finished": True}
            recorder.start_run(self.name, STUDY_KIND, record | ending)

    async def _play_arm(
        self, player: Player, arm: Arm, tasks: Sequence[str], on_result: Callable[[TaskResult], None]
    ) -> None:
        plays, not_served = self._list_plays(arm, tasks), 0

        async def work() -> None:
            nonlocal not_served
            for play in plays:
                if arm.upstream.name in self.problems or not_served >= _MAX_NOT_SERVED:
                    return
                try:
                    result = await player.play(arm, play)
                except DeadTargetError as error:
                    self.problems[arm.upstream.name] = str(error)
                    self._postponed.add(short_hash(play.task))
                except NotServedError as error:
                    not_served += 1
                    self._postponed.add(short_hash(play.task))
                    self.problems[play.arm] = f"{play.arm}: {str(error).rstrip('.')}."
                    label = play_label(play.task, play.repeat)
                    self._warn(f"{label} is not counted, since the server did not serve it. {error}")
                else:
                    not_served = 0
                    self._store_result(player, result)
                    on_result(result)
                    self._warn_if_silent(result)

        workers = [asyncio.create_task(work()) for _ in range(self._plan.settings.concurrency)]
        try:
            await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        finally:
            for worker in workers:
                worker.cancel()
            errors = await asyncio.gather(*workers, return_exceptions=True)
        for error in errors:
            if isinstance(error, Exception):
                raise error

    def _list_plays(self, arm: Arm, tasks: Sequence[str]) -> Iterator[Play]:
        """Yield every task before any is repeated, so that a study that is cut short still covers its tasks."""
        name = name_arm(arm)
        for repeat in range(1, self._plan.settings.repeat + 1):
            for task in tasks:
                if (name, task, repeat) not in self._done:
                    yield Play(new_id(), name, task, repeat)

    def _store_result(self, player: Player, result: TaskResult) -> None:
        recorder, exchange = player.recorder, encode_result(result, new_id())
        exchange.connection = recorder.name
        if recorder.lost or not recorder.write_exchange(exchange):
            raise UnfinishedError(
                "A play could not be recorded. Free some disk space, and run the study again."
            )
        self._done.add((result.arm, result.task, result.repeat))
        self.played += 1

    def _warn_if_silent(self, result: TaskResult) -> None:
        if result.ending is not PlayEnding.NO_REQUEST or self._has_warned_of_silence:
            return
        self._has_warned_of_silence = True
        printed = (
            f"Its last line: {last_line(result.output)}" if result.output.strip() else "It printed nothing."
        )
        self._warn(
            f"{result.episode_label} sent no request through turntap, so its result says nothing about the arm. "
            "If the harness is broken, or has a base URL of its own, stop, fix it, and give --as a new name. "
            f"{printed}"
        )

    def _settle_model(self, arm: Arm, served: Sequence[str]) -> Arm:
        """Return the arm with its own model, or the server's only one, or the one that it had before."""
        upstream = arm.upstream.name
        if arm.model:
            if served and not is_listed(arm.model, served):
                self._warn(
                    f"{upstream} does not list {arm.model}. If it answers anyway, its arms measure another model. "
                    f"It has: {one_line(', '.join(served))}."
                )
            return arm
        before = [
            each.get("model")
            for each in as_objects(self._earlier.get("arms"))
            if each.get("upstream") == upstream
        ]
        if len(served) == 1 and printable(served[0]) == served[0] and None not in before:
            return replace(arm, model=served[0])
        kept = [model for model in before if model is None or not served or model in served]
        return replace(arm, model=kept[-1] if kept else None)

    def _check_resumes(self, run: Run) -> None:
        shown = one_line(run.name)
        if run.kind != STUDY_KIND or self._store.is_redacted(run.name):
            kind = f"a {run.kind}" if run.kind != STUDY_KIND else "redacted"
            raise InputError(f"Run {shown} is {kind}, so a study cannot add to it. Give --as another name.")
        if self._done:
            self._plan.check_resumes(run.name, self._earlier)
            for file in self._plan.changed_files(self._earlier):
                advice = "If that changes its results, give --as a new name."
                self._warn(f"{file} has changed since {shown} was last played. {advice}")
        else:  # nothing was measured yet, so a mistake in the command may still be corrected
            self._earlier = {}


@contextmanager
def open_study(store: Store, plan: StudyPlan) -> Iterator[Study]:
    """Hold the study for this process. With no name, resume an unfinished one with the same command."""
    name, fingerprint = plan.settings.name, plan.fingerprint()
    plans = {run.name: run.plan or {} for run in reversed(store.runs()) if run.kind == STUDY_KIND}
    alike = [
        each for each, old in plans.items() if old.get("fingerprint") == fingerprint and "finished" not in old
    ]
    for candidate in [name] if name else [*alike, new_run_name(STUDY_KIND)]:
        with nullcontext(True) if plan.settings.dry_run else try_lock_study(store.path, candidate) as is_held:
            if is_held:
                yield Study(store, plan, candidate)
                return
    raise InputError(f"Another process is playing {one_line(candidate)}. Wait, or give --as another name.")
