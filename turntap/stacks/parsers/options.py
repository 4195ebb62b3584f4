"""The types that describe one stack's parsers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class FamilyParsers(NamedTuple):
    """What a stack has for one model family, beyond the usual parser of the family's dialect."""

    tool: str | None = None
    reasoning: str | None = None
    template: str | None = None  # in place of the parser's own, in `ParserOptions.templates`


class AutomaticParser(NamedTuple):
    """A parser name that makes the server work the format out from the model's files."""

    name: str
    advice: str  # it completes "Or ..."
    fits_most_models: bool  # so it beats a guess


@dataclass(frozen=True, kw_only=True)
class ParserOptions:
    """How a stack's parsers are chosen at launch."""

    flags: str  # to be followed by the parser's name
    template_flag: str  # to be followed by a file
    automatic: AutomaticParser
    by_model_family: Mapping[str, FamilyParsers]
    # By release, oldest first, the names that it brought. A name that is not listed is older still.
    added: Mapping[str, Sequence[str]]
    reasoning_added: Mapping[str, Sequence[str]]
    removed: Mapping[str, str] = field(default_factory=dict)  # by parser, the first release without it
    old_names: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by the release that ended them
    same_format: Sequence[Sequence[str]] = ()  # aliases, and parsers for one format
    more_lenient: Mapping[str, str] = field(default_factory=dict)  # by parser, one that reads what it misses
    templates: Mapping[str, str] = field(default_factory=dict)  # by parser, a file in the stack's repository
    packages: Mapping[str, str] = field(default_factory=dict)  # by parser, one that is not installed with it
    plugins: Mapping[str, str] = field(default_factory=dict)  # by dialect, the flags that load its parser

    @property
    def template_flags(self) -> str:
        return f"{self.template_flag} FILE"
