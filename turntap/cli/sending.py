"""What the commands that send requests share."""

import signal
from collections.abc import Coroutine
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from turntap.channels.names import Channel
from turntap.cli.extras import needing_extra
from turntap.cli.loop import run_loop
from turntap.cli.output import console, print_trimmed, table, tell
from turntap.cli.progress import progress
from turntap.errors import InputError, UnfinishedError
from turntap.text import counted, one_line

if TYPE_CHECKING:
    from turntap.channels import Wording
    from turntap.replay.batch import Batch
    from turntap.replay.ledger import Result
    from turntap.replay.matrix import Matrix
    from turntap.stacks.config import SectionT

T = TypeVar("T")
_RESUME = "The same command goes on from here."

To = Annotated[
    list[str] | None,
    typer.Option(
        "--to", metavar="U", help="A URL, a stack's name, or a name from the config. May be repeated."
    ),
]
Channels = Annotated[
    list[Channel] | None,
    typer.Option(
        "--channel",
        metavar="C",
        help=f"How tools reach the model: {', '.join(Channel)}. May be repeated. [default: native]",
    ),
]
Models = Annotated[
    list[str] | None,
    typer.Option(
        "--model", metavar="[U=]M", help="The model's name, for every upstream or for U. May be repeated."
    ),
]
Streams = Annotated[
    list[str] | None,
    typer.Option(
        "--stream", metavar="keep|on|off", help="Force streaming either way. May be repeated. [default: keep]"
    ),
]
As = Annotated[str | None, typer.Option("--as", metavar="NAME", help="The run to write, or to resume.")]
Repeat = Annotated[int | None, typer.Option(metavar="N", help="Send each request N times. [default: 1]")]
Concurrency = Annotated[
    int | None,
    typer.Option(metavar="N", help="Requests in flight at once; on Ray, for each node. [default: 1]"),
]
Deadline = Annotated[
    float | None,
    typer.Option("--timeout", metavar="SECONDS", help="The deadline of each request. [default: 600]"),
]
Template = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="For the raw channel: a Jinja file or tokenizer_config.json."),
]
KeyVariable = Annotated[
    str | None,
    typer.Option("--api-key-env", metavar="NAME", help="The environment variable that holds the API key."),
]
MatrixFile = Annotated[
    Path | None,
    typer.Option("--matrix", metavar="FILE", help="These flags as a TOML file. Flags win over it."),
]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Send from the nodes of this Ray cluster: HOST:PORT, or `auto`."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Count the requests, and send none.")]


def matrix_from(file: Path | None, **flags: Any) -> "Matrix":
    from turntap.replay.matrix import Matrix

    return settings_from(Matrix, file, flags)


def settings_from(kind: "type[SectionT]", file: Path | None, flags: dict[str, Any]) -> "SectionT":
    """The flags that were given, over the file. Paths in the file start from its folder."""
    from pydantic import ValidationError

    from turntap.stacks.config import load_section

    written = load_section(kind, file).model_dump() if file else {}
    for key, value in written.items():
        if file and isinstance(value, Path) and (key, str(value)) != ("suite", "starter"):
            written[key] = file.parent / value.expanduser()
    try:
        settings = kind.model_validate(written | {k: v for k, v in flags.items() if v not in (None, [])})
    except ValidationError as error:
        mistake = error.errors()[0]
        flag, problem = str(mistake["loc"][0]).replace("_", "-"), mistake["msg"].removeprefix("Value error, ")
        raise InputError(f"--{flag} is wrong: {problem}.") from None
    if getattr(settings, "ray", None):
        with needing_extra("ray", "ray"):
            import_module("turntap.replay.cluster.driver")
    return settings


def until_interrupted(work: Coroutine[Any, Any, T], advice: str) -> T:
    """SIGINT or SIGTERM cancels the work, which then closes its recording."""
    import asyncio

    async def cancellable() -> T:
        task = asyncio.ensure_future(work)
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
        return await task

    try:
        return run_loop(cancellable())
    except asyncio.CancelledError:
        raise UnfinishedError(f"Interrupted. {advice}") from None


def destination(job: "Batch") -> str:
    return f"the rest of {job.name}" if job.resumed else f"run {job.name}"


def run_batch(job: "Batch", total: int, wording: "Wording") -> bool:
    """Returns whether its run has anything to show."""
    with progress(total) as advance:
        result = until_interrupted(job.run(wording, advance), _RESUME)
    return bool(result.sent or (job.resumed and not result.dead))


def print_arms(pending: dict[str, int], unit: str = "requests") -> None:
    listing = table("arm", f"{unit}>")
    for arm, count in pending.items():
        listing.add_row(one_line(arm), f"{count:,}")
    print_trimmed(console(), listing)


def tell_shortfalls(result: "Result") -> None:
    if result.lost:
        lost = ", ".join(f"{one_line(what, 60)} ({count:,})" for what, count in result.lost.most_common(20))
        tell(f"Lost in translation, with the number of requests: {lost}.")
    for reason, count in result.skipped.most_common(10):
        tell(f"Skipped {counted(count, 'request')}: {reason}")
    if result.dead:
        raise UnfinishedError(" ".join([*result.dead.values(), *[_RESUME] * bool(result.sent)]))
    if result.skipped and not result.sent:
        raise UnfinishedError("Nothing could be sent. Mend the cause above, or try another --channel.")
