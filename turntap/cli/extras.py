"""Commands that need more than the core."""

from collections.abc import Iterator
from contextlib import contextmanager

from turntap.errors import InputError


@contextmanager
def needing_extra(extra: str, package: str, condition: str = "") -> Iterator[None]:
    """Put it around the import that loads `package`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != package:
            raise
        raise InputError(
            f'This needs {package}{condition}. In a clone of turntap, run: pip install ".[{extra}]"'
        ) from None
