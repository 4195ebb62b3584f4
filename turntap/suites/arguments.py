"""One call's arguments against those expected."""

from typing import Any, NamedTuple

from turntap.suites import bfcl_rules, patterns
from turntap.suites.case import Expected, Rules
from turntap.suites.key import AnswerKey
from turntap.suites.misses import Miss, Tag
from turntap.text import json_text, one_line
from turntap.wire.neutral import Json

_RULES = {
    Rules.OWN: (patterns.fault, patterns.is_optional),
    Rules.BFCL: (bfcl_rules.fault, bfcl_rules.is_optional),
}


class Checked(NamedTuple):
    right: int  # the number of arguments with no miss
    misses: list[Miss]  # one for each of the others


def check_arguments(key: AnswerKey, expected: Expected, given: Json) -> Checked:
    fault, is_optional = _RULES[key.rules]
    schema, wanted = key.signatures[expected.name], expected.arguments
    declared, own = schema["properties"], key.rules is Rules.OWN
    demanded = [*schema["required"], *(name for name in wanted if not is_optional(wanted[name]))]
    missing = [name for name in dict.fromkeys(demanded) if name not in given]

    def miss_for(name: str, value: Any) -> Miss | None:
        where = f"{expected.name}: {one_line(name, 60)}"
        if name in wanted and (own or name in declared):
            if not (tag := fault(value, wanted[name], declared.get(name, {}))):
                return None
            return Miss(tag, f"{where} is {_shown(value)}, not {_described(key, wanted[name])}")
        if own and patterns.is_default(value, declared.get(name, {})):
            return None
        for meant in missing if name not in declared else ():
            if meant in wanted and not fault(value, wanted[meant], declared.get(meant, {})):
                missing.remove(meant)
                return Miss(Tag.WRONG_ARG_NAME, f"{where} stands for {meant}")
        return Miss(Tag.EXTRA_ARG, f"{where} is {_shown(value)}, and was not asked for")

    misses = [miss for name, value in given.items() if (miss := miss_for(name, value))]
    absent = [Miss(Tag.MISSING_REQUIRED_ARG, f"{expected.name}: {name} is missing") for name in missing]
    return Checked(len(given) - len(misses), misses + absent)


def reference_arguments(key: AnswerKey, expected: Expected, given: Json | None) -> Json:
    """Right arguments. Where several are, those nearest to the ones given."""
    pattern = {name: _pattern(key, wanted) for name, wanted in expected.arguments.items()}
    required = dict.fromkeys(key.signatures[expected.name]["required"])
    return patterns.example_members(pattern, required | (given or {}))


def _pattern(key: AnswerKey, wanted: Any) -> Any:
    return bfcl_rules.as_pattern(wanted) if key.rules is Rules.BFCL else wanted


def _described(key: AnswerKey, wanted: Any) -> str:
    return _shown(patterns.example(_pattern(key, wanted)))


def _shown(value: Any) -> str:
    return one_line(json_text(value), 60)
