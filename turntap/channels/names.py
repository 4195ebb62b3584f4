"""The channels, by name. The command line imports this for its help."""

from enum import StrEnum

from turntap.errors import InputError


class Channel(StrEnum):
    NATIVE = "native"
    HINT = "hint"
    TEXT = "text"
    CONSTRAINED = "constrained"
    FORCED = "forced"
    RAW = "raw"


class ChannelError(InputError):
    """This request cannot go through this channel."""
