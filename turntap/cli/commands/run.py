"""`turntap run`: records one command, and prints a summary when it ends."""

import signal
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.output import make_console, print_message
from turntap.errors import TurntapError


def run(
    context: Context,
    command: Annotated[list[str], Argument(metavar="COMMAND", help="The harness, with its arguments.")],
    upstream: options.Upstream = None,
    model: Annotated[
        str | None,
        options.option(
            "M", "The model, for a known agent or as $TURNTAP_MODEL. [default: the server's only one]"
        ),
    ] = None,
    api_key_env: options.ApiKeyEnv = None,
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
    interval: options.Interval = None,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Run a command, and record its requests to the model server.

    Sets up opencode, Claude Code, Codex, Qwen Code, Cline and aider. For any command, points OPENAI_BASE_URL,
    ANTHROPIC_BASE_URL, OLLAMA_HOST and other clients' base URL variables at the proxy. Exits with the command's status.

    Example: turntap run --upstream ollama --model qwen3:8b -- opencode
    """
    from turntap.cli.record_command import record_command
    from turntap.proxy.flag_settings import build_proxy_settings

    database = db.absolute()  # the working folder may be moved meanwhile
    settings = build_proxy_settings(context.params)
    settings.upstream = replace(
        settings.upstream,
        model=model or settings.upstream.model,
        api_key_env=api_key_env or settings.upstream.api_key_env,
    )
    status = record_command(command, settings)
    try:
        _print_summary(database, settings.run, command, status)
    except TurntapError as error:  # a script still needs the command's own status
        print_message(str(error))
    raise Exit(status)


def _print_summary(db: Path, name: str, command: list[str], status: int) -> None:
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
        print_message(f"Run {name} has no turns. {_explain_no_turns(command, status)}")


def _explain_no_turns(command: list[str], status: int) -> str:
    from turntap.agents.registry import find_agent

    has_failed = status not in (0, 128 + signal.SIGINT)
    failed = f"The command failed with status {status}, so read its own error first. " if has_failed else ""
    if found := find_agent(command):  # turntap has set its base URL
        return f"{failed}No request for a model came from {found.agent.title}."
    return (
        f"{failed}If the command sets its own base URL or run label, "
        "in its code or in a settings file, remove that, or point it at `turntap serve`. "
        "Some clients, such as npm's ollama and LlamaIndex's, read no variable: pass them $OLLAMA_HOST."
    )
