"""Limits a classifying process's memory and processor time. The kernel does it, so it holds in native code too."""

import faulthandler
import resource
import signal
from contextlib import suppress
from pathlib import Path

from turntap.wire.exchange import Exchange

MAX_ADDED_MEMORY = 4 << 30
MAX_SECONDS = 10.0  # of processor time for one exchange, and one more for each 2 MB of its bodies

_BYTES_PER_ADDED_SECOND = 2 << 20


def limit_this_process() -> None:
    """Cap this process's memory, and make it end quietly if it crashes or its timer runs out."""
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core file would hold prompts
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    with suppress(OSError):  # only Linux has these files
        in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        soft, hard = resource.getrlimit(resource.RLIMIT_AS)
        if soft == resource.RLIM_INFINITY or soft > in_use + MAX_ADDED_MEMORY:
            resource.setrlimit(resource.RLIMIT_AS, (in_use + MAX_ADDED_MEMORY, hard))
        Path("/proc/self/oom_score_adj").write_text("1000")  # kill us, rather than the model's server


def time_limit(exchange: Exchange) -> float:
    return MAX_SECONDS + (len(exchange.request_body) + len(exchange.response_body)) // _BYTES_PER_ADDED_SECOND


def set_timer(seconds: float) -> None:
    """End this process with SIGPROF after so much processor time, or never if 0. Sleep and waiting do not count."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
