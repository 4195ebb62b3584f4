"""Calls whose arguments are pairs of tags, with the key in the opening tag and the value as text."""

import re
from collections.abc import Sequence
from typing import Any

from turntap.wire.dialects.cursor import NEVER, BrokenText, Cursor
from turntap.wire.dialects.grammars.base import OBJECT_AHEAD, NameFirst
from turntap.wire.dialects.grammars.xml_text import CDATA_OPEN, decode_entities, skip_cdata, strip_framing
from turntap.wire.dialects.schema_types import ValueSchema, parse_if_allowed, to_schema_type, tool_schema
from turntap.wire.types import Json

_CALL_CLOSER = (
    r"</[\w|]*tool_call(?::\w{1,32})?>|<\|(?:call|end)\|>"  # ends a call that has no end tag of its own
)
_OTHER_TYPES = {"null", "boolean", "number", "array", "object"}
_SAYS_STRING = re.compile(r'string="true"|type="string"|arg_type>string<')
_SAYS_OTHER = re.compile(r'string="false"|type="\w+"|arg_type>')
_WORDS = re.compile(r"[^<]++")


class KeyValueTags(NameFirst):
    """Arguments as tags: `pair` captures a key, and the value runs to `pair_end`.

    `verbatim` keeps a value's line breaks. `escaped`: a value outside CDATA has XML's entities.
    """

    def __init__(
        self,
        head: str,
        ends: Sequence[str],
        pair: str,
        pair_end: str,
        mark: str = "",
        *,
        verbatim: bool = False,
        escaped: bool = False,
    ) -> None:
        super().__init__(head, ends, mark=mark)
        self._pair = re.compile(rf"\s*+{pair}")
        self._pair_end = re.compile(pair_end)
        self._verbatim, self._escaped = verbatim, escaped
        self._tokens = re.compile(
            f"(?=<)(?:(?P<pair>{pair})|(?P<pair_end>{pair_end})"
            f"|(?P<end>{self.end.pattern if ends else _CALL_CLOSER})|(?P<head>{head if mark else '(?!)'}))"
        )

    def read_other_arguments(self, cursor: Cursor, name: str) -> Json:
        schema = tool_schema(cursor, name)
        arguments: Json = {}
        while pair := cursor.take(self._pair):
            key = pair[1].strip()
            if "=" in pair[0]:  # an attribute
                key = decode_entities(key)
            text = "" if pair[0].endswith("/>") else self._read_text(cursor, schema)
            arguments[key] = self._to_value(cursor, pair[0], text, schema.member(key))
        if not (arguments and self._has_stopped(cursor)):
            self.expect_end(cursor)
        return arguments

    def _to_value(self, cursor: Cursor, tag: str, written: str, schema: ValueSchema) -> Any:
        text = written if self._verbatim else strip_framing(written)
        if self._escaped and not CDATA_OPEN.match(written):
            text = decode_entities(text)
        if _SAYS_STRING.search(tag):
            return text
        if _SAYS_OTHER.search(tag):
            return parse_if_allowed(cursor, text, _OTHER_TYPES)
        return to_schema_type(cursor, text, schema)

    def _has_stopped(self, cursor: Cursor) -> bool:
        """Whether a call with no end tag is whole at the text's end: a server may strip its closer as a stop token."""
        return cursor.ended and self.end is NEVER and cursor.is_at_end()

    def _ends_value(self, cursor: Cursor) -> bool:
        """Whether what follows a value's closing tag shows that the tag is not quoted."""
        return bool(cursor.peek(self._pair)) or self.at_call_end(cursor) or cursor.is_at_end()

    def _value_resumes(self, cursor: Cursor) -> bool:
        """Whether the call's end that follows is quoted too: more words come, and the value is closed again."""
        start = cursor.pos
        while cursor.take(self.end) or cursor.take(cursor.closer):
            cursor.spend(3)
            cursor.skip_space()
        words = cursor.take(_WORDS) if cursor.pos > start else None
        cursor.spend_on_text(cursor.pos - start)
        resumes = bool(words and cursor.take(self._pair_end) and self._ends_value(cursor))
        cursor.pos = start
        return resumes

    def _has_body(self, cursor: Cursor, head: re.Match[str]) -> bool:
        """Whether a call's opening tag begins a call, and is not only named."""
        if head[0].endswith("/>") or cursor.peek(self._pair) or cursor.peek(OBJECT_AHEAD):
            return True
        return self.at_call_end(cursor)

    def _read_text(self, cursor: Cursor, schema: ValueSchema) -> str:
        """Read a value, which may hold these same tags, even a whole call, or may lack its closing tag."""
        text, start = cursor.text, cursor.pos
        call_end = None  # where the value stops if its closing tag never comes
        is_sure = False  # a marker follows `call_end`, and not more words
        quoted = 0  # the open pairs of a call that the value quotes
        quoting = False
        if not self._verbatim:
            skip_cdata(cursor)
        while token := cursor.find(self._tokens):
            cursor.spend(3)
            cursor.pos = token.end()
            kind = token.lastgroup
            if (
                kind == "pair_end"
                and not quoted
                and self._ends_value(cursor)
                and not self._value_resumes(cursor)
            ):
                return text[start : token.start()]
            if kind == "head" and not self._has_body(cursor, token):
                continue
            if kind == "head" and call_end:
                break
            follows_call = call_end and (is_sure or self.end is NEVER)
            if kind == "pair" and not quoting and (follows_call or _starts_argument(token, schema)):
                call_end = call_end or token
                break
            if kind == "end":
                if not (quoting or is_sure):
                    call_end, is_sure = token, self.at_call_end(cursor)
            elif kind == "head" or (kind == "pair_end" and quoted):
                quoting = True
                quoted += int(bool(cursor.peek(self._pair))) - int(kind == "pair_end")
            elif kind == "pair_end":
                call_end, is_sure = None, False
        if not (call_end or quoting) and cursor.take_value_stop(
            self._pair_end, self._ends or cursor.own_closers
        ):
            return text[start:]
        value = _read_unclosed_value(cursor, start, call_end, is_sure=is_sure or token is not None)
        return value.removesuffix("\n") if self._verbatim else value


def _read_unclosed_value(cursor: Cursor, start: int, stop: re.Match[str] | None, is_sure: bool) -> str:
    """End a value that has no closing tag at `stop`, unless the text may have been cut within the value."""
    if stop:
        cursor.pos = stop.end()
    if not (stop and (is_sure or cursor.nothing_is_cut())):
        cursor.pos = start
        raise BrokenText("a value is not closed", cut=True)
    cursor.note_repair("missing_closer")
    cursor.pos = stop.start()
    return cursor.text[start : cursor.pos]


def _starts_argument(pair: re.Match[str], schema: ValueSchema) -> bool:
    keys, written_key = schema.keys(), pair[2]
    return written_key in keys if keys else pair.string[pair.start() - 1] == "\n"
