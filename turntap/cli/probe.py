from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.cli import sending
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Identify, opened
from turntap.cli.output import console, print_json, tell
from turntap.errors import InputError, UnfinishedError
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.replay.probe import Probed


class ProbeFormat(StrEnum):
    TABLE = "table"
    MARKDOWN = "markdown"
    JSON = "json"


def probe(
    upstreams: Annotated[
        list[str], typer.Argument(metavar="U", help="URLs, stacks' names, or names from the config.")
    ],
    model: sending.Models = None,
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="The run to record into.")] = None,
    max_tokens: Annotated[
        int,
        typer.Option(metavar="N", min=1, max=1_000_000, help="For each reply. A thinking model needs more."),
    ] = 128,
    timeout: sending.Deadline = None,
    api_key_env: sending.KeyVariable = None,
    form: Annotated[ProbeFormat, typer.Option("--format", help="How to print.")] = ProbeFormat.TABLE,
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Test what servers do with tools, in eight requests each.

    Example: turntap probe ollama llama.cpp --model qwen3:8b
    """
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
    failures: list[str] = []

    async def probe_each() -> "list[Probed]":
        results = []
        targets = [arm.upstream for arm in arms]
        async with sender.sending(db, targets, tell, deadline=settings.timeout, identify=identify) as sends:
            tell(f"Sending {counted(len(arms) * len(REQUESTS), 'request')}, as run {run}.")
            sends.recorder.start_run(run, "probe")
            with sending.progress(len(arms) * len(REQUESTS)) as advance:
                for arm in arms:
                    try:
                        results.append(await probing.probe(sends, arm, run, max_tokens, advance))
                    except UnfinishedError as error:
                        failures.append(str(error))
        return results

    if results := sending.until_interrupted(probe_each(), "Run it again for the table."):
        _print(results, form)
    if failures:
        raise UnfinishedError(" ".join(failures))


def _print(results: "Sequence[Probed]", form: ProbeFormat) -> None:
    from turntap.cli.views.probe import print_probes, probes_markdown

    if form is ProbeFormat.JSON:
        print_json({"probes": [result.record() for result in results]})
    elif form is ProbeFormat.MARKDOWN:
        print(probes_markdown(results))
    else:
        print_probes(console(), results)
