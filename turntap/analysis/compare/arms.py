"""Chooses which arm of one side to compare with which arm of the other."""

from collections.abc import Sequence

from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import one_line


def list_arms(store: Store, selection: Selection) -> list[Selection]:
    """Return a selection for each arm. Raise InputError if there is none."""
    arms = selection.arms or store.arms(selection.run)
    if not arms:
        name = one_line(selection.run)
        raise InputError(f"Run {name} has no turns to compare. `turntap runs` lists the others.")
    return [Selection(selection.run, (arm,)) for arm in arms]


def pair_arms(a_arms: Sequence[Selection], b_arms: Sequence[Selection]) -> list[tuple[Selection, Selection]]:
    """Pair a single arm with each arm of the other side. Raise InputError if it is not clear how to pair them.

    If both sides have several, pair those of the same name. Failing that, pair those that differ from the rest of
    their side in the same way: the arms of `study:native` and `study:text` pair by stack and model.
    """
    first = one_line(str(a_arms[0]))
    if len(a_arms) == 1 or len(b_arms) == 1:
        pairs = [(a, b) for a in a_arms for b in b_arms if a != b]
        if not pairs:
            raise InputError(f"Both sides are {first}. Name another run or arm to compare it with.")
        return pairs
    pairs = []
    if set(a_arms).isdisjoint(b_arms):
        pairs = [(a, b) for a in a_arms for b in b_arms if a.arms == b.arms]
        pairs = pairs or _pair_by_varying_parts(a_arms, b_arms)
    if not pairs:
        raise InputError(f"Both sides have several arms. Name one of A's as the baseline, as in {first}.")
    return pairs


def _pair_by_varying_parts(
    a_arms: Sequence[Selection], b_arms: Sequence[Selection]
) -> list[tuple[Selection, Selection]]:
    a_by_parts, b_by_parts = _by_varying_parts(a_arms), _by_varying_parts(b_arms)
    return [(a, b_by_parts[parts]) for parts, a in a_by_parts.items() if parts in b_by_parts]


def _by_varying_parts(arms: Sequence[Selection]) -> dict[tuple[str, ...], Selection]:
    """Name each arm by the parts of its name that not all the arms have. Return {} if two names are then equal."""
    names = [(arm.arms or ("",))[0].split("/") for arm in arms]
    shared = set(names[0]).intersection(*names)
    short_names = [tuple(part for part in name if part not in shared) for name in names]
    by_parts = dict(zip(short_names, arms, strict=True))
    return by_parts if len(by_parts) == len(arms) else {}
