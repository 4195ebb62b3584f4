"""`turntap replay`: sends a run's requests again."""

from typing import Annotated

from typer import Argument, Context

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option
from turntap.cli.output import make_console
from turntap.errors import InputError
from turntap.text import counted


def replay(
    context: Context,
    run: Annotated[str | None, Argument(metavar="RUN", help="A run, or RUN:ARM for one of its arms.")] = None,
    to: options.Targets = None,
    channel: options.Channels = None,
    model: options.Models = None,
    name: options.NewRunName = None,
    repeat: options.Repeat = None,
    concurrency: options.Concurrency = None,
    stream: options.Streams = None,
    outcome: options.Outcomes = None,
    finding: options.Findings = None,
    episode: options.Episodes = None,
    sample: Annotated[int | None, option("N", "Only N turns, drawn at random.")] = None,
    seed: options.Seed = None,
    api: Annotated[
        str | None, option("auto|keep|chat", "Whether to translate to chat completions. [default: auto]")
    ] = None,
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
    """Send a run's requests again, to other servers or through other channels.

    Example: turntap replay baseline --to ollama --to llama.cpp --channel native --channel text
    """
    from turntap.analysis.report.build import report_runs
    from turntap.analysis.warnings import unclassified_warning
    from turntap.channels.wording import Wording
    from turntap.cli import sending
    from turntap.render.report import print_report_summary
    from turntap.replay.plan import ReplaySettings
    from turntap.replay.tasks.turn import ReplayRun

    settings = sending.command_settings(ReplaySettings, context)
    if settings.run is None:
        raise InputError(
            "No run is named. Give RUN, or `run` in the --matrix file. `turntap runs` lists them."
        )
    db, dry_run, user_config = settings.db, settings.dry_run, settings.load_config()
    wording = Wording.from_config(user_config.wording)
    with open_database(db) as store:
        source = store.select(settings.run)
        for incomplete in store.runs_with_unclassified([source]):
            store.warn(unclassified_warning(incomplete).message)
        plan = settings.plan(source, user_config, identify=settings.identify)
        with ReplayRun(store, plan, settings.name) as job:
            pending = job.count_pending()
            size = f"{counted(pending.total(), 'request')} for {counted(job.turn_count, 'turn')}"
            sending.announce_job(job, "Would send" if dry_run else "Sending", size)
            if dry_run:
                sending.print_pending(pending)
                return
            worth_showing = sending.run_job(job, pending.total(), wording)
    if worth_showing:
        with open_database(db) as store:  # again, since the file may have been moved meanwhile
            print_report_summary(make_console(stderr=True), report_runs(store, [store.select(job.name)]))
    sending.report_gaps(job.result)
