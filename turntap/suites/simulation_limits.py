"""Refuses the calls on which BFCL's simulators would work for hours. They cannot be interrupted."""

from contextlib import suppress
from typing import Any

from turntap.wire.types import Json

_LARGEST_ARGUMENT = {"exponent": 100_000, "precision": 10_000, "decimal_places": 10_000}
_MAX_POWER_BITS = 1_000_000  # far more than Python would print, so BFCL gives an error there too
_MAX_QUOTED_NUMBER = 100  # characters. mpmath reads a number in quotes, whatever its exponent
_MAX_PATHS = 100_000
_TOOLS_THAT_WALK_FOLDERS = ("find", "du")


def refuse_endless_work(tool: str, arguments: Json, root_folder: Any) -> None:
    """Raise ValueError if the call is too large. `root_folder` is the file system's, or None if the case has none."""
    too_large = f"too large for {tool} to simulate"
    for name, largest in _LARGEST_ARGUMENT.items():
        if _magnitude(arguments.get(name)) > largest:
            raise ValueError(f"{name} is above {largest}, {too_large}")
    base, exponent = arguments.get("base"), arguments.get("exponent")
    if type(base) is type(exponent) is int and base.bit_length() * exponent > _MAX_POWER_BITS:
        raise ValueError(f"the result is {too_large}")
    quoted = (each for each in arguments.values() if type(each) is str)
    if tool == "logarithm" and any(len(each) > _MAX_QUOTED_NUMBER for each in quoted):
        raise ValueError(f"a number is {too_large}")
    if tool in _TOOLS_THAT_WALK_FOLDERS and _count_paths(root_folder, {}) > _MAX_PATHS:
        raise ValueError(f"the file system has over {_MAX_PATHS} paths, {too_large}")


def _magnitude(value: Any) -> float:
    """Return a number's absolute value, also of one in quotes, which mpmath accepts. Return 0 for anything else."""
    if type(value) is str:
        with suppress(ValueError):
            value = float(value)
    return abs(value) if type(value) in (int, float) else 0


def _count_paths(item: Any, counted: dict[int, int]) -> int:
    """Count the paths from a file or folder down. Copies share their subfolders, so each `cp` may double them."""
    if id(item) not in counted:
        counted[id(item)] = 1  # a folder may contain itself
        children = getattr(item, "contents", {}).values()
        counted[id(item)] += sum(_count_paths(child, counted) for child in children)
    return counted[id(item)]
