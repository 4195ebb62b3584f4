"""Arranges an episode for reading: which turn each one follows, and where its subagents and side calls belong."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.purpose import Purpose
from turntap.store.episodes import EpisodeReader, EpisodeTurn


@dataclass
class EpisodeLayout:
    """An episode's turns. Every number here is a turn's position, from 0."""

    turns: list[EpisodeTurn]
    purpose: str
    bases: list[int | None]  # the turn whose history each one is compared with
    answered_by: dict[int, int]  # the turn whose request brings each one's results
    sides: dict[int, list["EpisodeLayout"]] = field(default_factory=dict)  # by the turn that they come after

    @property
    def id(self) -> str:
        return self.turns[0].turn.episode

    def is_side_call(self, position: int) -> bool:
        return self.turns[position].turn.purpose != self.purpose

    def all_turns(self) -> Iterator[tuple[int, ClassifiedTurn]]:
        """Yield each turn with its position, and each turn of a side episode with that of the turn above it."""
        for position, each in enumerate(self.turns):
            yield position, each.turn
            for side in self.sides.get(position, ()):
                yield from ((position, turn) for _, turn in side.all_turns())


def read_layout(reader: EpisodeReader, episode_id: str, above: frozenset[str] = frozenset()) -> EpisodeLayout:
    """Read an episode and its side episodes. `above` holds those that it serves, since links may form a ring."""
    layout, above = arrange(reader.turns(episode_id)), above | {episode_id}
    starts = list(accumulate((each.turn.started for each in layout.turns), max))
    replies = list(accumulate(map(_reply_start, layout.turns), max))
    for side_id in reader.side_episodes(episode_id):
        if side_id not in above:
            side = read_layout(reader, side_id, above)
            # A reply starts a subagent. If that runs in the background, the next request may go out before it.
            times = replies if side.purpose == Purpose.SUBAGENT else starts
            position = max(bisect_right(times, side.turns[0].turn.started) - 1, 0)
            layout.sides.setdefault(position, []).append(side)
    return layout


def _reply_start(each: EpisodeTurn) -> float:
    """Return when the turn's reply began to reach the harness."""
    first_token = each.turn.first_token
    return each.ended if first_token is None else each.ended - each.turn.latency + first_token


def arrange(turns: list[EpisodeTurn]) -> EpisodeLayout:
    # An episode may open with a title request, and go on as the main one.
    purposes = [each.turn.purpose for each in turns]
    purpose = next((each.value for each in (Purpose.MAIN, Purpose.SUBAGENT) if each in purposes), purposes[0])
    layout = EpisodeLayout(turns, purpose, [], {})
    for position, each in enumerate(turns):
        base = position - 1 if each.parent is None or each.parent >= position else each.parent
        # A side call is folded away, so it must not be the one place where a message is shown.
        is_hidden = base >= 0 and layout.is_side_call(base) and purposes[base] != Purpose.COMPACTION
        layout.bases.append(None if base < 0 else layout.bases[base] if is_hidden else base)
    for position in sorted(range(len(turns)), key=layout.is_side_call):
        if (answered := layout.bases[position]) is not None:
            layout.answered_by.setdefault(answered, position)
    return layout
