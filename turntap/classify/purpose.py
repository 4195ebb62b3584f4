"""Why a harness sent a turn: for its task, or as a side call."""

from enum import StrEnum


class Purpose(StrEnum):
    """What a turn is for. A turn is `main` unless something shows otherwise."""

    MAIN = "main"
    TITLE = "title"
    SUBAGENT = "subagent"
    COMPACTION = "compaction"
    OTHER = "other"  # another side call, such as for a commit message
