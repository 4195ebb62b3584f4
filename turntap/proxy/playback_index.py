"""A recording, looked up by request."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import StackInfo
from turntap.text import json_text, one_line
from turntap.wire.apis import PATHS, detect_api, read_request
from turntap.wire.exchange import Ending, Exchange
from turntap.wire.request_diff import (
    ABSENT,
    comparable_body,
    first_difference,
    hash_request,
    request_features,
)
from turntap.wire.types import Api, Request

_SHOWN = 60


def request_as_sent(exchange: Exchange) -> tuple[Request, bytes]:
    """What the stack got, since playback stands in for the stack."""
    api = detect_api("POST", exchange.sent_path or exchange.path) or Api.CHAT
    if exchange.sent_body is None:
        return read_request(api, exchange.request_body, exchange.request_headers), exchange.request_body
    return read_request(api, exchange.sent_body), exchange.sent_body


class Library:
    """Holds ids and hashes. `load` fetches an exchange when it is played."""

    def __init__(
        self, ids: Iterable[str], load: Callable[[str], Exchange], stacks: Mapping[str, StackInfo]
    ) -> None:
        self.stacks = stacks
        self._load = load
        self._answers: dict[int, list[str]] = {}
        self._played: Counter[int] = Counter()
        for exchange in map(load, ids):
            if exchange.ending is not Ending.REFUSED:
                self._answers.setdefault(hash_request(*request_as_sent(exchange)), []).append(exchange.id)

    def __len__(self) -> int:
        return sum(map(len, self._answers.values()))

    def next_answer(self, request: Request, body: bytes) -> Exchange | None:
        """A request's recorded answers come in order, and then from the first again."""
        asked = hash_request(request, body)
        answers = self._answers.get(asked)
        if not answers:
            return None
        self._played[asked] += 1
        return self._load(answers[(self._played[asked] - 1) % len(answers)])

    def explain_miss(self, request: Request) -> str:
        features = request_features(request)

        def nearness(candidate: tuple[str, Request]) -> tuple[bool, float, int]:
            other = candidate[1]
            theirs = request_features(other)
            texts = [each.messages[-1].text if each.messages else "" for each in (request, other)]
            shared = len(features & theirs) / (len(features | theirs) or 1)
            return other.api is request.api, shared, _shared_start(*texts)

        recorded = ((ids[0], request_as_sent(self._load(ids[0]))[0]) for ids in self._answers.values())
        nearest_id, nearest = max(recorded, key=nearness)
        opening = f"This request is not in the recording. The nearest is {nearest_id[:SHORT_ID]}"
        difference = first_difference(comparable_body(nearest), comparable_body(request))
        if nearest.api is not request.api or difference is None:
            how = (
                f"went to {PATHS[nearest.api]}" if nearest.api is not request.api else "is spelt differently"
            )
            return f"{opening}, which {how}. Record this request too."
        was, now = _contrast(difference.left, difference.right)
        return f"{opening}, which first differs at {one_line(difference.path)}: it has {was}, and this has {now}."


def _shared_start(left: str, right: str) -> int:
    pairs = enumerate(zip(left, right, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(left), len(right)))


def _contrast(left: Any, right: Any) -> list[str]:
    """Both values, from just before the place where they part."""
    texts = ["nothing" if value is ABSENT else json_text(value) for value in (left, right)]
    start = max(_shared_start(*texts) - _SHOWN // 3, 0)
    return [("…" if start else "") + one_line(text[start:], _SHOWN) for text in texts]
