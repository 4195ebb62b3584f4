"""Writes a reply in OpenAI's Responses, whole or as a stream. `responses` reads that API."""

from itertools import count

from turntap.wire.apis.chat import server_error
from turntap.wire.apis.spec import ReplyWriter, TextKind, TextPiece, cached_tokens, text_pieces
from turntap.wire.events import named_event
from turntap.wire.json_values import as_text
from turntap.wire.tools import arguments_text, find_tool
from turntap.wire.types import Finish, Json, Reply, Request, Tool, ToolCall

_INCOMPLETE_REASONS = {Finish.LENGTH: "max_output_tokens", Finish.FILTERED: "content_filter"}
_PART_TYPES = {TextKind.TEXT: "output_text", TextKind.REASONING: "reasoning_text"}
# The fields that a response repeats from its request, and what each is where the request leaves it out.
_ECHOED_FIELDS: Json = {"tools": (), "tool_choice": "auto", "parallel_tool_calls": True, "store": True}
_ECHOED_FIELDS |= dict.fromkeys(("instructions", "previous_response_id", "max_output_tokens", "temperature"))
_ECHOED_FIELDS |= dict.fromkeys(("top_p", "metadata", "reasoning", "text"))
_NOT_REPEATED: Json = {"tools": (), "instructions": None, "output": ()}


