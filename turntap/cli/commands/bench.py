"""`turntap bench`: sends a suite's cases to a model, and scores the replies."""

from typing import Annotated

from typer import Argument, Context, Option

from turntap.channels.registry import BENCH_CHANNELS, BenchChannelName
from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option, repeatable
from turntap.cli.output import make_console, print_message
from turntap.text import counted

_CHANNEL_HELP = f"How tools reach the model: {', '.join(BENCH_CHANNELS)}."
_CATEGORY_HELP = "Only this category, or BFCL's single_turn, multi_turn, live or non_live."
_STEPS_HELP = "The most replies to one turn of a multi-turn case: 8 unless given, or 21 for BFCL's."


def bench(
    context: Context,
    suite: Annotated[
        str | None,
        Argument(
            metavar="SUITE",
            help="`starter`, a suite's file, a BFCL file or folder, or `bfcl-eval` for that package's.",
        ),
    ] = None,
    to: options.Targets = None,
    model: options.Models = None,
    channel: Annotated[list[BenchChannelName] | None, repeatable("C", _CHANNEL_HELP, "native")] = None,
    name: options.NewRunName = None,
    category: Annotated[list[str] | None, repeatable("NAME", _CATEGORY_HELP)] = None,
    case: Annotated[list[str] | None, repeatable("ID", "Only this case, and any of --category.")] = None,
    sample: Annotated[int | None, option("N", "Only N cases, drawn evenly from the categories.")] = None,
    seed: options.Seed = None,
    max_tokens: Annotated[
        int | None, option("N", "The most tokens in each reply.", min=1, max=10_000_000)
    ] = None,
    temperature: Annotated[float, option("T", "The sampling temperature.")] = 0.0,
    provider: options.Provider = None,
    max_steps: Annotated[int | None, option("N", _STEPS_HELP, min=2, max=1000)] = None,
    ask_again: Annotated[
        bool, Option("--ask-again", help="When resuming, also send the requests that got no answer.")
    ] = False,
    repeat: options.Repeat = None,
    concurrency: options.Concurrency = None,
    stream: options.Streams = None,
    timeout: options.Timeout = None,
    template: options.Template = None,
    api_key_env: options.ApiKeyEnv = None,
    ray: options.Ray = None,
    matrix: options.MatrixFile = None,
    dry_run: options.DryRun = False,
    identify: options.Identify = True,
    interval: options.Interval = None,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Test a model on a suite of cases whose right calls are known.

    Example: turntap bench starter --to ollama --model qwen3:8b --channel native --channel text
    """
    from turntap.analysis.scoring import score_run
    from turntap.cli import sending
    from turntap.render.scores import print_score_summary
    from turntap.replay.tasks.bench_settings import BenchSettings
    from turntap.workflows.bench import prepare_bench

    settings = sending.command_settings(BenchSettings, context)  # from here on, read flags only from this
    db, dry_run = settings.db, settings.dry_run
    setup = prepare_bench(settings, print_message)
    cases = setup.cases
    with open_database(None if dry_run and not db.exists() else db, create=True) as store:
        job = setup.new_run(store)
        pending = job.count_pending()
        size = counted(len(cases), "case")
        if pending.total() != len(cases):
            size = f"{counted(pending.total(), 'question')} from {size}"
        sending.announce_job(job, "Would ask" if dry_run else "Asking", size)
        if dry_run:
            sending.print_pending(pending, "questions")
            return
        worth_showing = sending.run_job(job, pending.total(), setup.wording)
    if worth_showing:
        with open_database(db) as store:  # again, since the file may have been moved meanwhile
            scores = score_run(store, store.select(job.name), setup.provider)
            print_score_summary(make_console(stderr=True), scores)
    sending.report_gaps(job.result)
