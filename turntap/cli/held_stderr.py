"""Keeps turntap's own messages off the screen while an agent's interface has it."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_PIECE = 64 << 10


class HeldStderr:
    """What this process and its indexer have written to stderr. `terminal` is the real stderr, for the agent."""

    def __init__(self, file: int, terminal: int) -> None:
        self.terminal = terminal
        self._file = file
        self._shown = 0

    def show(self) -> None:
        """Print what has not been printed yet."""
        sys.stderr.flush()
        with suppress(OSError):  # the terminal may have been closed
            while text := os.pread(self._file, _PIECE, self._shown):
                self._shown += os.write(self.terminal, text)


@contextmanager
def hold_stderr() -> Iterator[HeldStderr]:
    """Send file descriptor 2 to a temporary file, so that logs and tracebacks are held too. Print it at the end."""
    sys.stderr.flush()
    with tempfile.TemporaryFile("ab+") as file:
        held = HeldStderr(file.fileno(), os.dup(2))
        os.dup2(file.fileno(), 2)
        try:
            yield held
        finally:
            held.show()
            os.dup2(held.terminal, 2)
            os.close(held.terminal)
