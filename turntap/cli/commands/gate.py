"""`turntap gate`: checks a run against a reference and a manifest of budgets."""

import os.path
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Exit, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data, print_message
from turntap.errors import InputError
from turntap.text import counted, one_line

if TYPE_CHECKING:
    from turntap.analysis.gate.decision import GateDecision
    from turntap.analysis.gate.summary import GateSummary
    from turntap.store.store import Store
    from turntap.suites.provider import Provider

GateFormat = Literal[options.StandardFormat, "junit"]
_SUGGEST_HELP = "Print a manifest that allows for the noise in CANDIDATE, a rerun of the reference."
_FALSE_ALARMS_HELP = "With --suggest: how often an unchanged setting may fail, over all rows. [default: 5%]"
_NO_REFERENCE = "--reference is missing. Name a run, or a file written by --save-reference."
_FALSE_ALARM_PERCENTAGES = (0.1, 50)


def gate(
    candidate: Annotated[str, Argument(metavar="CANDIDATE", help="The run to check: RUN or RUN:ARM.")],
    reference: Annotated[str | None, option("RUN_OR_FILE", "The known good run, or its saved file.")] = None,
    manifest: Annotated[
        Path | None, option("FILE", "A TOML file of the points that each row may lose, and of floors.")
    ] = None,
    save_reference: Annotated[
        Path | None, option("FILE", "Save CANDIDATE as a reference file, and check nothing.")
    ] = None,
    suggest: Annotated[bool, Option("--suggest", help=_SUGGEST_HELP)] = False,
    false_alarms: Annotated[str | None, option("PERCENT", _FALSE_ALARMS_HELP)] = None,
    provider: options.Provider = None,
    format_: Annotated[GateFormat, options.format_option(GateFormat)] = "table",
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Check that no rate or score of a run lost more than its budget, or is below its floor.

    Exits 0 on a pass, and 1 on a fail or too little data.

    Example: turntap gate nightly --reference good.json --manifest gate.toml
    """
    from turntap.analysis.gate.decision import decide
    from turntap.analysis.gate.manifest import load_manifest
    from turntap.analysis.gate.suggestion import DEFAULT_FALSE_ALARMS, suggest_manifest
    from turntap.analysis.gate.summarise import summarise_run
    from turntap.analysis.gate.summary import write_reference
    from turntap.analysis.warnings import GateVerdict
    from turntap.suites.provider import load_provider

    _check_usage(reference, manifest, save_reference, suggest)
    rate = DEFAULT_FALSE_ALARMS if false_alarms is None else _read_false_alarms(false_alarms, suggest)
    limits = load_manifest(manifest) if manifest else None
    if not (save_reference or reference or (limits and not limits.budgets)):
        raise InputError(_NO_REFERENCE)
    tools = load_provider(provider) if provider else None
    with open_database(db) as store:
        new = summarise_run(store, store.select(candidate), tools)
        if save_reference:
            write_reference(new, save_reference)
            if new.provider and not tools:
                flag = f"--provider FILE.py:{one_line(new.provider)}"
                print_message(f"This leaves out the executable score. To keep it, add {flag}.")
            print_message(f"Wrote {counted(len(new.all_rows), 'row')} of {new.run} to {save_reference}.")
            return
        old = _load_reference(store, reference, candidate, tools) if reference else None
    if limits is None:
        assert old  # --suggest needs --reference
        suggestion = suggest_manifest(old, new, rate)
        print(suggestion.text)
        for message in suggestion.messages:
            print_message(message)
        return
    decision = decide(new, old, limits)
    _print_in_format(decision, format_)
    raise Exit(0 if decision.verdict is GateVerdict.PASS else 1)


def _print_in_format(decision: "GateDecision", format_: GateFormat) -> None:
    from turntap.render import gate as render

    if format_ == "junit":
        print(render.decision_junit(decision))
    elif format_ == "table":
        render.print_decision(make_console(), decision)
    elif format_ in MARKDOWN_FORMATS:
        print(render.decision_markdown(decision))
    else:
        print_data(format_, decision.record, "rows", render.decision_messages(decision))
    # The other formats have these in their summary. Nobody reads a passing job's files.
    if format_ in ("json", "junit"):
        for omission in render.list_omissions(decision):
            print_message(omission)


def _load_reference(store: "Store", spec: str, candidate: str, tools: "Provider | None") -> "GateSummary":
    """Summarise the run that `spec` names, or else read it as a file."""
    from turntap.analysis.gate.summarise import summarise_run
    from turntap.analysis.gate.summary import read_reference

    try:
        selection = store.select(spec)
    except InputError:
        if not (spec.endswith(".json") or os.path.isfile(spec)):  # noqa: PTH113 - Path raises on a long name
            raise
        return read_reference(Path(spec))
    if selection == store.select(candidate):
        print_message(f"{one_line(candidate)} is also the reference, so nothing can differ.")
    return summarise_run(store, selection, tools)


def _read_false_alarms(text: str, suggest: bool) -> float:
    """Return the share for `5` or `5%`. A bare 0.1 is refused, since it may mean 0.1% or 10%."""
    if not suggest:
        raise InputError(
            "--false-alarms sets the budgets that --suggest prints. Add --suggest, or leave it out."
        )
    lowest, highest = _FALSE_ALARM_PERCENTAGES
    try:
        percentage = float(text.strip().removesuffix("%"))
    except ValueError:
        percentage = 0
    if not lowest <= percentage <= highest or (percentage < 1 and "%" not in text):
        raise InputError(
            f"--false-alarms is a percentage from {lowest}% to {highest}%. Write it as 5% or 0.5%."
        )
    return percentage / 100


def _check_usage(reference: str | None, manifest: Path | None, saving: Path | None, suggest: bool) -> None:
    """Refuse flags that conflict. Saving and suggesting exit 0, which beside --manifest would look like a pass."""
    if saving and (reference or manifest or suggest):
        raise InputError("--save-reference only saves. Give it alone, and then run the gate separately.")
    if suggest and manifest:
        raise InputError("--suggest prints a new manifest. Leave --manifest out, and redirect the output.")
    if not (saving or reference or manifest):
        raise InputError(_NO_REFERENCE)
    if not (saving or suggest or manifest):
        raise InputError("--manifest is missing. Name a file of budgets, or print one with --suggest.")
