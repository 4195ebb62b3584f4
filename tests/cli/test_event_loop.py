"""Running a command's asynchronous work."""

import asyncio
import signal

import pytest

from turntap.cli.event_loop import run_interruptibly


def test_ctrl_c_still_works_after_the_loop_has_ended(interruptible):
    run_interruptibly(asyncio.sleep(0), "")
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
