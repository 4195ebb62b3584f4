"""Short labels for a run's models and arms, which keep whatever tells them apart."""

from collections import Counter
from collections.abc import Iterable, Sequence

from turntap.classify.verdict import NATIVE_CHANNEL
from turntap.text import printable

_KEPT_START, _KEPT_END = 10, 21


def shorten_names(names: Iterable[str]) -> dict[str, str]:
    """Cut the middle out of each long name, unless it would then read the same as another."""
    short = {
        name: f"{name[:_KEPT_START]}…{name[-_KEPT_END:]}" if len(name) > _KEPT_START + _KEPT_END + 1 else name
        for name in names
    }
    uses = Counter(short.values())
    return {name: printable(cut if uses[cut] == 1 else name) for name, cut in short.items()}


class ArmLabels:
    """Labels the arms of one run, given the `(arm, model, channel)` of each."""

    def __init__(self, settings: Sequence[tuple[str, str, str]]) -> None:
        self._models = shorten_names(model for _, model, _ in settings)
        parts = [set(_other_parts(*setting)) for setting in settings]
        self._shared = set.intersection(*parts) if parts else set()

    def variant(self, arm: str, model: str, channel: str) -> list[str]:
        """Return what sets the arm apart besides its model and channel, such as its server or its tool count."""
        return [printable(part) for part in _other_parts(arm, model, channel) if part not in self._shared]

    def for_row(self, arm: str, model: str, channel: str) -> str:
        """Return the label of a turn or an episode in a list."""
        named = [self._models.get(model) or printable(model), "" if channel == NATIVE_CHANNEL else channel]
        return " · ".join(filter(None, [*named, *self.variant(arm, model, channel)]))


def _other_parts(arm: str, model: str, channel: str) -> list[str]:
    """Split an arm's name, less its model, which may hold slashes itself, and its channel."""
    server, found, rest = f"{arm}/".partition(f"/{model}/")
    parts = [server, *rest.split("/")] if found else arm.split("/")
    return [part for part in parts if part not in ("", channel)]
