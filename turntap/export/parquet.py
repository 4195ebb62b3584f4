"""Turns, calls and runs as typed tables, in a folder for each run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from turntap.analysis import rates
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.runs import SIDE_KINDS, Run, Selection
from turntap.store.store import Store
from turntap.text import json_text
from turntap.wire.neutral import Json

BATCH = 20_000

_TIME, _WORDS = pa.timestamp("us", "UTC"), pa.list_(pa.string())


def _schema(*groups: tuple[str, pa.DataType]) -> pa.Schema:
    return pa.schema([(name, kind) for names, kind in groups for name in names.split()])


_SCHEMAS = {
    "turns": _schema(
        ("id run arm episode model stack stack_version channel outcome cause blame", pa.string()),
        ("valid fidelity call_validity naive guess provisional streamed", pa.bool_()),
        ("attempt_outcomes findings", _WORDS),
        ("attempts calls repeat prompt_tokens output_tokens", pa.int64()),
        ("started", _TIME),
        ("latency first_token", pa.float64()),
        (
            "source_turn dialect evidence link api upstream tool_parser template_hash quantisation",
            pa.string(),
        ),
    ),
    "calls": _schema(
        ("turn run", pa.string()),
        ("position", pa.int64()),
        ("name arguments", pa.string()),
        ("errors repairs", _WORDS),
    ),
    "runs": _schema(("run kind plan", pa.string()), ("created", _TIME), ("lost unclassified", pa.int64())),
}


def write_parquet(store: Store, selections: Sequence[Selection], folder: Path) -> int:
    """Returns the number of turns. With no selection, it covers the runs that a report does."""
    written = 0
    for run in store.runs():
        chosen = [selection for selection in selections if selection.run == run.name]
        if chosen or not (selections or run.kind in SIDE_KINDS):
            written += _write_run(run, store.turns(chosen or [Selection(run.name)]), folder)
    return written


def folder_name(run: str) -> str:
    """Safe on any file system, and different for names that differ only in case or in what was left out."""
    readable = re.sub("[^A-Za-z0-9]+", "-", run)[:60].strip("-") or "run"
    return f"{readable}-{blake2b(run.encode(), digest_size=5).hexdigest()}"


def _write_run(run: Run, turns: Iterator[ClassifiedTurn], folder: Path) -> int:
    def write(table: str, rows: Iterable[Json]) -> None:
        writers[table].write_table(pa.Table.from_pylist(list(rows), _SCHEMAS[table]))

    writers, written = {}, 0
    with ExitStack() as files:
        for table, schema in _SCHEMAS.items():
            partition = folder / table / folder_name(run.name)
            partition.mkdir(parents=True)
            file = files.enter_context((partition / "part-0.parquet").open("wb"))
            writers[table] = files.enter_context(pq.ParquetWriter(file, schema, compression="zstd"))
        facts = {"run": run.name, "plan": run.plan and json_text(run.plan), "created": _micros(run.created)}
        write("runs", [vars(run) | facts])
        while batch := list(islice(turns, BATCH)):
            write("turns", map(_turn_row, batch))
            write("calls", (row for turn in batch for row in _call_rows(turn)))
            written += len(batch)
    return written


def _turn_row(turn: ClassifiedTurn) -> Json:
    measured = {name: measure(turn) for name, measure in rates.MEASURES.items()}
    return turn.record() | measured | {"calls": len(turn.calls), "started": _micros(turn.started)}


def _call_rows(turn: ClassifiedTurn) -> Iterator[Json]:
    for position, call in enumerate(turn.calls):
        yield {
            "turn": turn.id,
            "run": turn.run,
            "position": position,
            "name": call.name,
            "arguments": None if call.arguments is None else json_text(call.arguments),
            "errors": call.errors,
            "repairs": call.repairs,
        }


def _micros(seconds: float) -> int:
    return round(seconds * 1e6)
