"""Keeps what was computed from the parts of a request, for the episode's next request, which shares most of them.

Parts count as the same only if they are the very same objects, so a result never depends on what was kept.
"""

from collections.abc import Callable, Sequence
from itertools import compress, count
from operator import is_not
from typing import Any, TypeVar

_Part = TypeVar("_Part")
_Value = TypeVar("_Value")


class Memo:
    """Computes everything anew. It is for a request that shares no parts."""

    __slots__ = ()

    def reuse(self, name: str, parts: Sequence[object], compute: Callable[[], _Value]) -> _Value:
        """Return `compute()`, which must depend on `parts` alone. Edit neither them nor the result."""
        return compute()

    def fold(
        self, add: Callable[[_Value, Sequence[_Part]], _Value], start: _Value, parts: Sequence[_Part]
    ) -> _Value:
        """Return `add(start, parts)`. Adding them in several stretches must give the same, and edit no value."""
        return add(start, parts)


class EpisodeMemo(Memo):
    """Keeps the latest result for each name and for each `add`."""

    __slots__ = ("_folds", "_results")

    def __init__(self) -> None:
        self._results: dict[str, tuple[Sequence[object], Any]] = {}
        self._folds: dict[object, tuple[object, Sequence[object], int, Any]] = {}

    def reuse(self, name: str, parts: Sequence[object], compute: Callable[[], _Value]) -> _Value:
        kept = self._results.get(name)
        if not (kept and len(kept[0]) == len(parts) == _count_same(kept[0], parts)):
            kept = self._results[name] = parts, compute()
        result: _Value = kept[1]
        return result

    def fold(
        self, add: Callable[[_Value, Sequence[_Part]], _Value], start: _Value, parts: Sequence[_Part]
    ) -> _Value:
        earlier_start, earlier, added, value = self._folds.get(add, (start, (), 0, start))
        same = _count_same(earlier, parts)
        if same < added or earlier_start != start:
            added, value = 0, start
        if same > added:  # only parts that came twice are likely to come again
            value = add(value, parts[added:same])
        self._folds[add] = start, parts, same, value
        return add(value, parts[same:])


NO_MEMO = Memo()


def _count_same(earlier: Sequence[object], parts: Sequence[object]) -> int:
    """Count the objects that both begin with."""
    return next(compress(count(), map(is_not, earlier, parts)), min(len(earlier), len(parts)))
