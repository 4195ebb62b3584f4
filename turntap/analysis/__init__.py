"""Turning classified turns into results. Nothing here uses the network or changes the store.

`report`, `compare`, `diagnosis`, `scoring`, `gate` and `sweep_curves` each compute what one command shows.
They share `statistics`, which has the rates and their intervals, and `warnings`.
"""

from enum import StrEnum


class GroupBy(StrEnum):
    """What a report can be grouped by. It is here because `--help` needs it, and must not import numpy."""

    MODEL = "model"
    STACK = "stack"
    CHANNEL = "channel"
    EPISODE = "episode"
    TOOL = "tool"
    TASK = "task"
    DAY = "day"
    AGENT = "agent"
