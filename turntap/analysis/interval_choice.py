"""Which method gives the intervals. It is chosen once for a command or a call, so that no output mixes methods."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum

from turntap.errors import InputError


class IntervalChoice(StrEnum):
    GAFFKE = "gaffke"
    BOOTSTRAP = "bootstrap"  # the percentile bootstrap, which is too narrow with few episodes


_chosen = ContextVar("interval", default=IntervalChoice.GAFFKE)


def chosen_interval() -> IntervalChoice:
    return _chosen.get()


def name_intervals() -> str:
    """Name the intervals in use, for a caption."""
    return f"95% {'Gaffke' if chosen_interval() is IntervalChoice.GAFFKE else 'bootstrap'} intervals"


@contextmanager
def using_interval(method: str | None) -> Iterator[None]:
    """Compute the intervals inside this block by the named method. None keeps the method in use."""
    if method is not None and method not in list(IntervalChoice):
        raise InputError(f"There is no interval method {method!r}. Use {' or '.join(IntervalChoice)}.")
    token = _chosen.set(IntervalChoice(method or chosen_interval()))
    try:
        yield
    finally:
        _chosen.reset(token)
