from typing import Annotated

import typer

from turntap.cli import sending
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Episodes, Findings, Identify, Outcomes, opened
from turntap.cli.output import console, tell
from turntap.text import counted


def replay(
    run: Annotated[str, typer.Argument(metavar="RUN", help="RUN or RUN:ARM.")],
    to: sending.To = None,
    channel: sending.Channels = None,
    model: sending.Models = None,
    name: sending.As = None,
    repeat: sending.Repeat = None,
    concurrency: sending.Concurrency = None,
    stream: sending.Streams = None,
    outcome: Outcomes = None,
    finding: Findings = None,
    episode: Episodes = None,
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
    ray: sending.Ray = None,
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
    from turntap.render.report import print_summary
    from turntap.replay.replay import Replay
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
        ray=ray,
    )
    loaded = load_config(config)
    wording = Wording.from_config(loaded.wording)
    with opened(db) as store:
        plan = settings.plan(store.select(run), loaded, identify=identify)
        with Replay(store, plan, name and encodable(name)) as job:
            pending = job.pending()
            verb = "Would send" if dry_run else "Sending"
            size = f"{counted(pending.total(), 'request')} for {counted(job.turns, 'turn')}"
            tell(f"{verb} {size}, as {sending.destination(job)}.")
            if dry_run:
                return sending.print_arms(pending)
            worth_showing = sending.run_batch(job, pending.total(), wording)
        store.catch_up()
        if worth_showing:
            print_summary(console(stderr=True), report_on(store, [store.select(job.name)]))
    return sending.tell_shortfalls(job.result)
