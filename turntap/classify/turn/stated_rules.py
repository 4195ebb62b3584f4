"""Decides whether words that the model saw, such as an argument's description, state the rule that a value breaks."""

import re
from typing import Any

from turntap.classify.turn.schema.patterns import PatternMatcher
from turntap.classify.turn.schema.result import Violation

_MAX_TEXT = 8192
_MAX_EXAMPLES = 20
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,20}(?:,\d{3}){0,5}(?:\.\d{1,20})?")
_EXAMPLE = re.compile(
    r"""(?:e\.g\.|such as|like|example|format|form)[,:]? {1,3}["'`]?([^\s"'`,;)]{1,80})"""
    r"""|(?<!\w)["'`]([^"'`\n]{1,80})["'`]""",
    re.IGNORECASE,
)
_DATE_FIELD = re.compile(r"YYYY|YY|MM|DD|HH|SS", re.IGNORECASE)
_DATE_MASK = re.compile(r"(?:YYYY|MM|DD|HH)[-/:.](?:YYYY|YY|MM|DD|HH|SS|[-/:.TZ]){2,24}", re.IGNORECASE)
_NUMBER_WORDS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"]
_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_AT_LEAST_0_OR_1 = re.compile(r"positive|(?:non|not be|not)[- ]?(?:negative|empty|zero)")
_UNIQUE = re.compile(r"unique|distinct|duplicate|repeat")


def states_rule(text: str, violation: Violation, patterns: PatternMatcher) -> bool:
    """Return whether the text gives the rule's own figure, values or pattern, or an example that fits it."""
    text, keyword, wanted = text[:_MAX_TEXT], violation.keyword, violation.wanted
    if keyword == "pattern":
        return wanted.strip("^$") in text or _shows_pattern(text, wanted, violation.value, patterns)
    if keyword == "uniqueItems":
        return bool(_UNIQUE.search(text.lower()))
    if keyword == "type":
        return any(has_word(text.lower(), name) for name in (wanted if type(wanted) is list else [wanted]))
    if keyword in ("enum", "const", "required"):
        return all(has_word(text, each) for each in (wanted if keyword == "enum" else [wanted]))
    if not (type(wanted) is int or isinstance(wanted, float)):
        return False
    if keyword in _LOWER_BOUNDS and wanted in (0, 1) and _AT_LEAST_0_OR_1.search(text.lower()):
        return True
    spelled = (number for number, word in enumerate(_NUMBER_WORDS) if has_word(text.lower(), word))
    return wanted in (*spelled, *(float(found.replace(",", "")) for found in _NUMBER.findall(text)))


def has_word(text: str, word: Any) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(str(word)[:200])}(?!\w)", text))


def _shows_pattern(text: str, pattern: str, value: str, patterns: PatternMatcher) -> bool:
    lowered = text.lower()
    examples = [(after or quoted).rstrip(".") for after, quoted in _EXAMPLE.findall(text)]
    examples += [_DATE_FIELD.sub(_fill_date_field, mask.rstrip(".")) for mask in _DATE_MASK.findall(text)]
    if re.search(r"upper[- ]?case|capital", lowered):
        examples.insert(0, value.upper())
    if re.search(r"lower[- ]?case", lowered):
        examples.insert(0, value.lower())
    return any(patterns.search(pattern, example) is True for example in examples[:_MAX_EXAMPLES])


def _fill_date_field(field: re.Match[str]) -> str:
    return "2011"[-len(field[0]) :]
