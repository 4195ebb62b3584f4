"""`turntap run`: records one command, and prints a summary when it ends."""

import os
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_loop
from turntap.cli.output import make_console, print_message
from turntap.errors import TurntapError


def run(
    context: Context,
    command: Annotated[list[str], Argument(metavar="COMMAND", help="The harness, with its arguments.")],
    upstream: options.Upstream = None,
    port: options.Port = 0,
    run: options.RunName = None,
    timeout: options.ProxyTimeout = None,
    repair: options.Repair = False,
    accept_quoted_calls: options.AcceptQuotedCalls = False,
    channel: options.ProxyChannel = None,
    template: options.Template = None,
    max_turns: options.MaxTurns = None,
    max_repeats: options.MaxRepeats = None,
    tools: options.ToolsFile = None,
    max_body: options.MaxBody = options.DEFAULT_MAX_BODY_MB,
    identify: options.Identify = True,
    quiet: options.Quiet = False,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Run a command, and record its requests to the model server.

    Points OPENAI_BASE_URL, ANTHROPIC_BASE_URL, OLLAMA_HOST and other clients' base URL variables at the proxy,
    and exits with the command's status.

    Example: turntap run --upstream ollama -- python agent.py
    """
    from turntap.cli.proxy_settings import build_proxy_settings
    from turntap.proxy.base_urls import claude_code_warnings, correct_v1
    from turntap.proxy.command import SignalTracker, check_command, run_command
    from turntap.proxy.proxy import open_proxy
    from turntap.store.recorder import new_id

    database = db.absolute()  # the working folder may be moved meanwhile
    settings = build_proxy_settings(context.params)
    signals = SignalTracker()
    settings.is_stopping = signals.signalled_recently
    settings.command_id = new_id()
    settings.correct_path = partial(correct_v1, upstream_prefix=settings.upstream.prefix)
    check_command(command)
    for warning in claude_code_warnings(command, os.environ, Path().absolute()):
        print_message(warning)

    async def record_command() -> int:
        async with open_proxy(settings, print_message) as url:
            print_message(f"Recording run {settings.run} in {db}, forwarding to {settings.upstream.url}.")
            return await run_command(command, url, signals)

    status = run_loop(record_command())
    try:
        _print_summary(database, settings.run, status)
    except TurntapError as error:  # a script still needs the command's own status
        print_message(str(error))
    raise Exit(status)


def _print_summary(db: Path, name: str, status: int) -> None:
    from turntap.analysis.diagnosis.build import diagnose_runs
    from turntap.analysis.report.build import report_runs
    from turntap.analysis.run_summary import summarise_run
    from turntap.render.diagnosis import print_top_diagnosis
    from turntap.render.report import print_report_summary
    from turntap.render.run_summary import print_run_summary
    from turntap.store.runs import Selection

    with open_database(db) as store:
        report, found = report_runs(store, [Selection(name)]), diagnose_runs(store, [Selection(name)])
        summary = summarise_run(store, report)
    if report.groups or any(run.lost or run.unclassified for run in report.runs):
        print_report_summary(make_console(stderr=True), report)
        print_run_summary(make_console(stderr=True), summary)
        print_top_diagnosis(make_console(stderr=True), found, name)
    else:
        failed = f"The command failed with status {status}, so read its own error first. " if status else ""
        print_message(
            f"Run {name} has no turns. {failed}If the command sets its own base URL or run label, "
            "in its code or in a settings file, remove that, or point it at `turntap serve`. "
            "Some clients, such as npm's ollama and LlamaIndex's, read no variable: pass them $OLLAMA_HOST."
        )
