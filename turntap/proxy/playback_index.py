"""Finds the recorded exchange that answers a request, or says how the nearest one differs.

Playback stands in for the stack, so requests are matched with what the stack got.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from os.path import commonprefix
from typing import Any

from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import StackInfo
from turntap.text import json_text, one_line
from turntap.wire import request_diff
from turntap.wire.apis import PATHS
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Request

_EXCERPT_WIDTH = 60


class PlaybackIndex:
    """The ids of a recording's exchanges, by their request's hash. `load` fetches one when it is played."""

    def __init__(
        self, ids: Iterable[str], load: Callable[[str], Exchange], stacks: Mapping[str, StackInfo]
    ) -> None:
        self.stacks = stacks  # by model
        self._load = load
        self._ids_by_hash: dict[int, list[str]] = {}
        self._times_played: Counter[int] = Counter()
        for exchange in map(load, ids):
            if exchange.ending is not Ending.REFUSED:
                request = parse_exchange(exchange).upstream_request
                key = request_diff.hash_request(request, exchange.upstream_body)
                self._ids_by_hash.setdefault(key, []).append(exchange.id)

    def __len__(self) -> int:
        return sum(map(len, self._ids_by_hash.values()))

    def next_answer(self, request: Request, body: bytes) -> Exchange | None:
        """Return the request's recorded answers in order, one a call, and then from the first again."""
        key = request_diff.hash_request(request, body)
        ids = self._ids_by_hash.get(key)
        if not ids:
            return None
        self._times_played[key] += 1
        return self._load(ids[(self._times_played[key] - 1) % len(ids)])

    def explain_miss(self, request: Request) -> str:
        """Name the nearest recorded request, and the first place where this one differs from it."""
        features = request_diff.request_features(request)

        def similarity(exchange_id: str) -> tuple[bool, float, int]:
            other = self._load_request(exchange_id)
            theirs = request_diff.request_features(other)
            last_texts = [each.messages[-1].text if each.messages else "" for each in (request, other)]
            shared = len(features & theirs) / (len(features | theirs) or 1)
            return other.api is request.api, shared, _common_prefix_length(*last_texts)

        nearest_id = max((ids[0] for ids in self._ids_by_hash.values()), key=similarity)
        nearest = self._load_request(nearest_id)
        opening = f"This request is not in the recording. The nearest is {nearest_id[:SHORT_ID]}, which"
        if nearest.api is not request.api:
            return f"{opening} went to {PATHS[nearest.api]}. Record this request too."
        recorded_body, body = request_diff.comparable_body(nearest), request_diff.comparable_body(request)
        difference = request_diff.first_difference(recorded_body, body)
        if difference is None:
            return f"{opening} is spelt differently. Record this request too."
        was, now = _excerpts(difference.left, difference.right)
        return f"{opening} first differs at {one_line(difference.path)}: it has {was}, and this has {now}."

    def _load_request(self, exchange_id: str) -> Request:
        return parse_exchange(self._load(exchange_id)).upstream_request


def _common_prefix_length(left: str, right: str) -> int:
    return len(commonprefix([left, right]))  # noqa: RUF071  # by character, as we want


def _excerpts(*values: Any) -> list[str]:
    """Return each value as text, from just before the place where they differ."""
    texts = ["nothing" if value is request_diff.ABSENT else json_text(value) for value in values]
    start = max(_common_prefix_length(*texts) - _EXCERPT_WIDTH // 3, 0)
    return [("…" if start else "") + one_line(text[start:], _EXCERPT_WIDTH) for text in texts]
