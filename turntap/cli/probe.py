from typing import TYPE_CHECKING, Annotated

import typer

from turntap.cli import sending
from turntap.cli.formats import FormatOption, print_result
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Identify, opened
from turntap.cli.output import tell
from turntap.cli.progress import progress
from turntap.errors import InputError, TurntapError
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.replay.probe import Probed


def probe(
    upstreams: Annotated[
        list[str], typer.Argument(metavar="U", help="A URL, a stack's name, or a name from the config.")
    ],
    model: sending.Models = None,
    name: Annotated[
        str | None, typer.Option("--as", metavar="NAME", help="The run to record into. [default: a new name]")
    ] = None,
    max_tokens: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=1_000_000,
            help="For each reply. A thinking model needs more.",
        ),
    ] = 128,
    timeout: sending.Deadline = None,
    api_key_env: sending.KeyVariable = None,
    form: FormatOption = "table",
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Test what servers do with tools, in eight requests each.

    Example: turntap probe ollama llama.cpp --model qwen3:8b
    """
    from turntap.render.probe import print_probes, probes_markdown
    from turntap.replay import probe as probing
    from turntap.replay import sender
    from turntap.replay.checks import REQUESTS
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_run_name
    from turntap.wire.values import encodable

    settings = sending.matrix_from(None, to=upstreams, model=model, timeout=timeout, api_key_env=api_key_env)
    arms, run = settings.arms(load_config(config)), encodable(name or new_run_name("probe"))
    if name and db.exists():
        with opened(db) as store:
            if any(each.name == run and each.kind != "probe" for each in store.runs()):
                raise InputError(
                    f"Run {run} is not a probe, and a probe would change its rates. Give --as another name."
                )
    failures: list[TurntapError] = []

    async def probe_each() -> "list[Probed]":
        results = []
        targets = [arm.upstream for arm in arms]
        async with sender.sending(db, targets, tell, deadline=settings.timeout, identify=identify) as sends:
            tell(f"Sending {counted(len(arms) * len(REQUESTS), 'request')}, as run {run}.")
            with progress(len(arms) * len(REQUESTS)) as advance:
                for arm in arms:
                    try:
                        results.append(await probing.probe(sends, arm, run, max_tokens, advance))
                    except TurntapError as error:
                        failures.append(error)
        return results

    if results := sending.until_interrupted(probe_each(), "Run it again for the table."):
        print_result(
            form,
            table=lambda shown: print_probes(shown, results),
            markdown=lambda: probes_markdown(results),
            record=lambda: {"probes": [result.record() for result in results]},
            items="probes",
        )
    if failures:
        raise type(failures[0])(" ".join(map(str, failures)))
