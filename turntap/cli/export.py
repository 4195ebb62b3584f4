import sys
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from turntap.cli.extras import needing_extra
from turntap.cli.formats import format_option
from turntap.cli.options import DEFAULT_DB, Db, opened
from turntap.cli.output import tell
from turntap.errors import InputError
from turntap.text import counted
from turntap.version import __version__

ExportFormat = Literal["jsonl", "har", "parquet"]
_BY_SUFFIX: dict[str, ExportFormat] = {".har": "har", ".parquet": "parquet"}


def export(
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="RUN", help="RUN or RUN:ARM. [default: all runs; for parquet, those of a report]"
        ),
    ] = None,
    form: Annotated[
        ExportFormat | None, format_option(ExportFormat, "[default: by --output's ending, or else jsonl]")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="A file, or for parquet a folder. [default: stdout]"
        ),
    ] = None,
    redact: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN", help="Hide what this regular expression matches. May be repeated."),
    ] = None,
    strip_text: Annotated[
        bool, typer.Option("--strip-text", help="Hide all messages, arguments and results.")
    ] = False,
    db: Db = DEFAULT_DB,
) -> None:
    """Write runs out as JSON Lines, HAR or Parquet.

    Example: turntap export baseline --redact 'sk-\\w+' --output baseline.har
    """
    form = form or _BY_SUFFIX.get(output.suffix.lower() if output else "", "jsonl")
    if form != "parquet":
        return _export_records(db, runs or (), form, output, redact or (), strip_text)
    if output is None:
        raise InputError("Parquet is a folder of tables. Name one with --output.")
    if redact or strip_text:
        raise InputError(
            "Parquet cannot be redacted. Import a redacted export into a new --db, and export that."
        )
    return _export_tables(db, runs or (), output)


def _export_records(
    db: Path,
    runs: Sequence[str],
    form: ExportFormat,
    output: Path | None,
    patterns: Sequence[str],
    strip: bool,
) -> None:
    from turntap.export.destination import new_file
    from turntap.export.har_writer import write_har
    from turntap.export.jsonl import write_jsonl
    from turntap.export.masks import Mask, compile_patterns
    from turntap.export.redaction import Redaction

    redaction = Redaction(Mask(compile_patterns(patterns), strip=strip)) if patterns or strip else None
    write = partial(write_har, version=__version__) if form == "har" else write_jsonl
    with opened(db) as store, store.snapshot():
        records = store.records([store.select(spec) for spec in runs])
        with new_file(output) if output else nullcontext(sys.stdout.buffer) as file:
            file.writelines(map(str.encode, write(redaction.apply(records) if redaction else records)))
            file.flush()
    if output:
        tell(f"Wrote {output}, as {'HAR' if form == 'har' else 'JSON Lines'}.")
    for line in redaction.describe() if redaction else ():
        tell(line)


def _export_tables(db: Path, runs: Sequence[str], output: Path) -> None:
    from turntap.export.destination import new_folder

    with needing_extra("parquet", "pyarrow"):
        from turntap.export.parquet import write_parquet

    with opened(db) as store, store.snapshot(), new_folder(output) as folder:
        written = write_parquet(store, [store.select(spec) for spec in runs], folder)
    tell(f"Wrote {counted(written, 'turn')} to {output}.")
