import asyncio
import signal

import pytest

from turntap.cli.sending import until_interrupted


def test_what_follows_the_sending_can_be_interrupted(interruptible):
    until_interrupted(asyncio.sleep(0), "")
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)