class ResponsesWriter(ReplyWriter):
    """Writes a reply as a response, with an output item for its reasoning, its text and each call."""

    id_prefix = "resp_"

    def __init__(self, request: Request, serial: str) -> None:
        super().__init__(request, serial)
        self._serial = serial
        self._sequence = count()
        self._output: list[Json] = []  # finished items
        self._open_kind: TextKind | None = None  # of the item that is being streamed
        self._open_text: list[str] = []

    def write_document(self, reply: Reply, extras: Json) -> Json:
        for piece in text_pieces(reply.reasoning, reply.text):
            self._output.append(self._text_item(piece.kind, [_content_part(piece)], "completed"))
        for call in reply.calls:
            self._output.append(self._call_item(call))
        return self._final_response(reply, extras)

    def error(self, status: int, message: str) -> Json:
        return server_error(status, message)

    def start_stream(self) -> bytes:
        response = self._response("in_progress")
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def stream_text(self, piece: TextPiece) -> bytes:
        events = b""
        if piece.kind is not self._open_kind:
            events = self._finish_open_item()
            events += self._item_event("added", self._text_item(piece.kind, [], "in_progress"))
            self._open_kind = piece.kind
            events += self._part_event("content_part.added", part=_content_part(TextPiece(piece.kind, "")))
        self._open_text.append(piece.text)
        return events + self._part_event(f"{_PART_TYPES[piece.kind]}.delta", delta=piece.text, logprobs=[])

    def keep_alive(self) -> bytes:
        """Say again that the response is in progress, without the tools and instructions, which can be large."""
        return self._event("in_progress", response=self._response("in_progress") | _NOT_REPEATED)

    def finish_stream(self, reply: Reply, extras: Json) -> bytes:
        events = [self._finish_open_item(), *map(self._stream_call, reply.calls)]
        response = self._final_response(reply, extras)
        return b"".join(events) + self._event(response["status"], response=response)

    def fail_stream(self, message: str) -> bytes:
        """Send the error twice: OpenAI's SDK raises on the first event, and other clients wait for the second."""
        error = {"code": "server_error", "message": message}
        events = self._finish_open_item()
        events += named_event("error", **error, param=None, error=error, sequence_number=next(self._sequence))
        return events + self._event("failed", response=self._response("failed") | {"error": error})

    def _finish_open_item(self) -> bytes:
        if self._open_kind is None:
            return b""
        piece = TextPiece(self._open_kind, "".join(self._open_text))
        events = self._part_event(f"{_PART_TYPES[piece.kind]}.done", text=piece.text, logprobs=[])
        events += self._part_event("content_part.done", part=_content_part(piece))
        self._open_kind, self._open_text = None, []
        return events + self._finish_item(self._text_item(piece.kind, [_content_part(piece)], "completed"))

    def _stream_call(self, call: ToolCall) -> bytes:
        item = self._call_item(call)
        if item["type"] == "tool_search_call":  # its arguments have no events of their own
            return self._item_event("added", item | {"status": "in_progress"}) + self._finish_item(item)
        field = "input" if "input" in item else "arguments"
        kind, address = f"{item['type']}_{field}", {"item_id": item["id"], "output_index": len(self._output)}
        events = self._item_event("added", item | {field: "", "status": "in_progress"})
        events += self._event(f"{kind}.delta", **address, delta=item[field])
        events += self._event(f"{kind}.done", **address, name=item["name"], **{field: item[field]})
        return events + self._finish_item(item)

    def _finish_item(self, item: Json) -> bytes:
        event = self._item_event("done", item)
        self._output.append(item)
        return event

    def _item_id(self, prefix: str) -> str:
        return f"{prefix}_{self._serial}{len(self._output):02}"

    def _text_item(self, kind: TextKind, content: list[Json], status: str) -> Json:
        if kind is TextKind.TEXT:
            item: Json = {"id": self._item_id("msg"), "type": "message", "role": "assistant"}
        else:
            item = {"id": self._item_id("rs"), "type": "reasoning", "summary": []}
        return item | {"status": status, "content": content}

    def _call_item(self, call: ToolCall) -> Json:
        tool = find_tool(self.request.tools, call.name) or Tool(call.name)
        item: Json = {"id": self._item_id("fc"), "call_id": call.id, "status": "completed"}
        if tool.kind == "tool_search":
            arguments = call.raw if call.arguments is None else call.arguments
            return item | {"type": "tool_search_call", "execution": "client", "arguments": arguments}
        item["name"] = tool.name
        if tool.namespace:
            item["namespace"] = tool.namespace
        if tool.kind == "custom":
            text = as_text((call.arguments or {}).get("input")) or arguments_text(call)
            return item | {"type": "custom_tool_call", "input": text}
        return item | {"type": "function_call", "arguments": arguments_text(call)}

    def _response(self, status: str) -> Json:
        echoed = {key: self.request.body.get(key, default) for key, default in _ECHOED_FIELDS.items()}
        head = {"id": self.id, "object": "response", "created_at": self.created, "model": self.request.model}
        ending = dict.fromkeys(("error", "incomplete_details", "usage"))
        return {**echoed, **head, "status": status, "output": self._output, **ending}

    def _final_response(self, reply: Reply, extras: Json) -> Json:
        reason = _INCOMPLETE_REASONS.get(reply.finish or Finish.STOP)
        prompt, output = reply.prompt_tokens or 0, reply.output_tokens or 0
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": cached_tokens(extras), "cache_write_tokens": 0},
            "output_tokens": output,
            "output_tokens_details": {"reasoning_tokens": reply.reasoning_tokens or 0},
            "total_tokens": prompt + output,
        }
        response = self._response("incomplete" if reason else "completed")
        return response | {"incomplete_details": reason and {"reason": reason}, "usage": usage}

    def _event(self, kind: str, **fields: object) -> bytes:
        return named_event(f"response.{kind}", sequence_number=next(self._sequence), **fields)

    def _item_event(self, stage: str, item: Json) -> bytes:
        return self._event(f"output_item.{stage}", output_index=len(self._output), item=item)

    def _part_event(self, kind: str, **fields: object) -> bytes:
        item_id = self._item_id("msg" if self._open_kind is TextKind.TEXT else "rs")
        return self._event(kind, item_id=item_id, output_index=len(self._output), content_index=0, **fields)


def _content_part(piece: TextPiece) -> Json:
    content: Json = {"type": _PART_TYPES[piece.kind], "text": piece.text}
    return content | {"annotations": []} if piece.kind is TextKind.TEXT else content
