"""Budgets in percentage points, and how to find them from two runs of one setting."""

import re
from math import ceil
from typing import Annotated

from pydantic import Field

from turntap.analysis.gate.summary import Figure, Summary
from turntap.errors import InputError
from turntap.stacks.config import Section
from turntap.text import counted, json_text, one_line

ROUNDING = 1e-6  # in points

Points = Annotated[float, Field(ge=0, le=100, strict=True)]


class Manifest(Section):
    budgets: dict[str, Points] = Field(min_length=1)
    noise: dict[str, Points] = Field(default_factory=dict)
    min_cases: int = Field(default=1, ge=1, strict=True)
    suite_hash: str | None = None


def round_up(points: float) -> float:
    """To a tenth. Rounded down, the budget for one case in three would not allow one case in three."""
    return ceil((points - ROUNDING) * 10) / 10


def suggest(first: Summary, second: Summary) -> str:
    """A manifest's text. Each budget is the noise between the two runs, and at least one case."""
    for side in (first, second):
        side.check_complete()
    if first.suite != second.suite:
        raise InputError(
            f"{one_line(first.run)} and {one_line(second.run)} are not runs of one suite, "
            "so their difference is not noise. Run the same suite twice."
        )
    budgets, noises = [], []
    for name, figure in first.rows.items():
        if name not in second.rows:
            raise InputError(f"{one_line(second.run)} has no {one_line(name)}. Run the same suite twice.")
        noise, size = _noise(figure, second.rows[name]), min(figure.size, second.rows[name].size)
        key = name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json_text(name)
        budgets.append(f"{key} = {round_up(max(noise, 100 / size)):g}  # {counted(size, first.unit)}")
        noises.append(f"{key} = {round_up(noise):g}")
    return "\n".join(
        [
            f"# From {one_line(first.run)} and {one_line(second.run)}.",
            *([f"suite_hash = {json_text(first.suite)}"] if first.suite else []),
            "",
            f"# The points that each row may lose: its noise, or one {first.unit} if that is more.",
            "[budgets]",
            *budgets,
            "",
            "# How far the two runs differ. The gate warns of a budget below this.",
            "[noise]",
            *noises,
        ]
    )


def _noise(a: Figure, b: Figure) -> float:
    """Cases that flip in opposite directions cancel by luck, so each direction is counted alone."""
    changes = [b.missed.get(case, 1) - a.missed.get(case, 1) for case in a.missed | b.missed]
    one_way = max(sum(each for each in changes if each > 0), -sum(each for each in changes if each < 0))
    return 100 * max(one_way / a.size, abs((a.rate or 0) - (b.rate or 0)))
