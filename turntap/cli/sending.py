"""The steps shared by the commands that send requests: load the settings, run the job, and report its gaps."""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from turntap.channels.wording import Wording
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.output import make_console, print_message, progress_bar
from turntap.cli.usage import require_extra
from turntap.errors import InputError, UnfinishedError
from turntap.render.terminal import make_table, print_trimmed
from turntap.replay.plan import Matrix
from turntap.replay.resumable_run import ResumableRun
from turntap.replay.sender import SendTotals
from turntap.stacks.config import SectionT, load_toml_file
from turntap.text import counted, one_line

_HOW_TO_RESUME = "Run the same command to resume."


def load_matrix(file: Path | None = None, /, **flags: Any) -> Matrix:
    return load_settings(Matrix, file, flags)


def load_settings(schema: type[SectionT], file: Path | None, flags: Mapping[str, Any]) -> SectionT:
    """Read settings from a --matrix file, whose paths are relative to it, and override them with flags.

    `flags` may be all of a command's parameters: each key of `schema` takes the flag of the same name.
    """
    values = load_toml_file(schema, file).model_dump() if file else {}
    for key, value in values.items():
        if file and isinstance(value, Path) and (key, str(value)) != ("suite", "starter"):
            values[key] = file.parent / value.expanduser()
    try:
        settings = schema.model_validate(values | given_flags(schema, flags))
    except ValidationError as error:
        first = error.errors()[0]
        flag, problem = str(first["loc"][0]).replace("_", "-"), first["msg"].removeprefix("Value error, ")
        raise InputError(f"--{flag} is wrong: {problem}.") from None
    if getattr(settings, "ray", None):
        with require_extra("ray", "ray"):
            import_module("turntap.replay.engines.ray.driver")
    return settings


def given_flags(schema: type[SectionT], flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the flags that the user gave and that `schema` has a key for."""
    known = {key: flags.get(key) for key in schema.model_fields}
    return {key: value for key, value in known.items() if value is not False and value not in (None, [], ())}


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
    if result.lost:
        lost = ", ".join(f"{one_line(what, 60)} ({count:,})" for what, count in result.lost.most_common(20))
        print_message(f"Lost in translation, with the number of requests: {lost}.")
    for reason, count in result.skipped.most_common(10):
        print_message(f"Skipped {counted(count, 'request')}: {reason}")
    if result.dead:
        reasons = " ".join(result.dead.values())
        raise UnfinishedError(f"{reasons} {_HOW_TO_RESUME}" if result.sent else reasons)
    if result.skipped and not result.sent:
        raise UnfinishedError("Nothing could be sent. Fix the cause above, or try another --channel.")
