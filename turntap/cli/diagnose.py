from typing import TYPE_CHECKING, Annotated

import typer

from turntap.channels.names import Channel
from turntap.cli import sending
from turntap.cli.formats import ROWS, FormatOption, print_result
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, Destination, Identify, Model, Runs, opened
from turntap.cli.output import NO_TURNS, console, tell
from turntap.cli.progress import progress
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.diagnosis import Diagnoses
    from turntap.analysis.diagnosis.verification import Verification
    from turntap.replay.plan import Arm
    from turntap.stacks.config import Config
    from turntap.store.store import Store
    from turntap.workflows.verify import Trial


def diagnose(
    runs: Runs = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Prove it: send turns again, through other channels.")
    ] = False,
    to: Destination = None,
    model: Model = None,
    channel: Annotated[
        list[Channel] | None,
        typer.Option(
            metavar="C", help="A channel to try. May be repeated. [default: hint, text, constrained, raw]"
        ),
    ] = None,
    budget: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Send at most N requests. [default: 120]")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Only N failing turns, drawn at random.")
    ] = None,
    timeout: sending.Deadline = None,
    template: sending.Template = None,
    api_key_env: sending.KeyVariable = None,
    dry_run: sending.DryRun = False,
    form: FormatOption = "table",
    identify: Identify = True,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Say why turns fail, whose fault it is, and the fix.

    Example: turntap diagnose baseline --verify
    """
    from turntap.analysis.diagnosis import diagnosis_of
    from turntap.render.diagnosis import print_diagnoses

    flags = {"model": model, "timeout": timeout, "template": template, "api_key_env": api_key_env}
    others = {"to": to, "channel": channel or None, "budget": budget, "sample": sample}
    switches = {"dry_run": dry_run or None, "no_identify": not identify or None}
    given = [name for name, value in (others | flags | switches).items() if value is not None]
    if given and not verify:
        raise InputError(f"--{given[0].replace('_', '-')} is for sending turns again. Add --verify.")
    if verify and form in ROWS:
        raise InputError(f"--format {form} has no place for what --verify finds. Use json.")
    with opened(db) as store:
        selections = [store.select(spec) for spec in runs or ()]
        found, made = diagnosis_of(store, selections), None
        if form == "table":  # at once, since a trial may take minutes
            print_diagnoses(console(), found)
        if verify:
            from turntap.stacks.config import load_config
            from turntap.workflows.verify import BUDGET, CHANNELS, plan_trial

            loaded, settings = load_config(config), sending.matrix_from(None, **flags)

            def destination(recorded: str) -> "Arm":
                (arm,) = sending.matrix_from(None, to=to or recorded, **flags).arms(loaded)
                return arm

            trial = plan_trial(
                store,
                selections,
                destination,
                budget or BUDGET,
                channels=channel or CHANNELS,
                sample=sample,
                keep_model=model is None,
            )
            if form == "table":
                console().print()
            made = _carry_out(store, trial, loaded, settings.timeout, identify=identify, dry_run=dry_run)
    _print_rest(form, found, made, verify=verify)


def _carry_out(
    store: "Store", trial: "Trial | None", config: "Config", timeout: float, *, identify: bool, dry_run: bool
) -> "Verification | None":
    from turntap.channels import Wording
    from turntap.workflows.verify import run_trial

    if trial is None:
        tell("There is nothing to verify: no turn that offered tools fails.")
        return None
    tell(f"{'Would send' if dry_run else 'Sending'} {trial.describe()}")
    if dry_run:
        return None
    wording = Wording.from_config(config.wording)
    with progress(trial.requests) as advance:
        work = run_trial(store, trial, timeout=timeout, identify=identify, wording=wording, advance=advance)
        return sending.until_interrupted(work, "A smaller --budget is quicker.")


def _print_rest(form: str, found: "Diagnoses", made: "Verification | None", *, verify: bool) -> None:
    from turntap.render.diagnosis import print_verification
    from turntap.render.diagnosis_markdown import diagnoses_markdown
    from turntap.render.rows import DIAGNOSIS_COLUMNS

    print_result(
        form,
        table=lambda shown: print_verification(shown, made) if made else None,
        markdown=lambda: diagnoses_markdown(found, made),
        record=lambda: found.record() | ({"verification": made and made.record()} if verify else {}),
        items="diagnoses",
        columns=DIAGNOSIS_COLUMNS,
        asides=found.notes if found.turns else [NO_TURNS],
    )
