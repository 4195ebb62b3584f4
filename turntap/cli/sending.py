"""The steps shared by the commands that send requests: load the settings, run the job, and report its gaps."""

from importlib import import_module
from pathlib import Path
from typing import Any

from typer import Context

from turntap.analysis.interval_choice import using_interval
from turntap.channels.wording import Wording
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.output import make_console, print_message, progress_bar
from turntap.cli.usage import require_extra
from turntap.log import configure_log
from turntap.render.terminal import make_table, print_trimmed
from turntap.replay import gaps
from turntap.replay.matrix_file import SettingsT, load_settings
from turntap.replay.plan import Matrix
from turntap.replay.resumable_run import ResumableRun
from turntap.replay.sender import SendTotals
from turntap.text import one_line
from turntap.wire.json_values import fix_surrogates

_HOW_TO_RESUME = "Run the same command to resume."


def load_matrix(**flags: Any) -> Matrix:
    """Return the settings of a command that takes no --matrix file. A flag that is None was not given."""
    given = {key: value for key, value in flags.items() if key in Matrix.model_fields and value is not None}
    return load_settings(Matrix, None, given)


def command_settings(schema: type[SettingsT], context: Context) -> SettingsT:
    """Return a command's settings: from its flags, or else its --matrix file, the environment or the defaults."""
    flags = given_flags(context)
    file = flags.pop("matrix", None)
    settings = load_settings(schema, file and Path(file), flags, given_flags(context, "ENVIRONMENT"))
    context.with_resource(using_interval(settings.interval))
    if settings.verbose:
        configure_log(verbose=True)
    if getattr(settings, "ray", None):
        with require_extra("ray", "ray"):
            import_module("turntap.replay.engines.ray.driver")
    return settings


def given_flags(context: Context, source: str = "COMMANDLINE") -> dict[str, Any]:
    """Return the values of the parameters that came from `source`, each under the name of its setting."""
    return {
        name.rstrip("_"): fix_surrogates(value) if name == "name" else value
        for name, value in context.params.items()
        if getattr(context.get_parameter_source(name), "name", None) == source and value not in (None, ())
    }


def announce_job(job: ResumableRun, verb: str, size: str) -> None:
    """Say how much a job sends, and to which run."""
    print_message(f"{verb} {size}, as {'the rest of' if job.resumed else 'run'} {job.name}.")


def print_pending(pending: dict[str, int], unit: str = "requests") -> None:
    """Print how much a dry run would send to each arm."""
    table = make_table("arm", f"{unit}>")
    for arm, count in pending.items():
        table.add_row(one_line(arm), f"{count:,}")
    print_trimmed(make_console(), table)


def run_job(job: ResumableRun, total: int, wording: Wording) -> bool:
    """Send a job's requests behind a progress bar. Return whether its run has anything to show."""
    with progress_bar(total) as advance:
        result = run_interruptibly(job.run(wording, advance), _HOW_TO_RESUME)
    return bool(result.sent or (job.resumed and not result.dead))


def report_gaps(result: SendTotals) -> None:
    """Say what a job lost or skipped. Raise if a server stopped answering, or if nothing could be sent."""
    gaps.report_gaps(result, print_message, _HOW_TO_RESUME)
