"""The ways in which a reply can be wrong."""

from enum import StrEnum
from typing import NamedTuple


class Tag(StrEnum):
    WRONG_TOOL = "wrong_tool"
    HALLUCINATED_TOOL = "hallucinated_tool"
    MISSING_REQUIRED_ARG = "missing_required_arg"
    EXTRA_ARG = "extra_arg"
    WRONG_ARG_TYPE = "wrong_arg_type"
    WRONG_ARG_VALUE = "wrong_arg_value"
    WRONG_ARG_NAME = "wrong_arg_name"
    MISSING_CALL = "missing_call"
    EXTRA_CALL = "extra_call"
    UNWANTED_CALL = "unwanted_call"


class Miss(NamedTuple):
    tag: Tag
    evidence: str
