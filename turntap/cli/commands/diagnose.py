"""`turntap diagnose`: explains failing turns, and with --verify tests a fix."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from turntap.channels.registry import CHANNELS, ChannelName
from turntap.cli import options, sending
from turntap.cli.database import open_database
from turntap.cli.event_loop import run_interruptibly
from turntap.cli.output import ROW_FORMATS, make_console, print_message, print_result, progress_bar
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.diagnosis.verification import Verification
    from turntap.index.open_store import IndexedStore
    from turntap.replay.plan import Arm
    from turntap.stacks.config import Config
    from turntap.workflows.verify import VerificationPlan

_DEFAULT_CHANNELS = [name for name, channel in CHANNELS.items() if channel.tried_by_verify]


def diagnose(
    runs: options.Runs = None,
    verify: Annotated[
        bool, Option("--verify", help="Test a fix by resending turns through other channels.")
    ] = False,
    to: options.Target = None,
    model: options.Model = None,
    channel: Annotated[
        list[ChannelName] | None,
        options.repeatable("--channel", "C", "A channel to try.", ", ".join(_DEFAULT_CHANNELS)),
    ] = None,
    budget: Annotated[
        int | None, Option(metavar="N", min=1, help="Send at most N requests. [default: 120]")
    ] = None,
    sample: Annotated[
        int | None, Option(metavar="N", min=1, help="Only N failing turns, drawn at random.")
    ] = None,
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
    from turntap.render.csv_rows import DIAGNOSIS_COLUMNS
    from turntap.render.diagnosis import diagnoses_markdown, print_diagnoses
    from turntap.render.markdown import document
    from turntap.render.turn_list import NO_TURNS
    from turntap.render.verification import print_verification, verification_markdown

    flags = {"model": model, "timeout": timeout, "template": template, "api_key_env": api_key_env}
    others = {"to": to, "channel": channel or None, "budget": budget, "sample": sample}
    switches = {"dry_run": dry_run or None, "no_identify": not identify or None}
    given = [name for name, value in (others | flags | switches).items() if value is not None]
    if given and not verify:
        raise InputError(f"--{given[0].replace('_', '-')} applies only to resent turns. Add --verify.")
    if verify and format_ in ROW_FORMATS:
        raise InputError(f"--format {format_} cannot hold the results of --verify. Use json.")
    with open_database(db) as store:
        selections = [store.select(spec) for spec in runs or ()]
        found, verification = diagnose_runs(store, selections), None
        if format_ == "table":  # at once, since a trial may take minutes
            print_diagnoses(make_console(), found)
        if verify:
            from turntap.stacks.config import load_config
            from turntap.workflows.verify import DEFAULT_BUDGET, plan_verification

            user_config, settings = load_config(config), sending.load_matrix(**flags)

            def choose_arm(recorded: str) -> "Arm":
                (arm,) = sending.load_matrix(to=to or recorded, **flags).arms(user_config)
                return arm

            trial = plan_verification(
                store,
                selections,
                choose_arm,
                budget or DEFAULT_BUDGET,
                channels=channel or _DEFAULT_CHANNELS,
                sample=sample,
                keep_model=model is None,
            )
            if format_ == "table":
                make_console().print()
            verification = _run_trial(
                store, trial, user_config, settings.timeout, identify=identify, dry_run=dry_run
            )
    print_result(
        format_,
        table=lambda console: print_verification(console, verification) if verification else None,
        markdown=lambda: document(
            [diagnoses_markdown(found), verification_markdown(verification) if verification else ""]
        ),
        record=lambda: (
            found.record() | ({"verification": verification and verification.record()} if verify else {})
        ),
        list_key="diagnoses",
        columns=DIAGNOSIS_COLUMNS,
        messages=found.notes if found.turns else [NO_TURNS],
    )


def _run_trial(
    store: "IndexedStore",
    trial: "VerificationPlan | None",
    config: "Config",
    timeout: float,
    *,
    identify: bool,
    dry_run: bool,
) -> "Verification | None":
    from turntap.channels.wording import Wording
    from turntap.workflows.verify import run_verification

    if trial is None:
        print_message("There is nothing to verify: no turn that offered tools failed.")
        return None
    print_message(f"{'Would send' if dry_run else 'Sending'} {trial.describe()}")
    if dry_run:
        return None
    wording = Wording.from_config(config.wording)
    with progress_bar(trial.requests) as advance:
        work = run_verification(
            store, trial, timeout=timeout, identify=identify, wording=wording, advance=advance
        )
        return run_interruptibly(work, "Use a smaller --budget to finish sooner.")
