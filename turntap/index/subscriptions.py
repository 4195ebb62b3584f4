"""Hands a recorder's settled turns to its subscribers, such as metrics and traces, in the indexer's process."""

import logging
import math
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Protocol

from turntap.index.turn_feed import FeedBatch, FeedPosition, TurnFeed
from turntap.store.database import Connection
from turntap.store.store import Store
from turntap.wire.types import Json

_log = logging.getLogger(__name__)


class Subscriber(Protocol):
    """Takes settled turns. It is made with a function that warns the user, and with its options by name."""

    def take(self, store: Store, batch: FeedBatch) -> Any:
        """Use a batch, without waiting for anything. Return JSON for `Subscription.on_report`."""

    def close(self) -> None:
        """Finish, within a few seconds."""


@dataclass(frozen=True)
class Subscription:
    """Asks for a `Subscriber`, from the recorder's process.

    `on_report` is called there, in a thread, exactly once for each batch. `take` sees a batch again if the indexer
    is killed before it has reported. `on_cut_short` is called if the recorder stops before the feed has ended.
    """

    subscriber: str  # as "module:Class", since it may belong to a package above this one
    options: Json = field(default_factory=dict)
    on_report: Callable[[Any], None] = lambda _: None
    on_cut_short: Callable[[], None] = lambda: None


class FeedReceiver:
    """The recorder's end. It keeps the feed's position, which so outlives an indexer."""

    def __init__(self, path: Path, subscriptions: Sequence[Subscription]) -> None:
        self._subscriptions = subscriptions
        self._position = asdict(FeedPosition.at_end_of(path))
        self._is_finished = False

    def setup(self) -> Json:
        """Return what a `FeedSender` needs to go on from here."""
        subscribers = [[each.subscriber, each.options] for each in self._subscriptions]
        return {"position": self._position, "subscribers": subscribers}

    def receive(self, message: Json) -> None:
        self._position, self._is_finished = message["position"], message["is_last"]
        for subscription, report in zip(self._subscriptions, message["reports"], strict=True):
            if report is not None:
                subscription.on_report(report)

    def close(self) -> None:
        """Call it once the last indexer has ended."""
        if not self._is_finished:
            for subscription in self._subscriptions:
                subscription.on_cut_short()


class FeedSender:
    """The indexer's end. A fault in a subscriber never stops indexing."""

    def __init__(self, path: Path, recorder: str, setup: Json, warn: Callable[[str], None]) -> None:
        self.feed = TurnFeed(path, recorder, FeedPosition(**setup["position"]))
        self._warn = warn
        self._failed: set[Subscriber] = set()
        self._subscribers: list[Subscriber] = [
            pkgutil.resolve_name(name)(warn, **options) for name, options in setup["subscribers"]
        ]

    def messages(self, db: Connection, store: Store, indexed_at: float) -> Iterator[Json]:
        """Feed the subscribers, and yield a message for the `FeedReceiver` after each batch."""
        for batch in self.feed.read(db, indexed_at):
            reports = [self._hand_over(each, store, batch) for each in self._subscribers]
            is_last = indexed_at == math.inf and batch.is_drained and not self.feed.position.unsettled
            yield {"position": vars(self.feed.position), "reports": reports, "is_last": is_last}

    def close(self) -> None:
        for subscriber in self._subscribers:
            subscriber.close()

    def _hand_over(self, subscriber: Subscriber, store: Store, batch: FeedBatch) -> Any:
        try:
            return subscriber.take(store, batch)
        except Exception as error:
            _log.info("%s failed on %d turns: %r", type(subscriber).__name__, len(batch.settled), error)
            if subscriber not in self._failed:
                self._failed.add(subscriber)
                self._warn(f"Some turns are recorded, but left out of metrics or traces: {error!r}")
            return None
