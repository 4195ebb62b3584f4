"""Episodes that resend their history, as exchanges ready for the store."""

import random
import time

from tests.support import replies
from turntap.store.recorder import new_id


def turn(run="r", request=None, reply=None, **fields):
    now = time.time()
    reply = replies.answering("Hi") if reply is None else reply
    return replies.exchange(request, reply, id=new_id(), run=run, started=now, ended=now, **fields)


def episode(run, length, seed=0, size=500):
    """Each turn adds text that compresses to half, which is `size` bytes."""
    noise, history = random.Random(seed), []
    for _ in range(length):
        history.append(replies.user(noise.randbytes(size).hex()))
        yield turn(run, replies.asking(*history))
        history.append({"role": "assistant", "content": "Hi"})
