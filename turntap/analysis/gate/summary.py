"""The little that the gate needs of a run, and the file that keeps it."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError

from turntap.errors import InputError
from turntap.files import read_json_values
from turntap.stacks.config import Section
from turntap.text import json_text, one_line

FIDELITY, SERVING_FAILURES = "fidelity", "serving_failures"

Share = Annotated[float, Field(ge=0, le=1)]


class Ruling(StrEnum):
    """The gravest first."""

    FAIL = "fail"
    TOO_LITTLE_DATA = "too_little_data"
    PASS = "pass"


class Doubt(Section):
    code: str
    message: str
    verdict: Ruling = Ruling.TOO_LITTLE_DATA


class Figure(Section):
    rate: Share | None  # None where nothing was measured
    native_rate: Share | None = None  # with calls left in text as failures, where the channel expects none
    size: int = Field(ge=0)  # the cases or episodes behind the rate
    unanswered: int = Field(default=0, ge=0)  # cases that lack an answer in some repeat
    missed: dict[str, Share] = Field(default_factory=dict)  # cases below 100%, with the share that passed


class Summary(Section):
    turntap_reference: Literal[1]  # the file's format
    run: str
    setting: str  # the model, stack and channel
    suite: str | None  # its hash; None for a recording
    rows: dict[str, Figure]
    doubts: tuple[Doubt, ...] = ()

    @property
    def unit(self) -> str:
        return "case" if self.suite else "episode"

    def lower_is_better(self, row: str) -> bool:
        return self.suite is None and row == SERVING_FAILURES

    def check_complete(self) -> None:
        """Nothing could ever pass against a reference with gaps."""
        gaps = [doubt.message for doubt in self.doubts] + [
            f"Its {one_line(name, 60)} is not measured in full."
            for name, figure in self.rows.items()
            if figure.rate is None or figure.unanswered
        ]
        if gaps:
            raise InputError(f"{one_line(self.run)} cannot be a reference. {gaps[0]}")


def write_reference(summary: Summary, path: Path) -> None:
    summary.check_complete()
    text = json_text(summary.model_dump(mode="json", exclude_defaults=True), indent=True)
    try:
        path.expanduser().write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Check the path.") from None


def read_reference(path: Path) -> Summary:
    values = read_json_values(path)
    try:
        return Summary.model_validate(values[0] if len(values) == 1 else values)
    except ValidationError as error:
        mistake = error.errors()[0]
        where = one_line(".".join(map(str, mistake["loc"]))) or "top level"
        raise InputError(
            f"{path} is not a reference file ({where}: {mistake['msg']}). "
            "Write one with `turntap gate RUN --save-reference FILE`."
        ) from None
