"""What checking a value against a schema found."""

from typing import Any, NamedTuple

from turntap.classify.turn.schema.budget import Doubt

Key = str | int  # a property's name, or an item's index

_MAX_ALIKE = 5
_MAX_REFERENCES = 8


class Violation(NamedTuple):
    """A keyword that a value fails."""

    keyword: str
    wanted: Any  # the keyword's value; for `required`, the name that is missing
    value: Any
    schema: Any  # the one that has the keyword
    path: tuple[Key, ...] = ()  # to the value
    references: tuple[tuple[Any, str], ...] = ()  # the outermost that led here: each one's schema and keyword
    alternatives: tuple[tuple[str, Any], ...] = ()  # the keywords, with their values, of other branches


class SchemaResult:
    """The violations found, and whether there may be others. Of many that are alike, the first few are kept."""

    __slots__ = ("_counts", "doubt", "evaluated", "violations")

    def __init__(self) -> None:
        self.violations: list[Violation] = []
        self.doubt = Doubt.NONE
        self.evaluated: set[Key] = set()  # the properties or items that `unevaluated...` leaves alone
        self._counts: dict[tuple[str, int], int] = {}

    @property
    def passed(self) -> bool:
        return not self.violations and not self.doubt

    @property
    def is_undecided(self) -> bool:
        return not self.violations and bool(self.doubt)

    def add(self, violation: Violation) -> None:
        # Those near the top are counted apart, since they tell which of several branches was meant.
        kind = (violation.keyword, min(len(violation.path), 2))
        count = self._counts.get(kind, 0)
        if count < _MAX_ALIKE:
            self._counts[kind] = count + 1
            self.violations.append(violation)

    def add_doubt(self, doubt: Doubt) -> None:
        if doubt > self.doubt:
            self.doubt = doubt

    def add_member(self, key: Key, member: "SchemaResult") -> None:
        """Take in the result for one of the value's properties or items."""
        self.evaluated.add(key)
        self.add_doubt(member.doubt)
        for each in member.violations:
            self.add(each._replace(path=(key, *each.path)))

    def merge(self, other: "SchemaResult") -> None:
        """Take in the result of another schema for the same value."""
        self.evaluated |= other.evaluated
        self.add_doubt(other.doubt)
        for violation in other.violations:
            self.add(violation)

    def merge_referenced(self, other: "SchemaResult", schema: Any, keyword: str) -> None:
        """Take in the result of the schema that a reference leads to."""
        self.evaluated |= other.evaluated
        self.add_doubt(other.doubt)
        for each in other.violations:
            self.add(each._replace(references=((schema, keyword), *each.references[: _MAX_REFERENCES - 1])))
