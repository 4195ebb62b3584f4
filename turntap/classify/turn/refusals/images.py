"""Finds the image for which a server refuses a history, also inside a tool's result."""

import re
from collections.abc import Iterator
from typing import Any

from turntap.classify.reasons.refusals import RefusalReason
from turntap.classify.turn.failures import FailedAttempt
from turntap.classify.turn.history.places import message_entry
from turntap.classify.turn.refusals.complaint import Complaint
from turntap.classify.verdict import Explanation
from turntap.text import counted
from turntap.wire.apis.request_fields import read_content
from turntap.wire.json_values import as_object
from turntap.wire.types import JsonPath, format_path

_ABOUT_IMAGES = re.compile(r"image|\bvision|multi.?modal|modalit|mmproj|\bvlm\b|\bvisual|pictures?\b")
_TEXT_ONLY = re.compile(r"only (?:\w+ )?text|text.only|non.text|(?:unsupported|unexpected|unknown) content")
# A model that sees images may still refuse these ones.
_BAD_IMAGE = re.compile(
    r"(?:invalid|corrupt\w*|truncated|identify|load|loading|process) (?:\w+ )?image(?!_)|decod|base64|download|fetch"
    r"|format|\bsize|too (?:large|big|small|many)|exceed|pixel|dimension|(?:one|at most [1-9]\d*) image"
)
_ABOUT_RESULTS = re.compile(r"\btool\b|tool_result|call_output|role 'user'")


def explain_image(attempt: FailedAttempt, complaint: Complaint) -> Explanation | None:
    words, sent = complaint.words, attempt.sent
    is_named = bool(_ABOUT_IMAGES.search(words))
    if not (is_named or _TEXT_ONLY.search(words)) or _BAD_IMAGE.search(words):
        return None
    positions = [position for position, message in enumerate(sent.messages) if message.images]
    if not positions:
        return None
    results = [position for position in positions if sent.messages[position].role == "tool"]
    position = results[0] if results and _ABOUT_RESULTS.search(words) else positions[0]
    path = sent.message_path(position)
    entry = message_entry(sent, position)
    where = format_path(next(_find_images(entry or sent.body, path if entry else ()), path))
    place = ", in a tool's result" if position in results else ""
    count = sum(len(sent.messages[each].images) for each in positions)
    total = f" The request has {counted(count, 'image')}." if count > 1 else ""
    evidence = f"{where} is an image{place}.{total}"
    return Explanation(RefusalReason.IMAGE_IN_HISTORY, evidence, where, guess=not is_named)


def _find_images(entry: Any, path: JsonPath) -> Iterator[JsonPath]:
    fields = as_object(entry)
    if fields.get("images"):
        yield (*path, "images", 0)
    for key in ("content", "output"):
        parts = fields.get(key)
        for index, part in enumerate(parts if type(parts) is list else ()):
            if read_content([part])[1]:
                yield (*path, key, index)
            else:
                yield from _find_images(part, (*path, key, index))
