"""Finds the name that a model probably meant, for "did you mean". A wrong suggestion is worse than none."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from itertools import islice

_MAX_LENGTH = 100
_MAX_NAMES = 1000
_MIN_SIMILARITY = 0.85
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_PREFIX = re.compile(r".*(?:[./:]|__)")  # such as functions. or mcp__server__
_DIGITS = re.compile(r"\d+")


def find_close_name(written: str, names: Iterable[str], *, by_part: bool = False) -> str | None:
    """Return the one name that `written` misspells, or None if none is close or two are equally so.

    With `by_part`, a name is also close to one that only adds words to it, as `path` is to `file_path`.
    """
    if len(written) > _MAX_LENGTH or not _split_words(written):
        return None
    short = (name for name in islice(names, _MAX_NAMES) if len(name) <= _MAX_LENGTH)
    best = sorted(((_closeness(written, name, by_part), name) for name in short), reverse=True)[:2]
    is_clear = best and best[0][0] and (len(best) == 1 or best[0][0] > best[1][0])
    return best[0][1] if is_clear else None


def _split_words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _closeness(written: str, name: str, by_part: bool) -> float:
    """Return 0 for names that are not close, and more the closer they are."""
    words, other_words = _split_words(written), _split_words(name)
    letters, other_letters = "".join(words), "".join(other_words)
    if letters == other_letters:
        return 3
    if sorted(words) == sorted(other_words):
        return 2
    if _PREFIX.sub("", written).lower() == name.lower() or _PREFIX.sub("", name).lower() == written.lower():
        return 2
    # `set_user` is no misspelling of `get_user`, nor `line2` of `line1`.
    if letters[:1] == other_letters[:1] and _DIGITS.findall(letters) == _DIGITS.findall(other_letters):
        if sorted(letters) == sorted(other_letters):
            return _MIN_SIMILARITY
        matcher = SequenceMatcher(None, letters, other_letters)
        if matcher.quick_ratio() >= _MIN_SIMILARITY and matcher.ratio() >= _MIN_SIMILARITY:
            return matcher.ratio()
    is_part = other_words and (set(words) < set(other_words) or set(other_words) < set(words))
    return 0.5 if by_part and is_part else 0
