"""The demo's steps: record a small harness with and without repair, replay its turns, and diagnose them.

They work on any two servers. `serve_recording` plays back the real ones that scripts/record_demo.py recorded.
"""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from importlib.resources import files

import orjson

from turntap.analysis.diagnosis.build import Diagnoses, diagnose_runs
from turntap.analysis.diagnosis.verification import Verification
from turntap.analysis.report.build import Report, report_runs
from turntap.analysis.run_summary import RunSummary, summarise_run
from turntap.channels.caps import EpisodeCaps
from turntap.channels.registry import ConstrainedChannel, NativeChannel, RepairChannel
from turntap.channels.wording import Wording
from turntap.classify.stack_info import StackInfo
from turntap.errors import UnfinishedError
from turntap.http.access import AccessPolicy
from turntap.http.client import Client
from turntap.index.indexer import IndexedStore
from turntap.proxy.channel_hooks import RewriteConfig
from turntap.proxy.playback import PlaybackIndex, open_playback
from turntap.proxy.proxy import ProxySettings, open_proxy
from turntap.replay.plan import Arm, ReplayPlan
from turntap.replay.tasks.turn import ReplayRun
from turntap.stacks.send import send_exchange
from turntap.stacks.upstream import Upstream, parse_url
from turntap.store.runs import Selection
from turntap.text import counted
from turntap.wire.apis import PATHS
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import exchange_from_json
from turntap.wire.tools import chat_tool
from turntap.wire.types import Api, Json, Tool
from turntap.workflows.verify import run_verification
from turntap.workflows.verify_plan import plan_verification

RECORDING = files(__package__) / "recording.jsonl"
MODEL = "smol-1.7b"
TASKS = (
    "What is the weather in Lisbon?",
    "Do I need an umbrella in Bergen today?",
    "How warm is it in Nairobi right now?",
    "Set a timer for 12 minutes.",
    "The pasta needs 9 minutes. Time it for me.",
    "Start a timer for half an hour.",
    "Convert 250 USD to EUR.",
    "How much is 80 GBP in JPY?",
    "Add oat milk to my shopping list.",
    "We are out of coffee, put it on the list.",
)
_TIMEOUT = 600.0


def _tool(name: str, description: str, **types: str) -> Json:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    parameters = {"type": "object", "properties": properties, "required": list(types)}
    return chat_tool(Tool(name, description, parameters))


_CURRENCY_ARGUMENTS = {"amount": "number", "source": "string", "target": "string"}
TOOLS = (
    _tool("get_weather", "Get the current weather in a city.", city="string"),
    _tool("set_timer", "Start a kitchen timer.", minutes="integer"),
    _tool("convert_currency", "Convert money between currencies.", **_CURRENCY_ARGUMENTS),
    _tool("add_to_list", "Add an item to the shopping list.", item="string"),
)


@dataclass
class DemoStep:
    """One finished step, with the results to print."""

    title: str
    command: str  # how to do the same on one's own traffic
    report: Report | None = None
    summary: RunSummary | None = None
    diagnoses: Diagnoses | None = None
    verification: Verification | None = None


async def run_demo(store: IndexedStore, ollama: Upstream, llama_cpp: Upstream) -> AsyncIterator[DemoStep]:
    """Run the steps, and yield each as it finishes."""
    taken = {run.name for run in store.runs()}
    name, number = "demo", 1
    while name in taken:
        number += 1
        name = f"demo{number}"
    source = Selection(name)
    native, repair = NativeChannel.name, RepairChannel.name

    async def replay(title: str, upstream: Upstream, *channels: str) -> DemoStep:
        plan = ReplayPlan(source=source, arms=tuple(Arm(upstream, channel) for channel in channels))
        with ReplayRun(store, plan, f"{name}-{upstream.name}") as run:
            totals = await run.run()
            if totals.dead:
                raise UnfinishedError(" ".join(totals.dead.values()))
        store.catch_up()
        flags = "".join(f" --channel {channel}" for channel in channels)
        command = f"turntap replay {name} --to {upstream.name}{flags}"
        return DemoStep(title, command, report_runs(store, [Selection(run.name)]))

    async def record(run: str, config: RewriteConfig | None) -> Report:
        settings = ProxySettings(
            database=store.path, upstream=ollama, run=run, print_turns=False, rewrite_config=config
        )
        async with open_proxy(settings, store.warn) as url:
            await _run_harness(url)
        store.catch_up()
        return report_runs(store, [Selection(run)])

    title = f"An agent tries {counted(len(TASKS), 'task')} on Ollama, through the proxy."
    yield DemoStep(
        title, f"turntap run --upstream ollama --run {name} -- python agent.py", await record(name, None)
    )
    repaired = await record(f"{name}-repaired", RewriteConfig(repair, Wording(), None, EpisodeCaps()))
    yield DemoStep(
        "The same agent and server, with --repair.",
        f"turntap run --upstream ollama --run {name}-repaired --repair -- python agent.py",
        repaired,
        summarise_run(store, repaired),
    )
    yield await replay("The same requests and weights, on llama.cpp.", llama_cpp, native, repair)
    channels = (repair, ConstrainedChannel.name)
    plan = plan_verification(store, [source], lambda _: Arm(ollama, native), channels=channels)
    yield DemoStep(
        "Whose fault was it, and what fixes it?",
        f"turntap diagnose {name} --verify",
        diagnoses=diagnose_runs(store, [source]),
        verification=await run_verification(store, plan) if plan else None,
    )


async def _run_harness(base_url: str) -> None:
    """Send each task with `tools`, as any OpenAI client does. Each ends at one reply: a refusal leads nowhere."""
    with closing(Client(parse_url(base_url))) as client:
        for task in TASKS:
            messages = [{"role": "user", "content": task}]
            body = {"model": MODEL, "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 80}
            headers = [("Content-Type", "application/json")]
            request = Exchange(path=PATHS[Api.CHAT], request_headers=headers, request_body=orjson.dumps(body))
            await send_exchange(client, request, _TIMEOUT)


def recorded_stacks() -> dict[str, StackInfo]:
    """Return what each recorded server was, by the name of its upstream."""
    lines = map(orjson.loads, RECORDING.read_bytes().splitlines())
    return {line["exchange"]["upstream"]: StackInfo(**line["stack"]) for line in lines}


@asynccontextmanager
async def serve_recording() -> AsyncIterator[dict[str, Upstream]]:
    """Start a playback server on loopback for each recorded server, and yield them by name."""
    lines = map(orjson.loads, RECORDING.read_bytes().splitlines())
    by_id = {line["exchange"]["id"]: exchange_from_json(line["exchange"]) for line in lines}
    upstreams, misses = {}, list[str]()
    async with AsyncExitStack() as servers:
        for name, stack in recorded_stacks().items():
            ids = [exchange.id for exchange in by_id.values() if exchange.upstream == name]
            index = PlaybackIndex(ids, by_id.__getitem__, {MODEL: stack})
            url = await servers.enter_async_context(open_playback(index, AccessPolicy(), 0, misses.append))
            upstreams[name] = parse_url(url, name)
        yield upstreams
    if misses:
        raise UnfinishedError(f"The demo's recording is out of date: run scripts/record_demo.py. {misses[0]}")
