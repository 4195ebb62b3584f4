"""`turntap export`: writes runs as JSON Lines, HAR, Parquet or OpenTelemetry spans."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from turntap.cli import options
from turntap.cli.database import open_database
from turntap.cli.options import repeatable
from turntap.cli.output import long_job_bar, print_message
from turntap.cli.usage import require_extra
from turntap.errors import InputError, UnfinishedError
from turntap.text import counted, name_runs
from turntap.version import __version__

if TYPE_CHECKING:
    from turntap.export.redaction.redactor import Redactor
    from turntap.store.records import Record
    from turntap.store.runs import Selection
    from turntap.store.scope import Scope

_MAX_LISTED = 10

ExportFormat = Literal["jsonl", "har", "parquet", "otlp"]
_FORMAT_BY_SUFFIX: dict[str, ExportFormat] = {".har": "har", ".parquet": "parquet", ".otlp": "otlp"}
_RUNS_HELP = "RUN or RUN:ARM. [default: all runs; for parquet and otlp, those that report shows]"
_OUTPUT_HELP = "A file, or for parquet a folder. [default: stdout]"
_OTLP_HELP = "Send the spans to this OpenTelemetry collector, and write no file."


def export(
    runs: Annotated[list[str] | None, Argument(metavar="RUN", help=_RUNS_HELP)] = None,
    since: options.Since = None,
    until: options.Until = None,
    episode: options.Episodes = None,
    last: options.Last = False,
    format_: Annotated[
        ExportFormat | None,
        options.format_option(ExportFormat, "[default: by --output's suffix, or else jsonl]"),
    ] = None,
    output: Annotated[Path | None, Option("--output", "-o", metavar="PATH", help=_OUTPUT_HELP)] = None,
    redact: Annotated[list[str] | None, repeatable("PATTERN", "Hide what this regex matches.")] = None,
    strip_text: Annotated[
        bool, Option("--strip-text", help="Hide all messages, arguments and results.")
    ] = False,
    otlp: Annotated[str | None, options.option("URL", _OTLP_HELP)] = None,
    otlp_content: options.OtlpContent = False,
    db: options.Db = options.DEFAULT_DB,
) -> None:
    """Export runs as JSON Lines, HAR, Parquet or OpenTelemetry spans.

    Example: turntap export baseline --redact 'sk-\\w+' --output baseline.har
    """
    from turntap.store.scope import Scope

    scope = Scope.parse(since, until, episode, last)
    default_format: ExportFormat = "jsonl" if otlp is None else "otlp"
    format_ = format_ or _FORMAT_BY_SUFFIX.get(output.suffix.lower() if output else "", default_format)
    if format_ == "otlp":
        _export_spans(db, runs or (), scope, output, otlp, otlp_content, _make_redactor(redact, strip_text))
    elif otlp is not None or otlp_content:
        raise InputError("--otlp and --otlp-content are for spans. Use them with --format otlp.")
    elif format_ != "parquet":
        _export_records(db, runs or (), scope, format_, output, _make_redactor(redact, strip_text))
    elif output is None:
        raise InputError("Parquet is written as a folder of tables. Name the folder with --output.")
    elif redact or strip_text:
        advice = "Import a redacted export into a new --db, and export that."
        raise InputError(f"Parquet cannot be redacted. {advice}")
    else:
        _export_parquet(db, runs or (), scope, output)


def _make_redactor(patterns: Sequence[str] | None, strip: bool) -> "Redactor | None":
    from turntap.export.redaction.mask import Mask, compile_patterns
    from turntap.export.redaction.redactor import Redactor

    return Redactor(Mask(compile_patterns(patterns or ()), strip=strip)) if patterns or strip else None


def _write_text(pieces: Iterable[str], output: Path | None) -> None:
    from turntap.export.output import create_file

    with create_file(output) if output else nullcontext(sys.stdout.buffer) as file:
        file.writelines(map(str.encode, pieces))
        file.flush()


def _export_records(
    db: Path,
    runs: Sequence[str],
    scope: "Scope",
    format_: str,
    output: Path | None,
    redaction: "Redactor | None",
) -> None:
    from turntap.export.har import write_har
    from turntap.export.jsonl import write_jsonl

    write = partial(write_har, version=__version__) if format_ == "har" else write_jsonl
    damaged: list[str] = []
    with open_database(db) as store, store.snapshot():
        selections = store.select_all(runs, scope, side_runs=True)
        half_merged = store.half_merged_runs(selections)
        records = store.records(selections, damaged.append)
        if redaction:
            records = _drop_bodies(records, store.unclassified_ids())
        _write_text(write(redaction.apply(records) if redaction else records), output)
    if output:
        print_message(f"Wrote {output}, as {'HAR' if format_ == 'har' else 'JSON Lines'}.")
    _describe_subset(selections, is_whole=True)
    for line in redaction.describe() if redaction else ():
        print_message(line)
    for message in damaged[:_MAX_LISTED]:
        print_message(message)
    if damaged:
        lacking = counted(len(damaged), "damaged exchange")
        raise UnfinishedError(f"The export lacks {lacking}. All the others were written.")
    _fail_if_any(half_merged)


def _fail_if_any(half_merged: set[str]) -> None:
    """Nothing in an export says that a run is incomplete, so a script must learn it from the exit status."""
    if half_merged:
        raise UnfinishedError(
            f"The export has only part of {name_runs(half_merged)}. Finish the merge, and export again."
        )


def _drop_bodies(records: Iterable["Record"], unclassified: set[str]) -> Iterator["Record"]:
    """Empty the exchanges that the classifier failed on. Redaction classifies too, and would fail the same way."""
    from turntap.wire.exchange import Exchange

    dropped = 0
    for record in records:
        if isinstance(record, Exchange) and record.id in unclassified:
            dropped += 1
            yield replace(record, request_body=b"", response_body=b"", sent_body=None, declared_tools=None)
        else:
            yield record
    if dropped:
        print_message(f"Left out the bodies of {counted(dropped, 'exchange')} that could not be classified.")


def _export_spans(
    db: Path,
    runs: Sequence[str],
    scope: "Scope",
    output: Path | None,
    url: str | None,
    content: bool,
    redaction: "Redactor | None",
) -> None:
    from turntap.export.spans import post_spans, select_spans
    from turntap.otlp.json_lines import write_json_lines
    from turntap.otlp.settings import find_collector, resource_attributes

    if output and url is not None:
        raise InputError("--otlp sends the spans, and --output writes them to a file. Leave one out.")
    collector = None if url is None else find_collector(url)
    damaged: list[str] = []
    with open_database(db) as store, store.snapshot():
        selections = store.select_all(runs, scope)
        total, half_merged = store.count_turns(selections), store.half_merged_runs(selections)
        with (
            long_job_bar(total, "Exporting") if output or collector else nullcontext(lambda: None) as advance
        ):
            spans = select_spans(store, selections, content, redaction, damaged.append, advance)
            if collector:
                post_spans(spans, collector)
            else:
                _write_text(write_json_lines(spans, resource_attributes()), output)
    if collector:
        print_message(f"Sent {counted(total, 'span')} to {collector.url}.")
    elif output:
        print_message(f"Wrote {counted(total, 'span')} to {output}, as OTLP/JSON.")
    _describe_subset(selections)
    for line in (*(redaction.describe_matches() if redaction else ()), *damaged[:_MAX_LISTED]):
        print_message(line)
    if damaged:
        raise UnfinishedError(
            f"Only the verdict could be exported for {counted(len(damaged), 'damaged turn')}."
        )
    _fail_if_any(half_merged)


def _export_parquet(db: Path, runs: Sequence[str], scope: "Scope", output: Path) -> None:
    from turntap.export.output import create_folder

    with require_extra("parquet", "pyarrow"):
        from turntap.export.parquet import write_parquet

    with open_database(db) as store, store.snapshot(), create_folder(output) as folder:
        selections = store.select_all(runs, scope)
        written, half_merged = write_parquet(store, selections, folder), store.half_merged_runs(selections)
    print_message(f"Wrote {counted(written, 'turn')} to {output}.")
    _describe_subset(selections)
    _fail_if_any(half_merged)


def _describe_subset(selections: Sequence["Selection"], *, is_whole: bool = False) -> None:
    """Say what was selected, if not everything. `is_whole` is whether the export holds whole episodes."""
    from turntap.store.runs import shared_subset

    if subset := shared_subset(selections):
        print_message(subset.describe())
        if is_whole and subset.turns and subset.scope.has_window:
            print_message(
                "The export holds each episode whole, with its side calls, so that its verdicts stay the same."
            )
