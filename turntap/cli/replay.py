from typing import TYPE_CHECKING, Annotated

import typer

from turntap.classify.verdict import Code, Outcome
from turntap.cli import sending
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Identify, opened
from turntap.cli.output import console, table, tell
from turntap.errors import UnfinishedError
from turntap.text import counted, one_line

if TYPE_CHECKING:
    from turntap.replay.engine import Result

_RESUME = "The same command goes on from here."


def replay(
    run: Annotated[str, typer.Argument(metavar="RUN", help="RUN or RUN:ARM.")],
    to: sending.To = None,
    channel: sending.Channels = None,
    model: sending.Models = None,
    name: sending.As = None,
    repeat: sending.Repeat = None,
    concurrency: sending.Concurrency = None,
    stream: sending.Streams = None,
    outcome: Annotated[list[Outcome] | None, typer.Option(help="Only turns with this outcome.")] = None,
    finding: Annotated[list[Code] | None, typer.Option(help="Only turns with this finding.")] = None,
    episode: Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this episode.")] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Only N turns, drawn at random.")] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="The sample's seed. [default: 0]")] = None,
    api: Annotated[
        str | None,
        typer.Option(
            metavar="auto|keep|chat", help="Whether other APIs become chat completions. [default: auto]"
        ),
    ] = None,
    timeout: sending.Deadline = None,
    template: sending.Template = None,
    api_key_env: sending.KeyVariable = None,
    matrix: sending.MatrixFile = None,
    dry_run: sending.DryRun = False,
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Send a recording again, to other stacks or through other channels.

    Example: turntap replay baseline --to ollama --to llama.cpp --channel native --channel text
    """
    from turntap.analysis.report import report_on
    from turntap.channels import Wording
    from turntap.cli.views.report import print_summary
    from turntap.replay.engine import Replay
    from turntap.stacks.config import load_config
    from turntap.wire.values import encodable

    settings = sending.matrix_from(
        matrix,
        to=to,
        channel=channel,
        model=model,
        stream=stream,
        repeat=repeat,
        api=api,
        outcome=outcome,
        finding=finding,
        episode=episode,
        sample=sample,
        seed=seed,
        concurrency=concurrency,
        timeout=timeout,
        template=template,
        api_key_env=api_key_env,
    )
    loaded = load_config(config)
    wording = Wording.from_config(loaded.wording)
    with opened(db) as store:
        plan = settings.plan(store.select(run), loaded, identify=identify)
        with Replay(store, plan, name and encodable(name)) as job:
            pending = job.pending()
            verb = "Would send" if dry_run else "Sending"
            into = f"the rest of {job.name}" if job.resumed else f"run {job.name}"
            tell(f"{verb} {counted(pending.total(), 'request')} for {counted(job.turns, 'turn')}, as {into}.")
            if dry_run:
                return _print_arms(pending)
            with sending.progress(pending.total()) as advance:
                result = sending.until_interrupted(job.run(wording, advance), _RESUME)
        store.catch_up()
        if result.sent or (job.resumed and not result.dead):
            print_summary(console(stderr=True), report_on(store, [store.select(job.name)]))
    return _tell_shortfalls(result)


def _print_arms(pending: dict[str, int]) -> None:
    listing = table("arm", "requests>")
    for arm, requests in pending.items():
        listing.add_row(one_line(arm), f"{requests:,}")
    console().print(listing)


def _tell_shortfalls(result: "Result") -> None:
    if result.lost:
        lost = ", ".join(f"{one_line(what, 60)} ({count:,})" for what, count in result.lost.most_common(20))
        tell(f"Lost in translation, with the number of requests: {lost}.")
    for reason, count in result.skipped.most_common(10):
        tell(f"Skipped {counted(count, 'request')}: {reason}")
    if result.dead:
        raise UnfinishedError(" ".join([*result.dead.values(), *[_RESUME] * bool(result.sent)]))
    if result.skipped and not result.sent:
        raise UnfinishedError("Nothing could be sent. Mend the cause above, or try another --channel.")
