"""Relates a replayed turn to others: the turn that was first recorded, and the turn before it."""

from turntap.classify.classified_turn import ClassifiedTurn
from turntap.store.store import Store


def original_id(store: Store, turn: ClassifiedTurn) -> str:
    """Return the turn that this one replays, through any number of replays, or else its own id."""
    return [turn.id, *store.replays.sources(turn.id)][-1]


def previous_turn_id(store: Store, turn: ClassifiedTurn) -> str | None:
    """Return the turn whose request came before this one's. Return None only for an episode's first request.

    A replayed turn continues none, so its source's parent stands in, as this arm replayed it if it did.
    """
    chain = [turn.id, *store.replays.sources(turn.id)]
    previous = store.parent_id(chain.pop())
    for replay in reversed(chain):
        previous = previous and (store.replays.sibling(replay, previous) or previous)
    return previous or store.replays.earlier_in_episode(turn.id)
