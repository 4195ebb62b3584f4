"""`turntap shrink`: reduces a failing request, and prints a bug report."""

from typing import Annotated, Literal

from turntap.classify.verdict import Outcome
from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.options import option, repeatable
from turntap.cli.output import print_message, progress_bar
from turntap.text import counted, json_text

ShrinkFormat = Literal["markdown", "md", "json", "curl"]


def shrink(
    turn: options.TurnId,
    to: options.Target = None,
    model: options.Model = None,
    budget: Annotated[int, option("N", "Send at most N requests.", min=2)] = 200,
    trials: Annotated[int, option("N", "How often to try a request whose sampling is random.", min=1)] = 3,
    keep_tool: Annotated[
        list[str] | None, repeatable("NAME", "Keep this tool: the one that should be called.")
    ] = None,
    timeout: options.Timeout = None,
    template: options.Template = None,
    api_key_env: options.ApiKeyEnv = None,
    format_: Annotated[ShrinkFormat, options.format_option(ShrinkFormat)] = "markdown",
    identify: options.Identify = True,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Reduce a failing request to what makes it fail, and print a bug report.

    Example: turntap shrink 3f2a9c > bug.md
    """
    from turntap.channels.wording import Wording
    from turntap.cli import sending
    from turntap.render.bug_report import bug_curl, bug_markdown, bug_record
    from turntap.replay.sender import open_sender
    from turntap.replay.tasks.shrink.shrinker import Shrinker, ShrinkResult, find_failure
    from turntap.stacks.config import load_config
    from turntap.store.recorder import new_run_name

    with open_database(db) as store:
        found = store.turn(turn)
        recorded, channel = find_failure(store, found)
    user_config = load_config(config)
    settings = sending.load_matrix(
        to=to or found.upstream,
        model=model or (None if to else found.model or None),
        channel=channel,
        timeout=timeout,
        template=template,
        api_key_env=api_key_env,
    )
    [arm] = settings.arms(user_config)
    run, wording = new_run_name("shrink"), Wording.from_config(user_config.wording)
    shrinker = Shrinker(found, recorded, arm, keep_tools=keep_tool or (), budget=budget, trials=trials)
    if shrinker.outcome is Outcome.NO_CALL and found.offered and not keep_tool:
        problem = "This turn has no tool call, so shrink needs to know which tool to keep."
        print_message(f"{problem} Pass --keep-tool NAME.")

    async def send_trials() -> ShrinkResult:
        async with open_sender(
            db, [arm.upstream], print_message, deadline=settings.timeout, identify=identify, wording=wording
        ) as sender:
            limit = counted(budget, "request")
            print_message(f"Sending at most {limit} to {arm.upstream.name}, as run {run}.")
            sender.recorder.start_run(run, "shrink")
            with progress_bar(budget) as advance:
                return await shrinker.run(sender, run, advance)

    shrunk = run_interruptibly(send_trials(), f"`turntap turns {run}` lists what was tried.")
    if format_ == "json":
        print(json_text(bug_record(shrunk) | {"run": run}, indent=True))
    else:
        print(bug_curl(shrunk) if format_ == "curl" else bug_markdown(shrunk))
