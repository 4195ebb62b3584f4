"""The gate's manifest, which gives each row a budget, and how to suggest one from two runs of one setting."""

import re
from math import ceil
from typing import Annotated

from pydantic import Field

from turntap.analysis.gate.summary import GateSummary, SummaryRow
from turntap.errors import InputError
from turntap.stacks.config import TomlSection
from turntap.text import counted, json_text, one_line

TOLERANCE = 1e-6  # in points, for floating-point error

Points = Annotated[float, Field(ge=0, le=100, strict=True)]


class Manifest(TomlSection):
    """The TOML file of --manifest. Budgets and noise are in percentage points, by row."""

    budgets: dict[str, Points] = Field(min_length=1)
    noise: dict[str, Points] = Field(default_factory=dict)
    min_cases: int = Field(default=1, ge=1, strict=True)
    suite_hash: str | None = None


def round_up(points: float) -> float:
    """Round up to a tenth. Rounded down, the budget for one case in three would not allow one case in three."""
    return ceil((points - TOLERANCE) * 10) / 10


def suggest_manifest(first: GateSummary, second: GateSummary) -> str:
    """Write a manifest in which each budget is the noise between the two runs, and at least one case."""
    first.check_complete()
    second.check_complete()
    if first.suite != second.suite:
        problem = f"{one_line(first.run)} and {one_line(second.run)} are not runs of one suite"
        raise InputError(f"{problem}, so their difference is not noise. Run the same suite twice.")
    budgets, noises = [], []
    for name, row in first.rows.items():
        if name not in second.rows:
            raise InputError(f"{one_line(second.run)} has no {one_line(name)}. Run the same suite twice.")
        noise, size = _noise_points(row, second.rows[name]), min(row.size, second.rows[name].size)
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json_text(name)
        budgets.append(f"{key} = {round_up(max(noise, 100 / size)):g}  # {counted(size, first.unit)}")
        noises.append(f"{key} = {round_up(noise):g}")
    lines = [f"# From {one_line(first.run)} and {one_line(second.run)}."]
    if first.suite:
        lines.append(f"suite_hash = {json_text(first.suite)}")
    lines += ["", f"# The points that each row may lose: its noise, or one {first.unit} if that is more."]
    lines += ["[budgets]", *budgets]
    lines += ["", "# How far the two runs differ. The gate warns of a budget below this.", "[noise]", *noises]
    return "\n".join(lines)


def _noise_points(a: SummaryRow, b: SummaryRow) -> float:
    """Return how far two runs differ. Cases that flip opposite ways cancel by luck, so each way is counted alone."""
    changes = [b.missed.get(case, 1) - a.missed.get(case, 1) for case in a.missed | b.missed]
    gained, lost = sum(each for each in changes if each > 0), -sum(each for each in changes if each < 0)
    return 100 * max(max(gained, lost) / a.size, abs((a.rate or 0) - (b.rate or 0)))
