"""Names what a parsed `Message` leaves out: the role as it was written, and documents, files, audio and video."""

from collections.abc import Iterator
from itertools import islice

from turntap.text import one_line
from turntap.wire.body_paths import value_at
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Json, Request

_ROLE_ALIASES = ("developer", "function")  # the parser reads these as system and tool
_ATTACHMENT_KINDS = {  # by a part's `type`
    **dict.fromkeys(("file", "input_file", "container_upload"), "file"),
    **dict.fromkeys(("audio", "audio_url", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url", "input_video"), "video"),
}
_PARSED_PARTS = (
    *("", "text", "input_text", "output_text", "reasoning_text", "refusal", "thinking", "tool_use"),
    *("tool_result", "image", "image_url", "input_image", "computer_screenshot"),
)
_MAX_ATTACHMENTS = 50


def written_role(request: Request, position: int) -> str:
    role = as_text(value_at(request.body, (*request.message_path(position), "role")))
    return role if role in _ROLE_ALIASES else request.messages[position].role


def attachment_labels(request: Request, position: int) -> list[str]:
    """Return a label for each part of a message that is not text, an image, a call or a result."""
    entry = as_object(value_at(request.body, request.message_path(position)))
    unread = (
        part for part in _parts(request, position, entry) if as_text(part.get("type")) not in _PARSED_PARTS
    )
    return [_describe_attachment(part) for part in islice(unread, _MAX_ATTACHMENTS)]


def _parts(request: Request, position: int, entry: Json) -> Iterator[Json]:
    """Yield a message's content parts. Of the messages that one entry holds, the last gets the entry's own."""
    message, parts = request.messages[position], as_objects(entry.get("content") or entry.get("output"))
    for part in parts if message.role == "tool" else ():
        if part.get("type") == "tool_result" and as_text(part.get("tool_use_id")) == message.call_id:
            yield from as_objects(part.get("content"))
    is_last = position + 1 == len(request.messages)
    if is_last or request.message_path(position + 1) != request.message_path(position):
        yield from parts


def _describe_attachment(part: Json) -> str:
    """Return a label such as `document: report.pdf, application/pdf`."""
    kind = as_text(part.get("type"))
    fields = as_object(part.get("source")) | as_object(part.get(kind)) | part
    names = ("title", "filename", "name", "tool_name", "file_id", "url", "file_url", "media_type", "format")
    details = [text for name in names if (text := as_text(fields.get(name))) and not text.startswith("data:")]
    return one_line(": ".join(filter(None, [_ATTACHMENT_KINDS.get(kind, kind), ", ".join(details)])), 120)
