from typing import Annotated, Literal

import typer

from turntap.cli import sending
from turntap.cli.formats import format_option, print_json
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Destination, Identify, Model, TurnId, opened
from turntap.cli.output import tell
from turntap.cli.progress import progress
from turntap.text import counted

ShrinkFormat = Literal["markdown", "md", "json", "curl"]


def shrink(
    turn: TurnId,
    to: Destination = None,
    model: Model = None,
    budget: Annotated[int, typer.Option(metavar="N", min=2, help="Send at most N requests.")] = 200,
    trials: Annotated[
        int, typer.Option(metavar="N", min=1, help="Tries for a request whose sampling is random.")
    ] = 3,
    keep_tool: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Never take this tool out, as the one that should be called. May be repeated.",
        ),
    ] = None,
    timeout: sending.Deadline = None,
    template: sending.Template = None,
    api_key_env: sending.KeyVariable = None,
    form: Annotated[ShrinkFormat, format_option(ShrinkFormat)] = "markdown",
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Cut a failing request down to what makes it fail, and write the bug report.

    Example: turntap shrink 3f2a9c > bug.md
    """
    from turntap.channels import Wording
    from turntap.render.bug_report import bug_record, bug_report, command_for
    from turntap.replay import sender
    from turntap.replay.shrink import Shrinker, Shrunk
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_run_name

    with opened(db) as store:
        found = store.turn(turn)
        recorded = store.deciding_exchange(found.id)
    loaded = load_config(config)
    settings = sending.matrix_from(
        None,
        to=to or found.upstream,
        model=model or (None if to else found.model or None),
        channel=found.channel,
        timeout=timeout,
        template=template,
        api_key_env=api_key_env,
    )
    (arm,), run, wording = settings.arms(loaded), new_run_name("shrink"), Wording.from_config(loaded.wording)
    shrinker = Shrinker(found, recorded, arm, keep_tools=keep_tool or (), budget=budget, trials=trials)
    if found.outcome == "no_call" and found.offered and not keep_tool:
        tell("A model makes no call once the right tool is gone. Name that tool with --keep-tool.")

    async def work() -> Shrunk:
        async with sender.sending(
            db, [arm.upstream], tell, deadline=settings.timeout, identify=identify, wording=wording
        ) as sends:
            tell(f"Sending at most {counted(budget, 'request')} to {arm.upstream.name}, as run {run}.")
            sends.recorder.start_run(run, "shrink")
            with progress(budget) as advance:
                return await shrinker.run(sends, run, advance)

    shrunk = sending.until_interrupted(work(), f"`turntap turns {run}` lists what was tried.")
    if form == "json":
        print_json(bug_record(shrunk) | {"run": run})
    else:
        print(command_for(shrunk) if form == "curl" else bug_report(shrunk))
