"""Redact JSON a token at a time, so that JSON stays JSON, and what was broken stays broken."""

import json
import re
from bisect import bisect_right
from collections import defaultdict
from functools import partial
from typing import Any

import orjson

from turntap.export.redaction.mask import Mask, is_hidden, merge_spans
from turntap.wire.json_values import UnreadableError, fix_surrogates, parse_json

_TOKEN = re.compile(  # a string, perhaps never closed, or a run of bare words
    r'"(?P<string>(?:[^"\\]|\\.)*+)(?P<quote>"?)|[^"{}\[\],:\s]++(?: ++[^"{}\[\],:\s]++)*+', re.DOTALL
)
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")
_COLON = re.compile(r"\s*+:")
_BLANK = "\0"
_CONSTANTS = ("true", "false", "null")


def redact_json_text(text: str, mask: Mask) -> str:
    """Redact the text of a call's arguments."""
    return _TOKEN.sub(partial(_redact_token, mask), text if mask.strip else hide_across_tokens(text, mask))


def hide_in_written_form(value: Any, mask: Mask) -> Any:
    """Hide what a pattern such as `"password": ".*?"` matches once the value is written, with spaces or without."""
    for separators in ((",", ":"), (", ", ": ")) if mask.has_patterns else ():
        written = json.dumps(value, ensure_ascii=False, separators=separators)
        hidden = hide_across_tokens(written, mask) if mask.matches_as_written(written) else written
        if hidden != written:
            value = json.loads(hidden)
    return value


def hide_across_tokens(text: str, mask: Mask) -> str:
    """Hide the matches that no one token holds, such as of a key with its value. The punctuation stays."""
    spans = mask.find_spans(text)
    if not spans:
        return text
    tokens = list(_TOKEN.finditer(text))
    # A match that one value holds by itself ends there, or `sk-\S+` would run on over the values after it.
    blanked = _TOKEN.sub(partial(_blank_matches, mask), text)
    spans = [span for span in (*spans, *mask.find_spans(blanked)) if blanked[span.start] != _BLANK]
    ends = [token.end() for token in tokens]
    covered: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)  # the stretches to hide, by token
    for span in merge_spans(spans):
        for index in range(bisect_right(ends, span.start), len(tokens)):
            token = tokens[index]
            if token.start() >= span.end:
                break
            start, end = token.span("string") if token["string"] is not None else token.span()
            if not (_is_key(token) and token["string"] in mask.tool_words):
                covered[index].append((max(start, span.start), min(end, span.end)))
    pieces, offset = [], 0
    for index, stretches in covered.items():
        pieces += [text[offset : tokens[index].start()], _hide_stretches(tokens[index], stretches, mask)]
        offset = tokens[index].end()
    return "".join(pieces) + text[offset:]


def _is_key(token: re.Match[str]) -> bool:
    return _COLON.match(token.string, token.end()) is not None


def _blank_matches(mask: Mask, token: re.Match[str]) -> str:
    """Return a value's token at the same length, with blanks for what the patterns match in it."""
    inner = token[0] if token["string"] is None else token["string"]
    characters, shift = list(token[0]), int(token["string"] is not None)
    for span in () if _is_key(token) else mask.find_spans(inner):
        characters[span.start + shift : span.end + shift] = _BLANK * (span.end - span.start)
    return "".join(characters)


def _hide_stretches(token: re.Match[str], stretches: list[tuple[int, int]], mask: Mask) -> str:
    if token[0] in _CONSTANTS:
        return token[0]
    if _NUMBER.fullmatch(token[0]):
        return "1"
    text, pieces, offset = token.string, [], token.start()
    for start, end in stretches:
        if start < end and not is_hidden(text, start, end):
            pieces += [text[offset:start], mask.hide_secret(_unescape(text[start:end]))]
            offset = end
    return "".join(pieces) + text[offset : token.end()]


def _unescape(string: str) -> str:
    try:
        return fix_surrogates(parse_json(f'"{string}"'))
    except UnreadableError:
        return string


def _redact_token(mask: Mask, token: re.Match[str]) -> str:
    string, closing_quote, word = token["string"], token["quote"], token[0]
    if string is not None:
        try:
            decoded = fix_surrogates(parse_json(f'"{string}"'))
        except UnreadableError:
            return f'"{mask.hide_value(string)}{closing_quote}'
        return orjson.dumps(mask.hide_value(decoded)).decode()[:-1] + closing_quote
    if word in _CONSTANTS:
        return word
    return str(mask.hide_number(word)) if _NUMBER.fullmatch(word) else mask.hide_value(word)
