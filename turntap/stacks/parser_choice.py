"""Chooses the parser for one model on one server, and words the steps that set it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from turntap.classify.stack_info import NO_PARSER, StackInfo
from turntap.stacks.definition import FixStep, step
from turntap.stacks.parsers.families import ModelFamily, find_family
from turntap.stacks.parsers.options import FamilyParsers, ParserOptions
from turntap.stacks.registry import STACKS
from turntap.stacks.versions import is_before
from turntap.text import one_line
from turntap.wire.dialects.table import PARSERS, TITLES

_COMMONEST = "hermes"  # the name of both a dialect and its parser


@dataclass(frozen=True)
class ParserChoice:
    """The choice of a parser for one model, on a server whose stack takes the parser's name in a flag."""

    stack_title: str
    options: ParserOptions
    server: StackInfo
    family: ModelFamily | None

    def parser_name(self, dialect: str) -> str | None:
        """Return the best parser for a dialect that this version has, or else one that an upgrade brings."""
        parsers = self._parsers(dialect)
        return next(filter(self._has, parsers), min(parsers, key=self._order_of_arrival, default=None))

    def fix(self, dialect: str | None, *, is_off: bool) -> list[FixStep]:
        """Return the steps that give the server the right parser. `is_off`: an error said that it has none."""
        has_none = self.server.tool_parser == NO_PARSER
        # With no parser, `tool_choice: required` makes SGLang 1.0 dictate this form, whatever the model's own is.
        if not dialect or (dialect == "json_array" and has_none):
            return self._guess_from_name(is_off or has_none)
        return self._choose_by_dialect(dialect, is_off or has_none)

    def reasoning_fix(self) -> list[FixStep]:
        """Return the step that sets the family's reasoning parser, if this version has one that is not in use."""
        name = self._own().reasoning
        if not name or name == self.server.reasoning_parser:
            return []
        if is_before(self.server.version, _first_release(name, self.options.reasoning_added)):
            return []
        return [step("If the model thinks before it answers, it also needs:", f"--reasoning-parser {name}")]

    def _choose_by_dialect(self, dialect: str, is_off: bool) -> list[FixStep]:
        writes = f"The model writes {TITLES[dialect]} calls"
        running = self.server.tool_parser
        if self.parser_name(dialect) is None:
            return [self._without_parser(writes, dialect)]
        if is_off:
            return self._restart(f"{writes}, and this server has no parser.", dialect)
        if not running:
            return self._restart(f"{writes}, and this server did not read them.", dialect)
        if not self._reads(running, dialect):
            return self._restart(f"{writes}, and this server's parser is `{one_line(running)}`.", dialect)
        missed = step(
            f"{writes}, and `{running}` is a parser for them, yet it missed these. "
            f"Update {self.stack_title}, and try with streaming switched the other way."
        )
        other = self._own(dialect).tool or self.options.more_lenient.get(running)
        if other and self._name_in_version(other) != self._name_in_version(running) and self._has(other):
            return [missed, step(f"Or try `{other}`, which may fit them better:", self._flags(other))]
        return [missed]

    def _without_parser(self, writes: str, dialect: str) -> FixStep:
        if dialect in self.options.plugins:
            return step(
                f"{writes}, for which {self.stack_title} has no parser built in. The model's card names the "
                "plugin or the build that has one. With a plugin, restart it with:",
                self.options.plugins[dialect],
            )
        return step(
            f"{writes}, and turntap knows no parser of {self.stack_title} for them. Restart it with a chat "
            f"template that asks for {TITLES[_COMMONEST]} calls, and their parser:",
            f"{self.options.template_flags} {self._flags(_COMMONEST)}",
        )

    def _guess_from_name(self, is_off: bool) -> list[FixStep]:
        running, automatic = self.server.tool_parser, self.options.automatic
        no_guess = []
        if self._has(automatic.name) and running != automatic.name:
            no_guess = [step(f"Or {automatic.advice}", self._flags(automatic.name))]
        dialect = self.family.dialects[0] if self.family else None
        parser = self.parser_name(dialect) if dialect else None
        if dialect and not parser:
            guess = f"As a guess from its name, the model writes {TITLES[dialect]} calls"
            return [self._without_parser(guess, dialect), *no_guess]
        if dialect and not (running and self._reads(running, dialect)):
            return [*self._restart(f"`{parser}` is a guess from the model's name.", dialect), *no_guess]
        restart = f"Restart {self.stack_title} with:"
        if not is_off:
            from_card = f"The parser must be the one that the model's card names. {restart}"
            return [step(from_card, self._flags("PARSER")), *no_guess]
        if no_guess and automatic.fits_most_models:
            return [step(f"Restart {self.stack_title}, and {automatic.advice}", self._flags(automatic.name))]
        commonest = f"`{self._name_in_version(_COMMONEST)}`, the commonest, is a guess"
        return [
            step(f"{commonest}: the next diagnosis will tell. {restart}", self._flags(_COMMONEST)),
            *no_guess,
        ]

    def _restart(self, reason: str, dialect: str) -> list[FixStep]:
        """Return the steps that start the server with a dialect's parser, and with all that it needs."""
        options, title, parser = self.options, self.stack_title, self.parser_name(dialect) or ""
        upgraded = self
        best, version = self._parsers(dialect)[0], one_line(self.server.version or "")
        words, flags = [reason], self._flags(parser)
        if template := self._own(dialect).template or options.templates.get(parser):
            words.append(f"It needs a chat template from {title}'s repository.")
            flags += f" {options.template_flag} {template}"
        if not self._has(parser):
            release = _first_release(parser, options.added)
            upgraded = replace(self, server=replace(self.server, version=release))
            words.append(
                f"{title} {version} lacks `{parser}`. Upgrade to {release} or later, and start it with:"
            )
        elif best != parser:
            release = _first_release(best, options.added)
            words.append(f"Its own parser, `{best}`, needs {title} {release}. Until then, restart it with:")
        else:
            words.append(f"Restart {title} with:")
        steps = [step(" ".join(words), flags)]
        if parser in options.packages:
            steps.append(step("That parser needs a package:", f"pip install {options.packages[parser]}"))
        if self._own(dialect).reasoning and not self.server.reasoning_parser:
            steps += upgraded.reasoning_fix()
        return steps

    def _own(self, dialect: str | None = None) -> FamilyParsers:
        """Return the family's own parsers, unless the dialect shows that the model's name misleads."""
        if self.family is None or (dialect and dialect not in self.family.dialects):
            return FamilyParsers()
        return self.options.by_model_family.get(self.family.name, FamilyParsers())

    def _parsers(self, dialect: str) -> list[str]:
        """Return the parsers to suggest for a dialect, best first, less those that this version has dropped."""
        usual = self.family.dialects[0] if self.family and dialect in self.family.dialects else dialect
        by_dialect = [PARSERS[each].get(self.server.name) for each in (usual, dialect)]
        names = filter(None, (self._own(dialect).tool, *by_dialect))
        removed, version = self.options.removed, self.server.version
        return [
            self._name_in_version(name)
            for name in names
            if name not in removed or is_before(version, removed[name])
        ]

    def _reads(self, parser: str, dialect: str) -> bool:
        parsers = set(self._parsers(dialect))
        groups = (parsers, *map(set, self.options.same_format))
        return any(parser in group and group & parsers for group in groups)

    def _has(self, parser: str) -> bool:
        """Return whether this version has a parser. One whose version is not known is taken to be current."""
        release = _first_release(self._name_in_version(parser), self.options.added)
        return not is_before(self.server.version, release)

    def _order_of_arrival(self, parser: str) -> int:
        return next((i for i, names in enumerate(self.options.added.values()) if parser in names), -1)

    def _flags(self, parser: str) -> str:
        return f"{self.options.flags} {self._name_in_version(parser)}"

    def _name_in_version(self, parser: str) -> str:
        for release, names in self.options.old_names.items():
            if is_before(self.server.version, release):
                return names.get(parser, parser)
        return parser


def _first_release(name: str, added: Mapping[str, Sequence[str]]) -> str:
    return next((release for release, names in added.items() if name in names), "0.0.0")


def parser_choice(server: StackInfo, model: str) -> ParserChoice | None:
    """Return None where the stack is unknown, or takes no parser by name."""
    stack = STACKS.get(server.name)
    return (
        ParserChoice(stack.title, stack.parser, server, find_family(model))
        if stack and stack.parser
        else None
    )
