"""A `TurnSpan`, and the ids that it takes from turntap's own."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from turntap.classify.describe import SHORT_ID

Value = str | bool | int | float | list[str]
Attributes = Mapping[str, Value]


@dataclass(frozen=True, slots=True)
class SpanAddress:
    """Names a span. Both ids are hexadecimal."""

    trace_id: str
    span_id: str

    @classmethod
    def from_ids(cls, episode: str, turn: str) -> "SpanAddress":
        return cls(_derive_id(episode, 32), _derive_id(turn, 16))


@dataclass(frozen=True, slots=True)
class SpanEvent:
    name: str
    time: int  # Unix nanoseconds
    attributes: Attributes


@dataclass(frozen=True, slots=True, kw_only=True)
class TurnSpan:
    """One turn, as a span of the kind `client`."""

    address: SpanAddress
    parent: SpanAddress | None
    name: str
    start: int  # Unix nanoseconds
    end: int
    attributes: Attributes
    error: str | None  # the message of the status `error`. Otherwise the status is unset.
    events: Sequence[SpanEvent] = ()
    links: Sequence[SpanAddress] = ()

    def size(self) -> int:
        """Estimate its size in bytes when it is sent."""
        texts = (value for value in self.attributes.values() if isinstance(value, str))
        return 2000 + 200 * len(self.events) + sum(len(text.encode()) for text in texts)


def batch_spans(spans: Iterable[TurnSpan], max_size: int) -> Iterator[list[TurnSpan]]:
    """Yield the spans in lists of at most `max_size` bytes. A larger span is a list by itself."""
    batch: list[TurnSpan] = []
    room = max_size
    for span in spans:
        size = span.size()
        if batch and size > room:
            yield batch
            batch, room = [], max_size
        batch.append(span)
        room -= size
    if batch:
        yield batch


def _derive_id(turntap_id: str, digits: int) -> str:
    """Return an id that begins as turntap's does, so that `turntap show` takes the start of a span's id.

    The rest is a hash, since samplers expect it to be random, and an imported id need not be.
    """
    kept = turntap_id[:SHORT_ID]
    return kept + blake2b(turntap_id.encode(), digest_size=16).hexdigest()[: digits - len(kept)]
