"""Prepares recorded text for the page: printable, of bounded length, and with its indentation and its end."""

import re

from turntap.text import printable

MAX_TEXT = 50_000  # characters
_BLANK_LINES = re.compile(r"\s*\n")
_COLOUR_CODE = re.compile(r"(\x1b\[[0-9;:]{0,40}m)")
# These erase a line, hide the cursor, choose a character set or make a link. None has text of its own.
_INVISIBLE_CODE = re.compile(r"\x1b(?:\[[012]?K|\[\?25[hl]|\(B|\]8;[^\x07\x1b]{0,2000}(?:\x07|\x1b\\))")


def clip(text: str, limit: int = MAX_TEXT) -> str:
    """Return the text made printable. Past `limit` characters, its middle is left out."""
    return printable(_drop_middle(text, limit))


def message_text(text: str, limit: int = MAX_TEXT) -> str:
    """Clip a message's text, without the blank lines around it. Its colour codes stay, for the page to draw."""
    blank = _BLANK_LINES.match(text)
    text = _drop_middle(text[blank.end() if blank else 0 :].rstrip(), limit)
    pieces = _COLOUR_CODE.split(_INVISIBLE_CODE.sub("", text.replace("\r\n", "\n")))
    return "".join(piece if index % 2 else printable(piece) for index, piece in enumerate(pieces))


def _drop_middle(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n… {len(text) - 2 * half:,} characters left out …\n{text[len(text) - half :]}"
