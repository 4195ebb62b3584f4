import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.cli import sending
from turntap.cli.bench import store_for_asking
from turntap.cli.formats import FormatOption, print_result
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Identify, opened
from turntap.cli.output import tell
from turntap.errors import InputError
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.store.store import Store

_Axis = list[str] | None


def sweep(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="Print an earlier sweep, and send nothing.")
    ] = None,
    to: sending.To = None,
    model: sending.Models = None,
    channel: sending.Channels = None,
    name: sending.As = None,
    sizes: Annotated[
        _Axis, typer.Option(metavar="N,...", help="Numbers of tools, or FROM:TO:STEP. [default: 5:45:5]")
    ] = None,
    description_length: Annotated[
        _Axis, typer.Option(metavar="N,...", help="Pad descriptions to N characters. 0 is as written.")
    ] = None,
    name_length: Annotated[
        _Axis, typer.Option(metavar="N,...", help="Prefix names to N characters. 0 is as written.")
    ] = None,
    position: Annotated[
        _Axis, typer.Option(metavar="P,...", help="Of the right tool: first, middle, last. [default: random]")
    ] = None,
    suite: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own questions, as for bench.")
    ] = None,
    distractors: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own tools, to offer beside the right ones.")
    ] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Only N cases, drawn at random.")] = None,
    repeat: Annotated[
        int | None, typer.Option(metavar="N", help="Draws of distractors for each case. [default: 3]")
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed of the sample and the draws. [default: 0]")
    ] = None,
    reuse_prefix: Annotated[
        bool, typer.Option("--reuse-prefix", help="Share distractors among cases, for the server's cache.")
    ] = False,
    hold: Annotated[
        float | None,
        typer.Option(metavar="PERCENT", help="The rate that a size must reach. [default: the run's, or 75]"),
    ] = None,
    max_tokens: Annotated[int | None, typer.Option(metavar="N", help="For each reply.")] = None,
    temperature: Annotated[
        float | None, typer.Option(metavar="T", help="Sent with each request. [default: 0]")
    ] = None,
    concurrency: sending.Concurrency = None,
    timeout: sending.Deadline = None,
    template: sending.Template = None,
    api_key_env: sending.KeyVariable = None,
    matrix: sending.MatrixFile = None,
    dry_run: sending.DryRun = False,
    form: FormatOption = "table",
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Find how many tools a model on a stack can take.

    Example: turntap sweep --to ollama --model qwen3:8b
    """
    from turntap.channels import Wording
    from turntap.proxy.tools_file import read_tools_file
    from turntap.replay.bench import Bench, named_arms
    from turntap.replay.question import Asking
    from turntap.replay.sweep.catalogues import expand, targets
    from turntap.replay.sweep.settings import Sweep
    from turntap.stacks.config import load_config
    from turntap.wire.tools import read_tools
    from turntap.wire.values import encodable

    if hold is not None and not 1 < hold < 100:
        raise InputError("--hold is wrong: give a percentage above 1 and below 100, such as 75.")
    flags = {
        "to": to, "model": model, "channel": channel, "sizes": sizes, "position": position,
        "description_length": description_length, "name_length": name_length, "suite": suite,
        "distractors": distractors, "sample": sample, "repeat": repeat, "seed": seed,
        "reuse_prefix": reuse_prefix or None,
        "max_tokens": max_tokens, "temperature": temperature, "concurrency": concurrency, "timeout": timeout,
        "template": template, "api_key_env": api_key_env,
    }  # fmt: skip
    given = {flag: value for flag, value in flags.items() if value not in (None, [])}
    if run is not None:
        if given or matrix or name:
            raise InputError(
                "With RUN, sweep only prints. To send, leave it out, and name the run with --as."
            )
        with opened(db) as store:
            return _print(store, run, hold, form)

    settings, loaded = sending.settings_from(Sweep, matrix, given), load_config(config)
    named_arms(settings, loaded)  # a missing --to or --model is told before a database is made
    wording = Wording.from_config(loaded.wording)
    chosen = targets(settings, tell)
    own = settings.distractors
    cases = expand(chosen, settings, read_tools(json.loads(read_tools_file(own))) if own else ())
    with store_for_asking(db, dry_run=dry_run) as store:
        job = Bench(
            store,
            cases,
            settings.model_copy(update={"repeat": 1}),  # each draw is a case of its own
            loaded,
            name and encodable(name),
            asking=Asking(temperature=settings.temperature, max_tokens=settings.max_tokens),
            identify=identify,
            kind="sweep",
            about={"reuse_prefix": settings.reuse_prefix, "hold": hold and hold / 100},
        )
        total = job.pending().total()
        scope = f"{counted(len(chosen), 'case')} at {counted(len(settings.sizes), 'size')}"
        verb = "Would send" if dry_run else "Sending"
        tell(f"{verb} {counted(total, 'request')} for {scope}, as {sending.destination(job)}.")
        if dry_run:
            return None
        if sending.run_batch(job, total, wording):
            store.catch_up()
            _print(store, job.name, hold, form)
    return sending.tell_shortfalls(job.result)


def _print(store: "Store", run: str, hold: float | None, form: str) -> None:
    from turntap.analysis.sweep import sweep_on
    from turntap.render import sweep as view
    from turntap.render.rows import step_rows

    made = sweep_on(store, store.select(run), hold and hold / 100)
    print_result(
        form,
        table=lambda shown: view.print_curves(shown, made),
        markdown=lambda: view.curves_markdown(made),
        record=made.record,
        items="curves",
        rows=step_rows(made),
        asides=view.notes(made),
    )
