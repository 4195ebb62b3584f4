"""Sends the sample of `diagnose --verify`, in an order that favours no arm."""

import random
from collections import defaultdict
from collections.abc import Iterator

from turntap.replay.engines import Job, JobSource
from turntap.replay.plan import Arm
from turntap.replay.tasks.turn import ReplayRun


class TrialRun(ReplayRun):
    """A replay that takes each episode through all its arms in a random order, before it starts the next.

    With one arm after another, a server that fails for a while would count against one arm alone.
    """

    def _list_batches(self) -> Iterator[tuple[Arm, JobSource]]:
        episodes = defaultdict[str, dict[Arm, list[Job]]](dict)
        for arm in self.plan.arms:
            for job in self._list_jobs(arm):
                episodes[job.episode].setdefault(arm, []).append(job)
        order = random.Random(self.plan.seed)
        for by_arm in episodes.values():
            for arm in order.sample(list(by_arm), len(by_arm)):
                yield arm, by_arm[arm].__iter__
