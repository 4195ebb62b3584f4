"""Delta debugging: taking parts out of a request for as long as it still fails."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

import orjson

from turntap.replay.tasks.shrink import parts
from turntap.replay.tasks.shrink.parts import Part
from turntap.wire.types import Json

_SCHEMA_DEPTH = 12


@dataclass
class Reducer:
    """`body` is at every moment the smallest request that was seen to fail."""

    body: Json
    fails: Callable[[Json], Awaitable[bool]]
    keep_tools: Sequence[str] = ()
    keep_sampling: bool = False
    keep_question: bool = False  # with nothing asked, any model makes no call
    _passed: set[int] = field(default_factory=set)

    async def run(self) -> None:
        before = None
        while self.body != before:
            before = self.body
            await self._take_out(parts.tools(self.body, self.keep_tools))
            for grouping in (parts.rounds, parts.steps, parts.step_pairs):
                await self._take_out(grouping(self.body))
            for paragraphs in parts.paragraphs(self.body):
                await self._take_out(paragraphs, leave_one=True)
            await self._take_out(parts.parameters(self.body, keep_sampling=self.keep_sampling))
            for depth in range(_SCHEMA_DEPTH):
                await self._take_out(parts.schema_fields(self.body, depth))

    async def _take_out(self, candidates: list[Part], *, leave_one: bool = False) -> None:
        """All at once, then by halves, quarters and so on: one guilty part in n costs about 2 log n tries."""
        start, gone = self.body, frozenset[parts.Place]()
        if self.keep_question and (question := parts.last_question(start)):
            candidates = [part for part in candidates if all(place[:2] != question for place in part)]
        size = len(candidates)
        while size:
            at = 0
            while at < len(candidates):
                places = gone.union(*candidates[at : at + size])
                takes_all = leave_one and at == 0 and size >= len(candidates)
                if not takes_all and await self._try(parts.tidied(parts.remove(start, places))):
                    gone = places
                    del candidates[at : at + size]
                else:
                    at += size
            size = (min(size, len(candidates)) + 1) // 2 if size > 1 else 0

    async def _try(self, body: Json) -> bool:
        if body == self.body:
            return True
        seen = hash(orjson.dumps(body))
        if seen in self._passed or not parts.history_faults(body) <= parts.history_faults(self.body):
            return False
        if await self.fails(body):
            self.body = body
            return True
        self._passed.add(seen)
        return False
