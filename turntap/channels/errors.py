"""The error for a request that a channel cannot carry."""

from turntap.errors import InputError


class ChannelError(InputError):
    """This request cannot go through this channel."""
