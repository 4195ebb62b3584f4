import os.path
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from turntap.cli.formats import Format, format_option, print_result
from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import tell
from turntap.errors import InputError
from turntap.text import counted, one_line

if TYPE_CHECKING:
    from turntap.analysis.gate.summary import Summary
    from turntap.store.store import Store

GateFormat = Literal[Format, "junit"]


def gate(
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help="What to judge: RUN or RUN:ARM.")],
    reference: Annotated[
        str | None, typer.Option(metavar="RUN_OR_FILE", help="What the candidate must live up to.")
    ] = None,
    manifest: Annotated[Path | None, typer.Option(metavar="FILE", help="The budgets, as TOML.")] = None,
    save_reference: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write CANDIDATE as a small reference file.")
    ] = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Only print a manifest. CANDIDATE is a rerun of the reference.")
    ] = False,
    form: Annotated[GateFormat, format_option(GateFormat)] = "table",
    db: Db = DEFAULT_DB,
) -> None:
    """Stop a change that costs any category more than its budget.

    Exits 0 on a pass, and 1 on a fail or too little data.

    Example: turntap gate nightly --reference good.json --manifest gate.toml
    """
    from turntap.analysis.gate import manifest as budgets
    from turntap.analysis.gate.decide import decide
    from turntap.analysis.gate.sides import summarise
    from turntap.analysis.gate.summary import Ruling, write_reference
    from turntap.render import gate as view
    from turntap.stacks.config import load_section

    _check_usage(reference, manifest, save_reference, suggest)
    limits = load_section(budgets.Manifest, manifest) if manifest else None
    with opened(db) as store:
        new = summarise(store, store.select(candidate))
        if save_reference:
            write_reference(new, save_reference)
            return tell(f"Wrote {counted(len(new.rows), 'row')} of {new.run} to {save_reference}.")
        old = _reference(store, reference or "", candidate)
    if limits is None:
        return print(budgets.suggest(old, new))
    decision = decide(new, old, limits)
    if form == "junit":
        print(view.decision_junit(decision))
    else:
        print_result(
            form,
            table=lambda shown: view.print_decision(shown, decision),
            markdown=lambda: view.decision_markdown(decision),
            record=decision.record,
            items="rows",
            asides=view.beside_the_rows(decision),
        )
    raise typer.Exit(0 if decision.verdict is Ruling.PASS else 1)


def _check_usage(reference: str | None, manifest: Path | None, saving: Path | None, suggest: bool) -> None:
    """Saving and suggesting exit 0, so beside --manifest they would look like a pass."""
    if saving and (reference or manifest or suggest):
        raise InputError(
            "--save-reference judges nothing. Give it alone, and run the gate as a second command."
        )
    if suggest and manifest:
        raise InputError("--suggest prints a new manifest. Leave --manifest out, and redirect the output.")
    if not (saving or reference):
        raise InputError("Give --reference a run, or a file written by --save-reference.")
    if not (saving or suggest or manifest):
        raise InputError(
            "Give --manifest a file of budgets. --suggest prints one, from two runs of one setting."
        )


def _reference(store: "Store", spec: str, candidate: str) -> "Summary":
    from turntap.analysis.gate.sides import summarise
    from turntap.analysis.gate.summary import read_reference

    try:
        selection = store.select(spec)
    except InputError:
        if spec.endswith(".json") or os.path.isfile(spec):  # noqa: PTH113 - Path raises on a name that is too long
            return read_reference(Path(spec))
        raise
    if selection == store.select(candidate):
        tell(f"{one_line(candidate)} is on both sides, so nothing can differ.")
    return summarise(store, selection)
