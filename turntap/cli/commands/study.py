"""`turntap study`: runs a harness once for each arm, task and repeat, and prints how often the task succeeded."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import format_option, option, repeatable
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_message, progress_bar
from turntap.errors import UnfinishedError
from turntap.text import counted, duration

if TYPE_CHECKING:
    from turntap.classify.plays import TaskResult
    from turntap.workflows.study.runner import Study
    from turntap.workflows.study.settings import StudySettings

StudyFormat = Literal["table", "markdown", "md", "latex"]
_HOW_TO_RESUME = "Run the same command to resume."


def study(
    context: Context,
    command: Annotated[
        list[str] | None,
        Argument(metavar="COMMAND", help="The harness, with its arguments."),
    ] = None,
    to: options.Targets = None,
    channel: options.Channels = None,
    model: options.Models = None,
    stream: options.Streams = None,
    task: Annotated[list[str] | None, repeatable("TEXT", "A task, for $TURNTAP_TASK.")] = None,
    tasks: Annotated[Path | None, option("FILE", "A file with one task on each line.")] = None,
    repeat: Annotated[int | None, option("N", "Play each task N times on each arm. [default: 1]")] = None,
    name: options.NewRunName = None,
    setup: Annotated[str | None, option("SCRIPT", "A shell command to run before each play.")] = None,
    check: Annotated[
        str | None,
        option("SCRIPT", "A shell command to run after each play. Its exit status counts instead."),
    ] = None,
    time_limit: Annotated[
        float | None, option("SECONDS", "Stop a play after this long. [default: 3600]")
    ] = None,
    max_turns: options.MaxTurns = None,
    max_repeats: options.MaxRepeats = None,
    concurrency: Annotated[int | None, option("N", "Plays at once, all of one arm. [default: 1]")] = None,
    timeout: options.Timeout = None,
    template: options.Template = None,
    accept_quoted_calls: options.AcceptQuotedCalls = False,
    tools: options.ToolsFile = None,
    api_key_env: options.ApiKeyEnv = None,
    matrix: options.MatrixFile = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Count the plays, and make none.")] = False,
    format_: Annotated[StudyFormat, format_option(StudyFormat)] = "table",
    interval: options.Interval = None,
    identify: options.Identify = True,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Do not print a line for each play.")] = False,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Run your harness on every server, model and channel, and count the tasks that succeed.

    Each start of the command is a play. It gets the base URL variables, TURNTAP_TASK, TURNTAP_REPEAT and
    TURNTAP_MODEL, and exit status 0 means that the task succeeded. The same command resumes a study.

    Example: turntap study --to ollama --to llama.cpp --task a --task b --repeat 4 --as paper -- python agent.py
    """
    from turntap.cli import sending
    from turntap.cli.event_loop import run_interruptibly
    from turntap.workflows.study.plan import StudyPlan
    from turntap.workflows.study.runner import open_study
    from turntap.workflows.study.settings import StudySettings

    settings = sending.command_settings(StudySettings, context)
    if task or tasks:  # either flag replaces all the tasks of a file
        settings = settings.model_copy(update={"task": tuple(task or ()), "tasks": tasks})
    plan, database = StudyPlan.from_settings(settings), settings.db.absolute()
    is_trial = settings.dry_run and not database.exists()
    with open_database(None if is_trial else database, create=True) as store, open_study(store, plan) as job:
        run_interruptibly(job.prepare(), _HOW_TO_RESUME)
        pending = job.count_pending()
        _announce(job, settings, pending.total(), len(plan.tasks))
        if settings.dry_run:
            sending.print_pending(pending, "plays")
            for problem in job.list_problems():
                print_message(problem)
            return
        _play(job, pending.total(), quiet=settings.quiet)
    if job.played or job.resumed:
        _print_results(database, job.name, settings.format)
    if left := job.count_pending().total():
        reasons = " ".join(job.list_problems())
        raise UnfinishedError(f"{counted(left, 'play')} could not be made. {reasons} {_HOW_TO_RESUME}")


def _announce(job: "Study", settings: "StudySettings", pending: int, tasks: int) -> None:
    sizes = ((len(job.arms), "arm"), (tasks, "task"), (settings.repeat, "repeat"))
    matrix = ", ".join(counted(*size) for size in sizes)
    if not pending:
        print_message(
            f"Run {job.name} already holds every play ({matrix}). To play again, give --as a new name."
        )
        return
    verb, run = "Would make" if settings.dry_run else "Making", "the rest of" if job.resumed else "run"
    print_message(f"{verb} {counted(pending, 'play')} ({matrix}), as {run} {job.name}.")


def _play(job: "Study", total: int, *, quiet: bool) -> None:
    from turntap.cli.event_loop import run_interruptibly

    with progress_bar(total) as advance:

        def show(result: "TaskResult") -> None:
            advance()
            if not quiet:
                print_message(f"{job.played:>{len(str(total))}}/{total}  {_describe(result)}")

        run_interruptibly(job.run(show), _HOW_TO_RESUME)


def _describe(result: "TaskResult") -> str:
    verdict = "succeeded" if result.succeeded else "failed"
    took = duration(result.ended - result.started)
    return f"{verdict:9}  {result.ending:10}  {took:>8}  {result.arm}  {result.episode_label}"


def _print_results(db: Path, name: str, format_: str) -> None:
    from turntap.analysis.study_table import build_study_tables
    from turntap.render.study_table import print_study_tables, study_latex, study_markdown
    from turntap.store.runs import Selection

    with open_database(db) as store:
        tables = build_study_tables(store, [Selection(name)])
    if format_ == "table":
        print_study_tables(make_console(), tables)
    else:
        print(study_markdown(tables) if format_ in MARKDOWN_FORMATS else study_latex(tables))
