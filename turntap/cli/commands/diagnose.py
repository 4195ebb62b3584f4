"""`turntap diagnose`: explains failing turns, and with --verify tests a fix."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Option

from turntap.channels.registry import CHANNELS, ChannelName
from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.options import option, repeatable
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data, print_message, progress_bar
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.diagnosis.build import Diagnoses
    from turntap.analysis.diagnosis.verification import CheckedPrompt, Verification

_DEFAULT_CHANNELS = [name for name, channel in CHANNELS.items() if channel.tried_by_verify]


def diagnose(
    runs: options.Runs = None,
    since: options.Since = None,
    until: options.Until = None,
    episode: options.Episodes = None,
    last: options.Last = False,
    verify: Annotated[
        bool, Option("--verify", help="Test a fix by resending turns through other channels.")
    ] = False,
    to: options.Target = None,
    model: options.Model = None,
    channel: Annotated[
        list[ChannelName] | None, repeatable("C", "A channel to try.", ", ".join(_DEFAULT_CHANNELS))
    ] = None,
    budget: Annotated[int | None, option("N", "Send at most N requests. [default: 120]", min=1)] = None,
    sample: Annotated[int | None, option("N", "Only N failing turns, drawn at random.", min=1)] = None,
    timeout: options.Timeout = None,
    template: options.Template = None,
    api_key_env: options.ApiKeyEnv = None,
    dry_run: options.DryRun = False,
    format_: options.Format = "table",
    identify: options.Identify = True,
    config: options.ConfigFile = None,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Explain why turns fail, whose fault it is, and how to fix it.

    Example: turntap diagnose baseline --verify
    """
    from turntap.analysis.diagnosis.build import diagnose_runs
    from turntap.render.diagnosis import print_checked_prompts, print_diagnoses
    from turntap.store.scope import Scope

    scope = Scope.parse(since, until, episode, last)
    flags = {"model": model, "timeout": timeout, "template": template, "api_key_env": api_key_env}
    others = {"to": to, "channel": channel or None, "budget": budget, "sample": sample}
    switches = {"dry_run": dry_run or None, "no_identify": not identify or None}
    given = [name for name, value in (others | flags | switches).items() if value is not None]
    if given and not verify:
        raise InputError(f"--{given[0].replace('_', '-')} applies only to resent turns. Add --verify.")
    if verify and format_ in ("jsonl", "csv"):
        raise InputError(f"--format {format_} cannot hold the results of --verify. Use json.")
    with open_database(db) as store:
        selections = store.select_all(runs, scope)
        found, verification = diagnose_runs(store, selections), None
        prompts = []
        if verify:
            from turntap.workflows.verify_steps import VerifySteps

            steps = VerifySteps(store, selections, flags | {"to": to or None}, config, identify=identify)
            if identify and not dry_run:
                prompts = run_interruptibly(steps.check_prompts(found), "Nothing was generated.")
                found = diagnose_runs(store, selections) if prompts else found
        if format_ == "table":  # at once, since a trial may take minutes
            print_diagnoses(make_console(), found)
            print_checked_prompts(make_console(), prompts)
        if verify:
            plan = steps.plan(channel or (), budget, sample)
            if format_ == "table":
                make_console().print()
            if plan is None:
                which = "selected turn" if found.subset else "turn"
                print_message(f"There is nothing to verify: no {which} that offered tools failed.")
            else:
                print_message(f"{'Would send' if dry_run else 'Sending'} {plan.describe()}")
            if plan is not None and not dry_run:
                with progress_bar(plan.requests) as advance:
                    work = steps.send(plan, advance)
                    verification = run_interruptibly(work, "Use a smaller --budget to finish sooner.")
    _print_results(format_, found, prompts, verification, was_asked=verify)


def _print_results(
    format_: str,
    found: "Diagnoses",
    prompts: Sequence["CheckedPrompt"],
    verification: "Verification | None",
    *,
    was_asked: bool,
) -> None:
    """Print what is not on the terminal yet. `was_asked` is whether --verify was given."""
    from turntap.analysis.diagnosis.failed_task_words import word_failed_tasks
    from turntap.render.csv_rows import DIAGNOSIS_COLUMNS
    from turntap.render.diagnosis import diagnoses_markdown
    from turntap.render.listings import NO_TURNS
    from turntap.render.verification import print_verification

    if format_ in MARKDOWN_FORMATS:
        print(diagnoses_markdown(found, verification, prompts))
    elif format_ != "table":
        extra: dict[str, object] = (
            {"verification": verification and verification.record()} if was_asked else {}
        )
        if prompts:
            extra["prompts"] = [each.record() for each in prompts]
        failed_tasks = word_failed_tasks(found)
        messages = [*(failed_tasks.sentences() if failed_tasks else ()), *found.notes]
        messages += [f"{each.headline}. {each.summary}" for each in found.server_changes]
        if not (messages or found.turns):
            messages = [NO_TURNS]
        print_data(format_, lambda: found.record() | extra, "diagnoses", messages, columns=DIAGNOSIS_COLUMNS)
    elif verification:
        print_verification(make_console(), verification)
