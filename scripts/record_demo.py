"""Remake the recording that `turntap demo` plays. Do so when its tasks or a channel's wording change.

Start the two servers, each in a terminal of its own, and run this in the project's environment:

    python scripts/stack.py ollama 11434 --size 1.7B
    python scripts/stack.py llama.cpp 8080 --size 1.7B
    python scripts/record_demo.py
"""

import argparse
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson
import uvloop

from turntap.cli.output import make_console, print_message
from turntap.index.indexer import IndexedStore
from turntap.index.open_store import open_store
from turntap.render.demo import print_step
from turntap.stacks.upstream import parse_url
from turntap.store.runs import Selection
from turntap.wire.exchange_json import exchange_to_json
from turntap.workflows.demo.scenario import RECORDING, run_demo


async def record(store: IndexedStore, ollama: str, llama_cpp: str) -> None:
    """Run the demo against the real servers, printing each step."""
    number = 0
    async for step in run_demo(store, parse_url(ollama, "ollama"), parse_url(llama_cpp, "llama.cpp")):
        number += 1
        print_step(make_console(), number, step)


def dump_recording(store: IndexedStore) -> bytes:
    """Return a JSON line for each turn in the store: its exchange, and what its server said of itself."""
    lines = (
        {"stack": asdict(turn.stack), "exchange": exchange_to_json(store.deciding_exchange(turn.id))}
        for turn in store.turns([Selection(run.name) for run in store.runs()])
    )
    return b"".join(orjson.dumps(line) + b"\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ollama", default="http://127.0.0.1:11434", metavar="URL")
    parser.add_argument("--llama-cpp", default="http://127.0.0.1:8080", metavar="URL")
    options = parser.parse_args()
    with (
        TemporaryDirectory() as scratch,
        open_store(Path(scratch) / "demo.db", print_message, create=True) as store,
    ):
        uvloop.run(record(store, options.ollama, options.llama_cpp))
        Path(str(RECORDING)).write_bytes(dump_recording(store))


if __name__ == "__main__":
    main()
