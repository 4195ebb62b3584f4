"""An arm: one way to send a request."""

from dataclasses import dataclass

from turntap.stacks.upstream import Upstream
from turntap.store.runs import arm_name


@dataclass(frozen=True)
class Arm:
    """One way to send a request: a server, a channel, a model and a streaming mode."""

    upstream: Upstream
    channel: str  # by name
    model: str | None = None  # None: each turn's own
    stream: bool | None = None  # None: as recorded

    def name(self, recorded_model: str) -> str:
        mode = {None: "", True: "/stream", False: "/whole"}[self.stream]
        return arm_name(self.upstream.name, self.model or recorded_model, self.channel) + mode
