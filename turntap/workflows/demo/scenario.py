"""The demo's steps: record a small harness, replay its turns, and diagnose them. They work on any two servers."""

from collections.abc import AsyncIterator
from contextlib import closing
from dataclasses import dataclass

import orjson

from turntap.analysis.diagnosis.build import diagnose_runs
from turntap.analysis.diagnosis.result import Diagnoses
from turntap.analysis.diagnosis.verification import Verification
from turntap.analysis.report.build import Report, report_runs
from turntap.channels.registry import ConstrainedChannel, NativeChannel, TextChannel
from turntap.errors import UnfinishedError
from turntap.http.client import Client
from turntap.index.open_store import IndexedStore
from turntap.proxy.proxy import ProxySettings, open_proxy
from turntap.replay.plan import Arm, ReplayPlan
from turntap.replay.tasks.turn import ReplayRun
from turntap.stacks.send import send_exchange
from turntap.stacks.upstream import Upstream, parse_url
from turntap.store.runs import Selection
from turntap.text import counted
from turntap.wire.apis import PATHS
from turntap.wire.exchange import Exchange
from turntap.wire.types import Api, Json
from turntap.workflows.verify import plan_verification, run_verification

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
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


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
    native, text = NativeChannel.name, TextChannel.name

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

    settings = ProxySettings(database=store.path, upstream=ollama, run=name, print_turns=False)
    async with open_proxy(settings, store.warn) as url:
        await _run_harness(url)
    store.catch_up()
    yield DemoStep(
        f"An agent tries {counted(len(TASKS), 'task')} on Ollama, through the proxy.",
        f"turntap run --upstream ollama --run {name} -- python agent.py",
        report_runs(store, [source]),
    )
    yield await replay("The same requests, with the tools moved into the prompt.", ollama, text)
    yield await replay("The same requests and weights, on llama.cpp.", llama_cpp, native, text)
    channels = (text, ConstrainedChannel.name)
    plan = plan_verification(store, [source], lambda _: Arm(ollama, native), channels=channels)
    yield DemoStep(
        "Whose fault was it, and what fixes it?",
        f"turntap diagnose {name} --verify",
        diagnoses=diagnose_runs(store, [source]),
        verification=await run_verification(store, plan) if plan else None,
    )


async def _run_harness(base_url: str) -> None:
    """Send each task with `tools`, as any OpenAI client does. A refusal leaves nothing to go on from, so once."""
    with closing(Client(parse_url(base_url))) as client:
        for task in TASKS:
            messages = [{"role": "user", "content": task}]
            body = {"model": MODEL, "messages": messages, "tools": TOOLS, "temperature": 0, "max_tokens": 80}
            headers = [("Content-Type", "application/json")]
            request = Exchange(path=PATHS[Api.CHAT], request_headers=headers, request_body=orjson.dumps(body))
            await send_exchange(client, request, _TIMEOUT)
