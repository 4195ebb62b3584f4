"""Counts a batch of turns in the indexer's process, so that the process that forwards has little to add up."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.verdict import ANSWERED
from turntap.index.turn_feed import FeedBatch
from turntap.metrics.model_labels import MAX_MODELS, OTHER_MODELS, shorten_model
from turntap.store.store import Store
from turntap.wire.types import Json

NONE = "none"  # the label for no cause, and for no blame
BUCKETS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 30, 60, 120, 300, 600)  # seconds

Key = tuple[Any, ...]
"""What is counted, and then its labels but for the model. A histogram's ends with a bucket's index, or "sum"."""
Counts = defaultdict[Key, float]


class TurnTally:
    """The feed's `Subscriber` for metrics. Its reports are for `Totals.add`."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._unsettled: list[Key] | None = None

    def take(self, store: Store, batch: FeedBatch) -> Json:
        overall: Counter[Key] = Counter({("unclassified",): batch.unclassified})
        by_model: defaultdict[str, Counts] = defaultdict(lambda: Counts(float))
        replies: Counter[str] = Counter()
        for turn in batch.settled:
            overall["blamed_turns", turn.blame or NONE] += 1
            overall.update(("findings", finding.code) for finding in turn.findings)
            overall.update(("repairs", repair) for repair in turn.live_repairs)
            model = shorten_model(turn.model)
            replies[model] += turn.outcome in ANSWERED
            for key, amount in _measure(turn):
                by_model[model][key] += amount
        models = [[model, replies[model], list(counts.items())] for model, counts in by_model.items()]
        report: Json = {"overall": list(overall.items()), "models": models, "is_drained": batch.is_drained}
        if (unsettled := _count_unsettled(batch.unsettled)) != self._unsettled:
            report["unsettled"] = self._unsettled = unsettled
        return report

    def close(self) -> None:
        """Do nothing: every count has been reported."""


def _verdict_labels(turn: ClassifiedTurn) -> tuple[str, ...]:
    return turn.stack.name, turn.outcome, turn.cause or NONE, turn.blame or NONE


def _measure(turn: ClassifiedTurn) -> Iterator[tuple[Key, float]]:
    stack = turn.stack.name
    yield ("turns", *_verdict_labels(turn)), 1
    for name in ("prompt_tokens", "cached_tokens", "output_tokens"):
        if (tokens := getattr(turn, name)) is not None:
            yield (name, stack), max(tokens, 0)  # the server's word, and a counter must not fall
    if turn.outcome in ANSWERED:  # quick refusals would make a failing server look fast
        for name, seconds in (("latency", turn.latency), ("first_token", turn.first_token)):
            if seconds is not None:
                yield (name, stack, bisect_left(BUCKETS, seconds)), 1
                yield (name, stack, "sum"), max(seconds, 0)


def _count_unsettled(turns: Sequence[ClassifiedTurn]) -> list[Key]:
    """Return rows of a model, the verdict's labels and a count. Only the most common models are named."""
    common = Counter(turn.model for turn in turns).most_common(MAX_MODELS)
    names = {model: shorten_model(model) for model, _ in common}
    counts = Counter((names.get(turn.model, OTHER_MODELS), *_verdict_labels(turn)) for turn in turns)
    return [(*labels, count) for labels, count in counts.items()]
