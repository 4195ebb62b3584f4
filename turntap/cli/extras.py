"""Explains how to install an optional extra that a command needs."""

from collections.abc import Iterator
from contextlib import contextmanager

from turntap.errors import InputError


@contextmanager
def require_extra(extra: str, package: str, condition: str = "") -> Iterator[None]:
    """Turn a failed import of `package`, within the block, into advice on installing `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        advice = f'In a clone of turntap, run: pip install ".[{extra}]"'
        raise InputError(f"This needs {package}{condition}. {advice}") from None
