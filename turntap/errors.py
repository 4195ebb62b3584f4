"""The errors that reach the user as one line: what happened, then what to do."""


class TurntapError(Exception):
    """Base of every failure that turntap explains. `exit_status` is what the command returns."""

    exit_status = 3


class InputError(TurntapError):
    """Wrong usage or input."""

    exit_status = 2


class UnfinishedError(TurntapError):
    """The input was fine, but the job could not be finished."""
