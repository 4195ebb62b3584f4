"""`turntap probe`: checks how servers handle tools."""

from typing import Annotated

from typer import Argument, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.options import option
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data, print_message, progress_bar
from turntap.errors import InputError, TurntapError
from turntap.text import counted


def probe(
    upstreams: Annotated[list[str], Argument(metavar="U", help=options.UPSTREAM_HELP)],
    model: options.Models = None,
    name: Annotated[
        str | None, Option("--as", metavar="NAME", help="The run to record into. [default: a new name]")
    ] = None,
    max_tokens: Annotated[
        int, option("N", "Tokens in each reply. A thinking model needs more.", min=1, max=10**6)
    ] = 128,
    timeout: options.Timeout = None,
    api_key_env: options.ApiKeyEnv = None,
    format_: options.Format = "table",
    identify: options.Identify = True,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Check how servers handle tools, with eight requests to each.

    Example: turntap probe ollama llama.cpp --model qwen3:8b
    """
    from turntap.cli import sending
    from turntap.render.probe import print_probes, probes_markdown
    from turntap.replay.sender import open_sender
    from turntap.replay.tasks.probe import PROBE_REQUESTS, ProbeResult, prepare_probes, run_probe
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_run_name
    from turntap.wire.json_values import fix_surrogates

    settings = sending.load_matrix(to=upstreams, model=model, timeout=timeout, api_key_env=api_key_env)
    arms, run = settings.arms(load_config(config)), fix_surrogates(name or new_run_name("probe"))
    if name and db.exists():
        with open_database(db) as store:
            if any(each.name == run and each.kind != "probe" for each in store.runs()):
                raise InputError(f"Run {run} exists and is not a probe. Give --as another name.")
    failures: list[TurntapError] = []
    results: list[ProbeResult] = []

    async def probe_each() -> None:
        targets = [arm.upstream for arm in arms]
        opening = open_sender(db, targets, print_message, deadline=settings.timeout, identify=identify)
        async with opening as sender:
            ready, unusable = await prepare_probes(sender, arms)
            failures.extend(unusable)
            if not ready:
                return
            total = len(ready) * len(PROBE_REQUESTS)
            print_message(f"Sending {counted(total, 'request')}, as run {run}.")
            with progress_bar(total) as advance:
                for arm in ready:
                    try:
                        results.append(await run_probe(sender, arm, run, max_tokens, advance))
                    except TurntapError as error:
                        failures.append(error)

    run_interruptibly(probe_each(), "Run it again to get the results.")
    if results:
        if format_ == "table":
            print_probes(make_console(), results)
        elif format_ in MARKDOWN_FORMATS:
            print(probes_markdown(results))
        else:
            print_data(format_, lambda: {"probes": [result.record() for result in results]}, "probes")
    if failures:
        raise type(failures[0])(" ".join(map(str, failures)))
