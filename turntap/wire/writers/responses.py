"""Replies in OpenAI's Responses."""

from itertools import count

from turntap.wire.json_values import as_objects, as_text
from turntap.wire.tools import read_tools
from turntap.wire.types import Finish, Json, Reply, Request, ToolCall
from turntap.wire.writers.chat import ChatWriter
from turntap.wire.writers.conversation import arguments_text
from turntap.wire.writers.reply import Part, Piece, ReplyWriter, cached_tokens, named_event, pieces_of

_INCOMPLETE = {Finish.LENGTH: "max_output_tokens", Finish.FILTERED: "content_filter"}
_ECHOED = {  # and what each is where the request leaves it out
    "tools": (),
    "tool_choice": "auto",
    "parallel_tool_calls": True,
    "store": True,
    **dict.fromkeys(("instructions", "previous_response_id", "max_output_tokens", "temperature", "top_p")),
    **dict.fromkeys(("metadata", "reasoning", "text")),
}
_PART_NAMES = {Part.TEXT: "output_text", Part.REASONING: "reasoning_text"}


class ResponsesWriter(ReplyWriter):
    id_prefix = "resp_"

    def __init__(self, request: Request, serial: str) -> None:
        super().__init__(request, serial)
        self._serial = serial
        self._numbers = count()
        self._output: list[Json] = []  # finished items
        self._open: Part | None = None
        self._said: list[str] = []

    def whole(self, reply: Reply, extras: Json) -> Json:
        for piece in pieces_of(reply):
            self._output.append(self._item(piece.part, [_content(piece)], "completed"))
        for call in reply.calls:
            self._output.append(self._call_item(call))
        return self._ended(reply, extras)

    def error(self, status: int, message: str) -> Json:
        return ChatWriter(self.request, self._serial).error(status, message)

    def start(self) -> bytes:
        response = self._response("in_progress")
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def say(self, piece: Piece) -> bytes:
        events = b""
        if piece.part is not self._open:
            events = self._close_part() + self._item_event("added", self._item(piece.part, [], "in_progress"))
            self._open = piece.part
            events += self._part_event("content_part.added", part=_content(Piece(piece.part, "")))
        self._said.append(piece.text)
        return events + self._part_event(f"{_PART_NAMES[piece.part]}.delta", delta=piece.text, logprobs=[])

    def finish(self, reply: Reply, extras: Json) -> bytes:
        events = [self._close_part(), *map(self._stream_call, reply.calls)]
        response = self._ended(reply, extras)
        return b"".join(events) + self._event(response["status"], response=response)

    def fail(self, message: str) -> bytes:
        """OpenAI's SDK raises on the first event, and other clients wait for the second."""
        error = {"code": "server_error", "message": message}
        return (
            self._close_part()
            + named_event("error", **error, param=None, error=error, sequence_number=next(self._numbers))
            + self._event("failed", response=self._response("failed") | {"error": error})
        )

    def _close_part(self) -> bytes:
        if self._open is None:
            return b""
        piece = Piece(self._open, "".join(self._said))
        events = self._part_event(f"{_PART_NAMES[piece.part]}.done", text=piece.text, logprobs=[])
        events += self._part_event("content_part.done", part=_content(piece))
        self._open, self._said = None, []
        return events + self._finish_item(self._item(piece.part, [_content(piece)], "completed"))

    def _stream_call(self, call: ToolCall) -> bytes:
        item = self._call_item(call)
        field = "input" if "input" in item else "arguments"
        kind, place = f"{item['type']}_{field}", {"item_id": item["id"], "output_index": len(self._output)}
        return (
            self._item_event("added", item | {field: "", "status": "in_progress"})
            + self._event(f"{kind}.delta", **place, delta=item[field])
            + self._event(f"{kind}.done", **place, name=call.name, **{field: item[field]})
            + self._finish_item(item)
        )

    def _finish_item(self, item: Json) -> bytes:
        event = self._item_event("done", item)
        self._output.append(item)
        return event

    def _item_id(self, prefix: str) -> str:
        return f"{prefix}_{self._serial}{len(self._output):02}"

    def _item(self, part: Part, content: list[Json], status: str) -> Json:
        if part is Part.TEXT:
            kind: Json = {"id": self._item_id("msg"), "type": "message", "role": "assistant"}
        else:
            kind = {"id": self._item_id("rs"), "type": "reasoning", "summary": []}
        return kind | {"status": status, "content": content}

    def _call_item(self, call: ToolCall) -> Json:
        item = {"id": self._item_id("fc"), "call_id": call.id, "name": call.name, "status": "completed"}
        for definition in as_objects(self.request.body.get("tools")):
            if definition.get("type") == "custom" and definition.get("name") == call.name:
                text = as_text((call.arguments or {}).get("input")) or arguments_text(call)
                return item | {"type": "custom_tool_call", "input": text}
            if any(tool.name == call.name for tool in read_tools(definition.get("tools"))):
                item["namespace"] = as_text(definition.get("name"))
        return item | {"type": "function_call", "arguments": arguments_text(call)}

    def _response(self, status: str) -> Json:
        echoed = {key: self.request.body.get(key, default) for key, default in _ECHOED.items()}
        return echoed | {
            "id": self.id,
            "object": "response",
            "created_at": self.created,
            "model": self.request.model,
            "status": status,
            "output": self._output,
            **dict.fromkeys(("error", "incomplete_details", "usage")),
        }

    def _ended(self, reply: Reply, extras: Json) -> Json:
        reason = _INCOMPLETE.get(reply.finish or Finish.STOP)
        prompt, output = reply.prompt_tokens or 0, reply.output_tokens or 0
        return self._response("incomplete" if reason else "completed") | {
            "incomplete_details": reason and {"reason": reason},
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {"cached_tokens": cached_tokens(extras), "cache_write_tokens": 0},
                "output_tokens": output,
                "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens or 0},
                "total_tokens": prompt + output,
            },
        }

    def _event(self, kind: str, **fields: object) -> bytes:
        return named_event(f"response.{kind}", sequence_number=next(self._numbers), **fields)

    def _item_event(self, stage: str, item: Json) -> bytes:
        return self._event(f"output_item.{stage}", output_index=len(self._output), item=item)

    def _part_event(self, kind: str, **fields: object) -> bytes:
        item_id = self._item_id("msg" if self._open is Part.TEXT else "rs")
        return self._event(kind, item_id=item_id, output_index=len(self._output), content_index=0, **fields)


def _content(piece: Piece) -> Json:
    content: Json = {"type": _PART_NAMES[piece.part], "text": piece.text}
    return content | {"annotations": []} if piece.part is Part.TEXT else content
