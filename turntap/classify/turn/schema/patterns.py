"""Matches a schema's regular expressions, where the budget can pay for the worst that a match may cost."""

import re
from functools import lru_cache

from jsonschema_rs import FancyRegexOptions, RegexOptions, ValidationErrorKind, Validator, validator_for

from turntap.classify.turn.schema.budget import Budget, Doubt

# Without look-around or back-references, a match costs at most the text's length times the compiled size.
_COMPILED_SIZES = (2**11, 2**14, 2**17, 2**20, 2**23)
_BACKTRACK_LIMITS = (1000, 100_000)
_MATCHED_BYTES_PER_STEP = 8000
_COMPILED_BYTES_PER_STEP = 400
_SCANNED_CHARACTERS_PER_STEP = 1000
_CACHE_SIZE = 2**18
_GROUP_MARK = re.compile(r"\\.|\(\?<?[=!]|[()]")  # an escape is matched only to skip it
_MAX_NESTING = 20  # past any budget, for a text of two characters


class PatternMatcher:
    """Matches patterns for one reply, and charges for compiling each of them once."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._sizes: dict[str, int | Doubt] = {}

    def search(self, pattern: str, text: str) -> bool | Doubt:
        """Return whether the pattern is found in the text, or why that is unknown."""
        if pattern not in self._sizes:
            self._sizes[pattern] = self._measure(pattern)
        size = self._sizes[pattern]
        if isinstance(size, Doubt):
            return size
        linear = _compile(pattern, size, None)
        if linear is None:
            return self._search_with_backtracking(pattern, size, text)
        if not self._budget.try_spend(1 + len(text) * size // _MATCHED_BYTES_PER_STEP):
            return Doubt.TOO_COSTLY
        return linear.is_valid(text)

    def _measure(self, pattern: str) -> int | Doubt:
        """Return the least of the sizes within which the pattern compiles."""
        for size in _COMPILED_SIZES:
            if not self._budget.try_spend(len(pattern) + size // _COMPILED_BYTES_PER_STEP):
                return Doubt.TOO_COSTLY
            if _compile(pattern, size, _BACKTRACK_LIMITS[0]):
                return size
        return Doubt.UNUSABLE

    def _search_with_backtracking(self, pattern: str, size: int, text: str) -> bool | Doubt:
        repeats = max(len(text), 1) ** _count_nested_lookarounds(pattern)
        for limit in _BACKTRACK_LIMITS:
            # A look-ahead may scan the text again from each position, and after each step back.
            scans = repeats * len(pattern) + limit
            steps = 1 + scans * (len(text) + 20) // _SCANNED_CHARACTERS_PER_STEP
            validator = _compile(pattern, size, limit)
            if validator is None or not self._budget.try_spend(steps):
                break
            error = next(validator.iter_errors(text), None)
            if error is None or isinstance(error.kind, ValidationErrorKind.Pattern):
                return error is None
        return Doubt.TOO_COSTLY


@lru_cache(maxsize=256)
def _count_nested_lookarounds(pattern: str) -> int:
    """Return how deep look-arounds lie within one another, and at least 1. Each level multiplies the work."""
    open_groups, deepest = [0], 1
    for mark in _GROUP_MARK.findall(pattern):
        if mark.startswith("("):
            open_groups.append(open_groups[-1] + (mark != "("))
            deepest = max(deepest, open_groups[-1])
        elif mark == ")" and len(open_groups) > 1:
            open_groups.pop()
    return min(deepest, _MAX_NESTING)


@lru_cache(maxsize=256)
def _compile(pattern: str, size: int, backtrack_limit: int | None) -> Validator | None:
    """Compile a pattern as JSON Schema reads it. With no `backtrack_limit`, for the engine of linear time."""
    options: RegexOptions | FancyRegexOptions = RegexOptions(size_limit=size, dfa_size_limit=_CACHE_SIZE)
    if backtrack_limit:
        options = FancyRegexOptions(backtrack_limit, size_limit=size, dfa_size_limit=_CACHE_SIZE)
    try:
        return validator_for({"pattern": pattern}, pattern_options=options)
    except ValueError:
        return None
