from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from turntap.cli.options import opened
from turntap.cli.output import console
from turntap.cli.sending import until_interrupted


def demo(
    db: Annotated[
        Path | None,
        typer.Option(
            "--db", envvar="TURNTAP_DB", metavar="FILE", help="Keep the runs here. [default: keep nothing]"
        ),
    ] = None,
) -> None:
    """See the whole story, with no model or network.

    Example: turntap demo --db demo.db
    """
    from tempfile import TemporaryDirectory

    from turntap.render.demo import print_closing, print_opening, print_step
    from turntap.store.store import Store
    from turntap.workflows.demo.story import tell_story
    from turntap.workflows.demo.tape import played_back, recorded_stacks

    shown = console()

    async def play(store: Store) -> None:
        async with played_back() as upstreams:
            steps = tell_story(store, upstreams["ollama"], upstreams["llama.cpp"])
            number = 0
            async for step in steps:
                print_step(shown, number := number + 1, step)

    with ExitStack() as scratch:
        path = db or Path(scratch.enter_context(TemporaryDirectory())) / "demo.db"
        store = scratch.enter_context(opened(path, create=True))
        print_opening(shown, recorded_stacks().values())
        until_interrupted(play(store), "Run it again to see the rest.")
    print_closing(shown, db)
