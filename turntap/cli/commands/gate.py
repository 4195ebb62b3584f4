"""`turntap gate`: checks a run against a reference and a manifest of budgets."""

import os.path
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import option
from turntap.cli.output import MARKDOWN_FORMATS, make_console, print_data, print_message
from turntap.errors import InputError
from turntap.text import counted, one_line

GateFormat = Literal[options.StandardFormat, "junit"]
_SUGGEST_HELP = "Print a manifest that allows for the noise in CANDIDATE, a rerun of the reference."


def gate(
    candidate: Annotated[str, Argument(metavar="CANDIDATE", help="The run to check: RUN or RUN:ARM.")],
    reference: Annotated[str | None, option("RUN_OR_FILE", "The known good run, or its saved file.")] = None,
    manifest: Annotated[
        Path | None, option("FILE", "A TOML file of budgets: the points that each category may lose.")
    ] = None,
    save_reference: Annotated[
        Path | None, option("FILE", "Save CANDIDATE as a reference file, and check nothing.")
    ] = None,
    suggest: Annotated[bool, Option("--suggest", help=_SUGGEST_HELP)] = False,
    format_: Annotated[GateFormat, options.format_option(GateFormat)] = "table",
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Check that no category of a run fell below a reference by more than its budget.

    Exits 0 on a pass, and 1 on a fail or too little data.

    Example: turntap gate nightly --reference good.json --manifest gate.toml
    """
    from turntap.analysis.gate import manifest as budgets
    from turntap.analysis.gate.decision import decide
    from turntap.analysis.gate.summary import read_reference, summarise_run, write_reference
    from turntap.analysis.warnings import GateVerdict
    from turntap.render.gate import decision_junit, decision_markdown, decision_messages, print_decision
    from turntap.stacks.config import load_toml_file

    _check_usage(reference, manifest, save_reference, suggest)
    limits = load_toml_file(budgets.Manifest, manifest) if manifest else None
    with open_database(db) as store:
        new = summarise_run(store, store.select(candidate))
        if save_reference:
            write_reference(new, save_reference)
            print_message(f"Wrote {counted(len(new.rows), 'row')} of {new.run} to {save_reference}.")
            return
        spec = reference or ""  # a run, or else a file
        try:
            selection = store.select(spec)
        except InputError:
            if not (spec.endswith(".json") or os.path.isfile(spec)):  # noqa: PTH113 - Path raises on a long name
                raise
            old = read_reference(Path(spec))
        else:
            if selection == store.select(candidate):
                print_message(f"{one_line(candidate)} is also the reference, so nothing can differ.")
            old = summarise_run(store, selection)
    if limits is None:
        print(budgets.suggest_manifest(old, new))
        return
    decision = decide(new, old, limits)
    if format_ == "junit":
        print(decision_junit(decision))
    elif format_ == "table":
        print_decision(make_console(), decision)
    elif format_ in MARKDOWN_FORMATS:
        print(decision_markdown(decision))
    else:
        print_data(format_, decision.record, "rows", decision_messages(decision))
    raise Exit(0 if decision.verdict is GateVerdict.PASS else 1)


def _check_usage(reference: str | None, manifest: Path | None, saving: Path | None, suggest: bool) -> None:
    """Refuse flags that conflict. Saving and suggesting exit 0, which beside --manifest would look like a pass."""
    if saving and (reference or manifest or suggest):
        raise InputError("--save-reference only saves. Give it alone, and then run the gate separately.")
    if suggest and manifest:
        raise InputError("--suggest prints a new manifest. Leave --manifest out, and redirect the output.")
    if not (saving or reference):
        raise InputError("--reference is missing. Name a run, or a file written by --save-reference.")
    if not (saving or suggest or manifest):
        raise InputError("--manifest is missing. Name a file of budgets, or print one with --suggest.")
