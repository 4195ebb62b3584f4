"""What the gate needs to know of a run, and the reference file that keeps it."""

from collections.abc import Collection, Iterable
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from turntap.analysis.warnings import GateVerdict, ReportWarning
from turntap.errors import InputError
from turntap.files import read_json_values
from turntap.stacks.config import TomlSection
from turntap.text import json_text, one_line

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=10**12)]


class GateRow(StrEnum):
    """The rows that are not a suite's categories."""

    FIDELITY = "fidelity"
    SERVING_FAILURES = "serving_failures"
    HEALTHY = "healthy"
    CALL_VALIDITY = "call_validity"
    TOOL_USE = "tool_use"
    TASK_SUCCESS = "task_success"
    SCORE = "score"
    EXECUTABLE_SCORE = "executable_score"
    TOOL_LIMIT = "tool_limit"


def measure_name(name: str, categories: Collection[str]) -> str:
    """Return the name of a measure's row. A category that is called `score` keeps that name."""
    return measure_name(f"overall_{name}", categories) if name in categories else str(name)


def blocking_warning(code: str, message: str) -> ReportWarning:
    """Make a warning that leaves the gate with too little data to pass."""
    return ReportWarning(code, message, verdict=GateVerdict.TOO_LITTLE_DATA)


def _read_stored_warning(stored: Any) -> Any:
    """Accept a warning as a reference file spells it, with `message` for its headline."""
    if type(stored) is not dict:
        return stored
    return {"headline" if key == "message" else key: value for key, value in stored.items()}


class SizeCounts(TomlSection):
    """How the requests of one size of a sweep went."""

    size: Count
    requests: Count
    served: Count
    right: Count

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if not self.right <= self.served <= self.requests:
            raise ValueError("it has more right answers than served requests, or more of those than requests")
        return self


class SweepSummary(TomlSection):
    """One curve of a sweep."""

    limit: Count
    hold: Share
    judged_by: str  # what makes an answer right
    sizes: tuple[SizeCounts, ...] = Field(min_length=1)

    @property
    def rule(self) -> str:
        return f"{self.judged_by} in {100 * self.hold:g}% of requests"


class SummaryRow(TomlSection):
    """One run's result in one row."""

    rate: Share | None  # None where nothing was measured, and for a sweep
    native_rate: Share | None = None  # with calls left in text as failures, where the channel expects none
    size: Count  # the units behind the rate
    unanswered: Count = 0  # units that lack an answer in some repeat
    missed: dict[str, Share] = Field(default_factory=dict)  # units below 100%, with the share that went well
    missed_native: dict[str, Share] | None = None  # the same for `native_rate`, where that differs
    left_out: tuple[str, ...] = ()  # units in which no turn counts
    # In place of `missed`, where another run cannot have the same units: how many have each percentage.
    histogram: dict[Annotated[int, Field(ge=0, le=100)], Count] | None = None
    sweep: SweepSummary | None = None

    @property
    def value(self) -> float | None:
        """The rate, or a sweep's limit."""
        return self.sweep.limit if self.sweep else self.rate

    @property
    def scale(self) -> int:
        """What `value` is multiplied by, to be in the unit of a manifest: points, or tools."""
        return 1 if self.sweep else 100


