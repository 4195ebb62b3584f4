"""What a report can be grouped by. The command line needs this before it needs anything else here."""

from enum import StrEnum


class By(StrEnum):
    MODEL = "model"
    STACK = "stack"
    CHANNEL = "channel"
    EPISODE = "episode"
    TOOL = "tool"
