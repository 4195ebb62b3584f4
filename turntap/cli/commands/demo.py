"""`turntap demo`: plays a guided example against recorded servers."""

from pathlib import Path
from typing import Annotated

from turntap.cli.database import open_database
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.options import Interval, option
from turntap.cli.output import make_console


def demo(
    interval: Interval = None,
    db: Annotated[
        Path | None, option("FILE", "Keep the runs here. [default: keep nothing]", envvar="TURNTAP_DB")
    ] = None,
) -> None:
    """See turntap find and fix a failure. This needs no model and no network.

    Example: turntap demo --db demo.db
    """
    from turntap.index.indexer import IndexedStore
    from turntap.render.demo import print_closing, print_opening, print_step
    from turntap.stacks.llama_cpp import LLAMA_CPP
    from turntap.stacks.ollama import OLLAMA
    from turntap.workflows.demo.scenario import recorded_stacks, run_demo, serve_recording

    console = make_console()

    async def play(store: IndexedStore) -> None:
        async with serve_recording() as upstreams:
            number = 0
            async for step in run_demo(store, upstreams[OLLAMA.name], upstreams[LLAMA_CPP.name]):
                number += 1
                print_step(console, number, step)

    with open_database(db, create=True) as store:
        print_opening(console, recorded_stacks().values())
        run_interruptibly(play(store), "Run it again to see the rest.")
    print_closing(console, db)
