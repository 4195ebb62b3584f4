"""turntap diagnose"""

from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from turntap.channels.names import Channel
from turntap.cli import sending
from turntap.cli.options import DEFAULT_DB, ConfigFile, Db, opened
from turntap.cli.output import console, print_json, tell
from turntap.errors import InputError

if TYPE_CHECKING:
    from turntap.analysis.diagnosis import Diagnoses
    from turntap.analysis.diagnosis.verification import Verification
    from turntap.stacks.config import Config
    from turntap.stacks.upstream import Upstream
    from turntap.store.store import Store
    from turntap.workflows.verify import Trial


class DiagnosisFormat(StrEnum):
    TEXT = "text"
    MARKDOWN = "markdown"
    MD = "md"
    JSON = "json"


def diagnose(
    run: Annotated[
        str | None, typer.Argument(metavar="RUN", help="RUN or RUN:ARM. Default: every run.")
    ] = None,
    verify: Annotated[
        bool, typer.Option("--verify", help="Prove it: send turns again, through other channels.")
    ] = False,
    budget: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most requests to send. [default: 120]")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most failing turns to send.")
    ] = None,
    channel: Annotated[
        list[Channel] | None,
        typer.Option(
            metavar="C", help="A channel to try. May be repeated. [default: hint, text, constrained, raw]"
        ),
    ] = None,
    to: Annotated[
        str | None, typer.Option("--to", metavar="U", help="Where to send. [default: the recorded upstream]")
    ] = None,
    template: sending.Template = None,
    api_key_env: sending.KeyVariable = None,
    dry_run: sending.DryRun = False,
    form: Annotated[DiagnosisFormat, typer.Option("--format", help="How to print.")] = DiagnosisFormat.TEXT,
    config: ConfigFile = None,
    db: Db = DEFAULT_DB,
) -> None:
    """Say why turns fail, whose fault it is, and the fix.

    Example: turntap diagnose baseline --verify
    """
    from turntap.analysis.diagnosis import diagnosis_of

    if not verify and any((budget, sample, channel, to, template, api_key_env, dry_run)):
        raise InputError("That option is for sending turns again. Add --verify.")
    with opened(db) as store:
        selection = None if run is None else store.select(run)
        found = diagnosis_of(store, [selection] if selection else [])
        if form is DiagnosisFormat.TEXT:  # at once, since a trial may take minutes
            from turntap.cli.views.diagnosis import print_diagnoses

            print_diagnoses(console(), found)
        made = None
        if verify:
            from turntap.stacks.config import load_config
            from turntap.workflows.verify import BUDGET, CHANNELS, plan_trial

            loaded = load_config(config)

            def upstream(recorded: str) -> "Upstream":
                named = loaded.upstream(to or recorded)
                return replace(
                    named, template=template or named.template, api_key_env=api_key_env or named.api_key_env
                )

            trial = plan_trial(
                store, selection, upstream, budget or BUDGET, channels=channel or CHANNELS, sample=sample
            )
            if form is DiagnosisFormat.TEXT:
                console().print()
            made = _carry_out(store, trial, loaded, dry_run=dry_run)
    _print_rest(form, found, made, verify=verify)


def _carry_out(
    store: "Store", trial: "Trial | None", config: "Config", *, dry_run: bool
) -> "Verification | None":
    from turntap.channels import Wording
    from turntap.workflows.verify import run_trial

    if trial is None:
        tell("There is nothing to verify: no turn that offered tools fails.")
        return None
    tell(f"{'Would send' if dry_run else 'Sending'} {trial.describe()}")
    if dry_run:
        return None
    with sending.progress(trial.requests) as advance:
        work = run_trial(store, trial, wording=Wording.from_config(config.wording), advance=advance)
        return sending.until_interrupted(work, "A smaller --budget is quicker.")


def _print_rest(
    form: DiagnosisFormat, found: "Diagnoses", made: "Verification | None", *, verify: bool
) -> None:
    from turntap.cli.views.diagnosis import print_verification
    from turntap.cli.views.diagnosis_markdown import diagnoses_markdown

    if form is DiagnosisFormat.JSON:
        print_json(found.record() | ({"verification": made and made.record()} if verify else {}))
    elif form is not DiagnosisFormat.TEXT:
        print(diagnoses_markdown(found, made))
    elif made:
        print_verification(console(), made)
