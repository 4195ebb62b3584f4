"""Chooses the models that get a label of their own. Clients name the model, so they could make any number."""

from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from turntap.text import printable

MAX_MODELS = 32
OTHER_MODELS = "(other)"
NO_MODEL = "(none)"

_MAX_LENGTH = 128
_MAX_CANDIDATES = 4096
_HALF_LIFE = 3600.0  # seconds
_WEIGHT_WITHOUT_REPLY = (
    0.1  # a name that does not exist gets no reply, but nor does any while the server is down
)
_MARGIN = 1.5  # so that names with equal use do not keep taking each other's place


def shorten_model(name: str) -> str:
    """Return a printable name of bounded length. Long names that differ stay different."""
    shown = printable(name[: _MAX_LENGTH + 1])
    if len(shown) <= _MAX_LENGTH:
        return shown or NO_MODEL
    digest = xxh3_64_hexdigest(name.encode(errors="surrogatepass"))[:8]
    return f"{shown[: _MAX_LENGTH - len(digest) - 1]}…{digest}"


class _RecentUse(NamedTuple):
    turns: float = 0.0
    counted_at: float = 0.0

    def at(self, now: float) -> float:
        return float(self.turns * 0.5 ** ((now - self.counted_at) / _HALF_LIFE))


class ModelLabels:
    """Gives the labels to the names that were used most of late."""

    def __init__(self) -> None:
        self._holders: dict[str, _RecentUse] = {}
        self._candidates: dict[str, _RecentUse] = {}  # the longest unused comes first

    def label(self, name: str) -> str:
        return name if name in self._holders else OTHER_MODELS

    def note_use(self, name: str, turns: float, replies: float, now: float) -> str | None:
        """Count a name's turns, which may earn it a label. Return the name that lost its own for that."""
        if name == OTHER_MODELS:
            return None
        before = self._holders.get(name) or self._candidates.pop(name, _RecentUse())
        use = _RecentUse(before.at(now) + replies + (turns - replies) * _WEIGHT_WITHOUT_REPLY, now)
        if name in self._holders or len(self._holders) < MAX_MODELS:
            self._holders[name] = use
            return None
        weakest = min(self._holders, key=lambda holder: self._holders[holder].at(now))
        if use.turns > self._holders[weakest].at(now) * _MARGIN:
            del self._holders[weakest]
            self._holders[name] = use
            return weakest
        self._candidates[name] = use
        if len(self._candidates) > _MAX_CANDIDATES:
            del self._candidates[next(iter(self._candidates))]
        return None
