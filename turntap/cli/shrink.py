from enum import StrEnum
from typing import Annotated

import typer

from turntap.cli import sending
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Identify, opened
from turntap.cli.output import print_json, tell


class ShrinkFormat(StrEnum):
    MARKDOWN = "markdown"
    CURL = "curl"
    JSON = "json"


def shrink(
    turn: Annotated[str, typer.Argument(metavar="TURN", help="A turn's id, or the start of one.")],
    to: Annotated[
        str | None, typer.Option(metavar="U", help="Where to send. [default: the recorded upstream]")
    ] = None,
    model: Annotated[str | None, typer.Option(metavar="M", help="[default: the recorded model]")] = None,
    budget: Annotated[int, typer.Option(metavar="N", min=2, help="Send no more requests than this.")] = 200,
    trials: Annotated[
        int, typer.Option(metavar="N", min=1, help="Tries for a request whose sampling is random.")
    ] = 3,
    keep_tool: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Never take this tool out, as the one that should be called."),
    ] = None,
    timeout: sending.Deadline = None,
    template: sending.Template = None,
    api_key_env: sending.KeyVariable = None,
    form: Annotated[ShrinkFormat, typer.Option("--format", help="How to print.")] = ShrinkFormat.MARKDOWN,
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Cut a failing request down to what makes it fail, and write the bug report.

    Example: turntap shrink 3f2a9c > bug.md
    """
    from turntap.channels import Wording
    from turntap.cli.views.bug_report import body_of, bug_report, command_for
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
            tell(f"Sending at most {budget} requests to {arm.upstream.name}, as run {run}.")
            sends.recorder.start_run(run, "shrink")
            with sending.progress(budget) as advance:
                return await shrinker.run(sends, run, advance)

    shrunk = sending.until_interrupted(work(), f"`turntap turns {run}` lists what was tried.")
    if form is ShrinkFormat.JSON:
        verdict = shrunk.smallest.verdict
        print_json(
            {
                "outcome": verdict.outcome,
                "cause": verdict.cause,
                "request": body_of(shrunk),
                "curl": command_for(shrunk),
            }
            | {"requests": shrunk.requests, "reproduced": shrunk.reproduced, "checked": shrunk.checked}
            | {"stopped": shrunk.stopped, "run": run}
        )
    else:
        print(command_for(shrunk) if form is ShrinkFormat.CURL else bug_report(shrunk))
