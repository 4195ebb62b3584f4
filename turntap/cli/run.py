from typing import Annotated

import typer

from turntap.cli import recording, sending
from turntap.cli.loop import run_loop
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Identify, Port, opened
from turntap.cli.output import console, tell


def run(
    command: Annotated[list[str], typer.Argument(metavar="COMMAND", help="The harness, with its arguments.")],
    upstream: recording.UpstreamOption = None,
    port: Port = 0,
    run: recording.RunName = None,
    timeout: recording.Timeout = None,
    channel: recording.LiveChannel = None,
    template: sending.Template = None,
    max_turns: recording.MaxTurns = None,
    max_repeats: recording.MaxRepeats = None,
    tools: recording.ToolsFile = None,
    max_body: recording.MaxBody = recording.MAX_BODY_MB,
    identify: Identify = True,
    quiet: recording.Quiet = False,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Record one command, with its base URLs pointed at the proxy.

    Sets OPENAI_BASE_URL, OPENAI_API_BASE, ANTHROPIC_BASE_URL, OLLAMA_HOST and OLLAMA_API_BASE, and exits
    with the command's status.

    Example: turntap run --upstream ollama -- python agent.py
    """
    from turntap.errors import TurntapError
    from turntap.proxy.command import Signals, check_command, run_command
    from turntap.proxy.proxy import proxying

    settings = recording.settings_from(db, config, upstream, run, timeout, tools, max_body, identify, quiet)
    settings.live = recording.live_from(config, channel, template, max_turns, max_repeats)
    signals = Signals()
    settings.port, settings.is_stopping = port, signals.came_just_now
    check_command(command)

    async def around_command() -> int:
        async with proxying(settings, tell) as url:
            tell(f"Recording run {settings.run} in {db}, forwarding to {settings.upstream.url}.")
            return await run_command(command, url, signals)

    status = run_loop(around_command())
    try:
        _summarise(db, settings.run)
    except TurntapError as error:  # the command's status is what a script waits for
        tell(str(error))
    raise typer.Exit(status)


def _summarise(db: Db, name: str) -> None:
    from turntap.analysis.diagnosis import diagnosis_of
    from turntap.analysis.report import report_on
    from turntap.render.diagnosis import print_top_diagnosis
    from turntap.render.report import print_summary
    from turntap.store.runs import Selection

    with opened(db) as store:
        report, found = report_on(store, [Selection(name)]), diagnosis_of(store, [Selection(name)])
    if report.groups or any(run.lost for run in report.runs):
        print_summary(console(stderr=True), report)
        print_top_diagnosis(console(stderr=True), found, name)
    else:
        tell(
            f"Run {name} has no turns. If the command sets its own base URL or run label, "
            "remove that, or point it at `turntap serve`."
        )
