"""Remake the recording that `turntap demo` plays. Do so when its tasks or a channel's wording change.

Start the two servers, each in a terminal of its own, and run this in the project's environment:

    python scripts/stack.py ollama 11434 --size 1.7B
    python scripts/stack.py llama.cpp 8080 --size 1.7B
    python scripts/record_demo.py
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import uvloop

from turntap.cli.output import console, tell
from turntap.index.open_store import open_store
from turntap.render.demo import print_step
from turntap.stacks.upstream import parse_url
from turntap.store.store import Store
from turntap.workflows.demo.story import tell_story
from turntap.workflows.demo.tape import TAPE, tape_of


async def record(store: Store, ollama: str, llama_cpp: str) -> None:
    number = 0
    async for step in tell_story(store, parse_url(ollama, "ollama"), parse_url(llama_cpp, "llama.cpp")):
        print_step(console(), number := number + 1, step)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--ollama", default="http://127.0.0.1:11434", metavar="URL")
    parser.add_argument("--llama-cpp", default="http://127.0.0.1:8080", metavar="URL")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch, open_store(Path(scratch) / "demo.db", tell, create=True) as store:
        uvloop.run(record(store, options.ollama, options.llama_cpp))
        Path(str(TAPE)).write_bytes(tape_of(store))


if __name__ == "__main__":
    main()