class GateSummary(TomlSection):
    """One side of a gate. Its fields are the keys of a reference file."""

    turntap_reference: Literal[1, 2]  # the version of the file's format. 1 has no field after `doubts`
    run: str
    setting: str  # the model, stack and channel
    suite: str | None  # the hash of its cases or tasks; None for a recording or a replay
    rows: dict[str, SummaryRow]  # the categories, or else `fidelity` and `serving_failures`
    doubts: tuple[Annotated[ReportWarning, BeforeValidator(_read_stored_warning)], ...] = ()  # all blocking
    kind: str | None = None  # the run's
    measures: dict[str, SummaryRow] = Field(default_factory=dict)  # the rows that a manifest may leave out
    repeats: int = Field(default=1, ge=1, le=10**12)
    loops: Count = 0  # turns in which the model repeats itself
    source: str | None = None  # for a replay, the hash of the episodes that it replays
    provider: str | None = None  # the one that the run was made with
    # How the advertised tools differ from a provider's. None: the calls were not executed.
    drift: tuple[str, ...] | None = None

    @cached_property
    def all_rows(self) -> dict[str, SummaryRow]:
        """Every row. A suite's `score` follows from its categories, so a file does not hold it."""
        if not (self.suite and self.rows):
            return self.rows | self.measures
        overall = {measure_name(GateRow.SCORE, self.rows): combine_rows(self.rows.values())}
        return self.rows | overall | self.measures

    @property
    def unit(self) -> str:
        """What a row's `size` counts."""
        return "task" if self.kind == "study" else "case" if self.suite else "episode"

    @property
    def executable_row(self) -> str:
        """The name of the executable score's row, whether or not it was measured."""
        return measure_name(GateRow.EXECUTABLE_SCORE, self.rows)

    def is_category(self, row: str) -> bool:
        return self.suite is not None and row in self.rows

    def lower_is_better(self, row: str) -> bool:
        return row == GateRow.SERVING_FAILURES and not self.is_category(row)

    def loss(self, row: str, change: float | None) -> float:
        """Return by how much this change makes the row worse. A gain is negative."""
        return (change or 0) * (1 if self.lower_is_better(row) else -1)

    def most_to_lose(self, name: str) -> float:
        """Return how far the row is from its worst, in points or tools."""
        row = self.all_rows[name]
        value = row.value or 0
        return row.scale * (1 - value if self.lower_is_better(name) else value)

    def check_complete(self) -> None:
        """Raise InputError if the run has gaps, since nothing could ever pass with it as the reference."""
        partial = [name for name, row in self.rows.items() if row.value is None or row.unanswered]
        partial += [name for name, row in self.measures.items() if row.unanswered]
        gaps = [warning.message for warning in self.doubts]
        gaps += [f"Its {one_line(name, 60)} is not measured in full." for name in partial]
        if gaps:
            raise InputError(f"{one_line(self.run)} cannot be a reference. {gaps[0]}")


def combine_rows(rows: Collection[SummaryRow]) -> SummaryRow:
    """Return the row of all the cases of these categories."""

    def mean(rates: Iterable[float | None]) -> float | None:
        sized = [(row.size, rate) for row, rate in zip(rows, rates, strict=True) if rate is not None]
        total = sum(size for size, _ in sized)
        return min(1, sum(size * rate for size, rate in sized) / total) if total else None

    missed_native = {case: share for row in rows for case, share in (row.missed_native or row.missed).items()}
    return SummaryRow(
        rate=mean(row.rate for row in rows),
        native_rate=mean(row.native_rate for row in rows),
        size=sum(row.size for row in rows),
        unanswered=sum(row.unanswered for row in rows),
        missed={case: share for row in rows for case, share in row.missed.items()},
        missed_native=missed_native if any(row.missed_native for row in rows) else None,
    )


def write_reference(summary: GateSummary, path: Path) -> None:
    summary.check_complete()
    text = json_text(summary.model_dump(mode="json", exclude_defaults=True), indent=True)
    try:
        path.expanduser().write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path.") from None


def read_reference(path: Path) -> GateSummary:
    values = read_json_values(path)
    try:
        return GateSummary.model_validate(values[0] if len(values) == 1 else values)
    except ValidationError as error:
        mistake = error.errors()[0]
        where = one_line(".".join(map(str, mistake["loc"]))) or "top level"
        problem = f"{path} is not a reference file ({where}: {mistake['msg']})."
        raise InputError(f"{problem} Write one with `turntap gate RUN --save-reference FILE`.") from None
