"""`turntap sweep`: measures tool calling as the number of tools grows."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data, print_message
from turntap.errors import InputError
from turntap.text import counted

if TYPE_CHECKING:
    from turntap.replay.tasks.sweep.catalogues import SweepSettings
    from turntap.store.store import Store
    from turntap.suites.provider import Provider
    from turntap.wire.types import Json

_Axis = list[str] | None
_FOR_PRINTING = {
    "run",
    "hold",
    "judge",
    "provider",
    "interval",
    "format",
    "db",
    "config",
    "matrix",
    "identify",
    "dry_run",
}


def sweep(
    context: Context,
    run: Annotated[
        str | None, Argument(metavar="RUN", help="Print an earlier sweep, and send nothing.")
    ] = None,
    to: options.Targets = None,
    model: options.Models = None,
    channel: options.Channels = None,
    name: options.NewRunName = None,
    sizes: Annotated[
        _Axis, option("N,...", "How many tools to offer. Also FROM:TO:STEP. [default: 5:45:5]")
    ] = None,
    description_length: Annotated[
        _Axis, option("N,...", "Pad descriptions to N characters; 0 leaves them alone.")
    ] = None,
    name_length: Annotated[
        _Axis, option("N,...", "Pad tool names to N characters; 0 leaves them alone.")
    ] = None,
    position: Annotated[
        _Axis, option("P,...", "Where the right tool goes: first, middle or last. [default: random]")
    ] = None,
    suite: Annotated[str | None, option("FILE", "Your own cases, as for bench.")] = None,
    distractors: Annotated[
        Path | None, option("FILE", "Your own tools, to offer beside the right ones.")
    ] = None,
    sample: Annotated[int | None, option("N", "Only N cases, drawn at random.")] = None,
    repeat: Annotated[
        int | None, option("N", "Send each case N times, with other distractors. [default: 3]")
    ] = None,
    seed: options.Seed = None,
    reuse_prefix: Annotated[
        bool, Option("--reuse-prefix", help="Share distractors among cases, so they can be cached.")
    ] = False,
    hold: Annotated[
        float | None, option("PERCENT", "A size holds if its rates reach this. [default: the run's, or 75]")
    ] = None,
    judge: Annotated[
        str | None,
        option(
            "tool|arguments|execution",
            "What a reply must get right. [default: the run's, or arguments; execution with --provider]",
        ),
    ] = None,
    provider: options.Provider = None,
    max_tokens: Annotated[int | None, option("N", "The most tokens in each reply.")] = None,
    temperature: Annotated[float | None, option("T", "The sampling temperature. [default: 0]")] = None,
    concurrency: options.Concurrency = None,
    stream: options.Streams = None,
    timeout: options.Timeout = None,
    template: options.Template = None,
    api_key_env: options.ApiKeyEnv = None,
    ray: options.Ray = None,
    matrix: options.MatrixFile = None,
    dry_run: options.DryRun = False,
    format_: options.Format = "table",
    interval: options.Interval = None,
    identify: options.Identify = True,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Find how many tools a model can be offered before its calls go wrong.

    Example: turntap sweep --to ollama --model qwen3:8b
    """
    from turntap.channels.wording import Wording
    from turntap.cli import sending
    from turntap.proxy.tools_file import read_tools_file
    from turntap.replay.tasks.bench import BenchRun, SamplingOptions, arms_with_models
    from turntap.replay.tasks.sweep.catalogues import (
        SweepSettings,
        check_provider,
        expand_cases,
        select_sweep_cases,
    )
    from turntap.suites.judge import Judge
    from turntap.suites.provider import load_provider
    from turntap.wire.tools import read_tools

    settings = sending.command_settings(SweepSettings, context)
    db, dry_run = settings.db, settings.dry_run
    if settings.judge is Judge.EXECUTION and not settings.provider:
        raise InputError("--judge execution needs tools that run the calls. Name them with --provider.")
    tools = load_provider(settings.provider) if settings.provider else None
    if settings.run is not None:
        if sending.given_flags(context).keys() - _FOR_PRINTING:
            raise InputError("`sweep RUN` prints an existing sweep. To start one, use `sweep --as NAME`.")
        with open_database(db) as store:
            _print_sweep(store, settings.run, settings, tools)
            return

    user_config = settings.load_config()
    arms_with_models(settings, user_config)  # refuses a missing --to or --model before a database is made
    wording = Wording.from_config(user_config.wording)
    chosen = select_sweep_cases(settings, print_message)
    if tools:
        check_provider(chosen, tools)
    own_tools = read_tools(json.loads(read_tools_file(settings.distractors))) if settings.distractors else ()
    cases = expand_cases(chosen, settings, own_tools)
    with open_database(None if dry_run and not db.exists() else db, create=True) as store:
        job = BenchRun(
            store,
            cases,
            settings.model_copy(update={"repeat": 1}),  # each draw is a case of its own
            user_config,
            settings.name,
            sampling=SamplingOptions(temperature=settings.temperature, max_tokens=settings.max_tokens),
            identify=settings.identify,
            kind="sweep",
            extra_plan=_plan_rules(store, settings),
        )
        total = job.count_pending().total()
        scope = f"{counted(len(chosen), 'case')} at {counted(len(settings.sizes), 'size')}"
        verb = "Would send" if dry_run else "Sending"
        sending.announce_job(job, verb, f"{counted(total, 'request')} for {scope}")
        if dry_run:
            return
        worth_showing = sending.run_job(job, total, wording)
    if worth_showing:
        with open_database(db) as store:  # again, since the file may have been moved meanwhile
            _print_sweep(store, job.name, settings, tools)
    sending.report_gaps(job.result)


def _plan_rules(store: "Store", settings: "SweepSettings") -> "Json":
    """Return what a sweep stores about how to read it. One that is resumed keeps what is not given again."""
    from turntap.suites.judge import Judge

    earlier = next((run.plan for run in store.runs() if run.name == settings.name), None)
    return {
        "reuse_prefix": settings.reuse_prefix,
        "hold": settings.hold / 100 if settings.hold else (earlier or {}).get("hold"),
        "judge": settings.chosen_judge or (Judge.of_plan(earlier) if earlier else Judge.ARGUMENTS),
    }


def _print_sweep(store: "Store", run: str, settings: "SweepSettings", provider: "Provider | None") -> None:
    from turntap.analysis.sweep_curves import read_sweep
    from turntap.render.csv_rows import step_rows
    from turntap.render.sweep import curves_markdown, print_curves, sweep_warnings

    hold, format_ = settings.hold and settings.hold / 100, settings.format
    result = read_sweep(store, store.select(run), hold, settings.chosen_judge, provider)
    if format_ == "table":
        print_curves(make_console(), result)
    elif format_ in MARKDOWN_FORMATS:
        print(curves_markdown(result))
    else:
        print_data(format_, result.record, "curves", sweep_warnings(result), csv_rows=step_rows(result))
