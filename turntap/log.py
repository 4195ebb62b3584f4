"""The debug log, which `--verbose` or TURNTAP_LOG writes to stderr.

A module logs through `logging.getLogger(__name__)`. It never logs a header's value, a query or a body, which may
hold credentials.
"""

import logging
import os
import select
from contextlib import suppress

from turntap.errors import InputError
from turntap.text import one_line

VARIABLE = "TURNTAP_LOG"
_LEVELS = {
    **dict.fromkeys(("debug", "1", "true", "yes", "on"), logging.DEBUG),
    "info": logging.INFO,
    **dict.fromkeys(("", "off", "0", "false", "no", "warning", "error"), logging.NOTSET),
}
_MAX_LINE = 1000

_logger = logging.getLogger("turntap")


def stderr_has_room() -> bool:
    """Return whether a line can be written to stderr without waiting."""
    _, writable, _ = select.select([], [2], [], 0)
    return bool(writable)


class _StderrHandler(logging.Handler):
    """Writes each record as one printable line. It drops the line if stderr is full, so forwarding never waits."""

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            if stderr_has_room():
                os.write(2, f"{one_line(self.format(record), _MAX_LINE)}\n".encode())


_handler = _StderrHandler()
_handler.setFormatter(
    logging.Formatter("%(asctime)s.%(msecs)03d [%(process)d] %(name)s: %(message)s", "%H:%M:%S")
)


def configure_log(*, verbose: bool = False) -> None:
    """Switch the log on if `verbose` or TURNTAP_LOG asks for it, and otherwise off."""
    setting = "debug" if verbose else os.environ.get(VARIABLE, "").strip().lower()
    if setting not in _LEVELS:
        raise InputError(f"{VARIABLE} is '{one_line(setting, 40)}'. Set it to debug, info or off.")
    if _LEVELS[setting]:
        _logger.setLevel(_LEVELS[setting])
        _logger.addHandler(_handler)
    elif _handler in _logger.handlers:
        _logger.setLevel(logging.NOTSET)
        _logger.removeHandler(_handler)


def subprocess_environment() -> dict[str, str]:
    """Return the environment for one of turntap's own processes, in which it logs as this one does."""
    level = logging.getLevelName(_logger.level) if _handler in _logger.handlers else "off"
    return os.environ | {VARIABLE: level}
