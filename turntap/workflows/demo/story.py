"""The demo's steps. They are the product's own, and work on any pair of servers."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from itertools import count

from turntap.analysis.diagnosis import Diagnoses, diagnosis_of
from turntap.analysis.diagnosis.verification import Verification
from turntap.analysis.report.build import Report, report_runs
from turntap.channels.names import Channel
from turntap.errors import UnfinishedError
from turntap.proxy.proxy import Settings, proxying
from turntap.replay.plan import Arm, ReplayPlan
from turntap.replay.tasks.turn import ReplayRun
from turntap.stacks.upstream import Upstream
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import counted
from turntap.workflows.demo.agent import TASKS, attempt_tasks
from turntap.workflows.verify import plan_trial, run_trial


@dataclass
class Step:
    title: str
    command: str  # how to do the same on one's own traffic
    report: Report | None = None
    diagnoses: Diagnoses | None = None
    verification: Verification | None = None


async def tell_story(store: Store, ollama: Upstream, llama_cpp: Upstream) -> AsyncIterator[Step]:
    taken = {run.name for run in store.runs()}
    name = next(each for each in (f"demo{n if n > 1 else ''}" for n in count(1)) if each not in taken)
    source = Selection(name)

    async def replayed(title: str, upstream: Upstream, *channels: Channel) -> Step:
        plan = ReplayPlan(source=source, arms=tuple(Arm(upstream, channel) for channel in channels))
        with ReplayRun(store, plan, f"{name}-{upstream.name}") as job:
            if dead := (await job.run()).dead:
                raise UnfinishedError(" ".join(dead.values()))
        store.catch_up()
        flags = "".join(f" --channel {channel}" for channel in channels)
        return Step(
            title,
            f"turntap replay {name} --to {upstream.name}{flags}",
            report_runs(store, [Selection(job.name)]),
        )

    async with proxying(
        Settings(database=store.path, upstream=ollama, run=name, print_turns=False), store.warn
    ) as url:
        await attempt_tasks(url)
    store.catch_up()
    yield Step(
        f"An agent tries {counted(len(TASKS), 'task')} on Ollama, through the proxy.",
        f"turntap run --upstream ollama --run {name} -- python agent.py",
        report_runs(store, [source]),
    )
    yield await replayed("The same requests, with the tools moved into the prompt.", ollama, Channel.TEXT)
    yield await replayed(
        "The same requests and weights, on llama.cpp.", llama_cpp, Channel.NATIVE, Channel.TEXT
    )
    channels = (Channel.TEXT, Channel.CONSTRAINED)
    trial = plan_trial(store, [source], lambda _: Arm(ollama, Channel.NATIVE), channels=channels)
    yield Step(
        "Whose fault was it, and what mends it?",
        f"turntap diagnose {name} --verify",
        diagnoses=diagnosis_of(store, [source]),
        verification=await run_trial(store, trial) if trial else None,
    )
