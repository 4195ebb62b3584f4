"""The gate's manifest, which gives rows their budgets, floors and ceilings."""

from math import ceil
from pathlib import Path
from typing import Annotated

from pydantic import Field, field_validator

from turntap.analysis.gate.summary import GateRow
from turntap.errors import InputError
from turntap.stacks.config import TomlSection, load_toml_file
from turntap.text import one_line

TOLERANCE = 1e-6  # in points, for floating-point error

Amount = Annotated[float, Field(ge=0, strict=True, allow_inf_nan=False)]


class Manifest(TomlSection):
    """The TOML file of --manifest. Its numbers are by row: percentage points, or tools for `tool_limit`."""

    budgets: dict[str, Amount] = Field(default_factory=dict)
    floors: dict[str, Amount] = Field(default_factory=dict)
    ceilings: dict[str, Amount] = Field(default_factory=dict)
    noise: dict[str, Amount] = Field(default_factory=dict)
    min_cases: int = Field(default=1, ge=1, strict=True)
    suite_hash: str | None = None

    @property
    def named_rows(self) -> list[str]:
        """The rows that it checks."""
        return list(self.budgets | self.floors | self.ceilings)

    @field_validator("budgets", "floors", "ceilings", "noise")
    @classmethod
    def _check_percentages(cls, amounts: dict[str, float]) -> dict[str, float]:
        for name, amount in amounts.items():
            if amount > 100 and name != GateRow.TOOL_LIMIT:
                raise ValueError(f"{one_line(name, 60)} is above 100, and is in percentage points")
        return amounts


def load_manifest(path: Path) -> Manifest:
    manifest = load_toml_file(Manifest, path)
    if not manifest.named_rows:
        raise InputError(f"{path}: budgets is wrong: it names no row, and nor does floors. Add a row.")
    return manifest


def round_up(points: float) -> float:
    """Round up to a tenth. Rounded down, the budget for one case in three would not allow one case in three."""
    return ceil((points - TOLERANCE) * 10) / 10
