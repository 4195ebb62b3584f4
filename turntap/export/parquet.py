"""Export turns, calls, runs and a study's plays as typed Parquet tables. Each table has a folder for each run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from turntap.analysis.health import is_healthy
from turntap.analysis.statistics import MEASURES
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.plays import TaskResult
from turntap.store.runs import STUDY_KIND, Run, Selection
from turntap.store.store import Store
from turntap.text import json_text
from turntap.wire.types import Json

BATCH_SIZE = 20_000

_TEXT, _TEXTS, _TIMESTAMP = pa.string(), pa.list_(pa.string()), pa.timestamp("us", "UTC")


def _schema(*groups: tuple[str, pa.DataType]) -> pa.Schema:
    """Build a schema from groups of space-separated column names, each group with its type."""
    return pa.schema([(name, column_type) for names, column_type in groups for name in names.split()])


_SCHEMAS = {
    "turns": _schema(
        ("id run arm episode model stack stack_version channel outcome cause blame", _TEXT),
        ("valid fidelity call_validity naive guess provisional streamed", pa.bool_()),
        ("attempt_outcomes findings", _TEXTS),
        ("attempts calls repeat prompt_tokens output_tokens", pa.int64()),
        ("started", _TIMESTAMP),
        ("latency first_token", pa.float64()),
        ("source_turn dialect evidence link api upstream tool_parser template_hash quantisation", _TEXT),
        ("purpose parent_episode", _TEXT),
        ("healthy", pa.bool_()),
        ("live_repairs", _TEXTS),
        ("episode_label play", _TEXT),
        ("cached_tokens", pa.int64()),
        ("prefill_seconds decode_seconds", pa.float64()),
    ),
    "plays": _schema(
        ("play run arm upstream model channel task task_name episode_label ending output", _TEXT),
        ("repeat exit_status", pa.int64()),
        ("succeeded", pa.bool_()),
        ("started ended", _TIMESTAMP),
    ),
    "calls": _schema(
        ("turn run", _TEXT), ("position", pa.int64()), ("name arguments", _TEXT), ("errors repairs", _TEXTS)
    ),
    "runs": _schema(("run kind plan", _TEXT), ("created", _TIMESTAMP), ("lost unclassified", pa.int64())),
}


def write_parquet(store: Store, selections: Sequence[Selection], folder: Path) -> int:
    """Write the tables and return the number of turns. With no selection, cover the runs that a report does."""
    written = 0
    for run in store.selected_runs(selections):
        selected = [selection for selection in selections if selection.run == run.name]
        selected = selected or [Selection(run.name)]
        written += _write_run(run, store.turns(selected), store.task_results(selected), folder)
    return written


def _write_run(run: Run, turns: Iterator[ClassifiedTurn], plays: Sequence[TaskResult], folder: Path) -> int:
    writers: dict[str, pq.ParquetWriter] = {}
    written = 0

    def write(table: str, rows: Iterable[Json]) -> None:
        writers[table].write_table(pa.Table.from_pylist(list(rows), _SCHEMAS[table]))

    with ExitStack() as files:
        for table, schema in _SCHEMAS.items():
            if table == "plays" and run.kind != STUDY_KIND:
                continue
            partition = folder / table / _partition_name(run.name)
            partition.mkdir(parents=True)
            file = files.enter_context((partition / "part-0.parquet").open("wb"))
            writers[table] = files.enter_context(pq.ParquetWriter(file, schema, compression="zstd"))
        plan = run.plan and json_text(run.plan)
        write("runs", [vars(run) | {"run": run.name, "plan": plan, "created": round(run.created * 1e6)}])
        if run.kind == STUDY_KIND:
            write("plays", map(_play_row, plays))
        while batch := list(islice(turns, BATCH_SIZE)):
            write("turns", map(_turn_row, batch))
            write("calls", (row for turn in batch for row in _call_rows(turn)))
            written += len(batch)
    return written


def _partition_name(run: str) -> str:
    """Return a folder name that is safe on any file system. Its hash tells similar runs' folders apart."""
    readable = re.sub("[^A-Za-z0-9]+", "-", run)[:60].strip("-") or "run"
    return f"{readable}-{blake2b(run.encode(), digest_size=5).hexdigest()}"


def _turn_row(turn: ClassifiedTurn) -> Json:
    measured = {name: measure(turn) for name, measure in MEASURES.items()} | {"healthy": is_healthy(turn)}
    return turn.record() | measured | {"calls": len(turn.calls), "started": round(turn.started * 1e6)}


def _play_row(result: TaskResult) -> Json:
    return result.record() | {"started": round(result.started * 1e6), "ended": round(result.ended * 1e6)}


def _call_rows(turn: ClassifiedTurn) -> Iterator[Json]:
    for position, call in enumerate(turn.calls):
        arguments = None if call.arguments is None else json_text(call.arguments)
        row = {"turn": turn.id, "run": turn.run, "position": position, "name": call.name}
        yield row | {"arguments": arguments, "errors": call.errors, "repairs": call.repairs}
