"""Real stacks, started by scripts/stack.py."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from tests.support.sockets import ask, free_port, request

SCRIPT = [sys.executable, Path(__file__).parents[2] / "scripts" / "stack.py"]
_PATIENCE = 100


@contextmanager
def running(stack, *flags, port=None):
    """Gives its URL once it is ready."""
    port = port or free_port()
    with TemporaryFile() as log:
        command = [*SCRIPT, stack, str(port), *flags]
        server = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)
        try:
            deadline = time.monotonic() + _PATIENCE
            while not _is_ready(port):
                assert server.poll() is None and time.monotonic() < deadline, _last_words(log)
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)  # the group, as Ollama runs each model in a child
            server.wait()


def _is_ready(port):
    with suppress(OSError, EOFError):
        return ask(port, request(None, "/v1/models", method="GET")).status == 200
    return False


def _last_words(log):
    log.seek(0)
    return log.read()[-2000:].decode(errors="replace")
