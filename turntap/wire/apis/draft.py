"""A reply while its pieces are being gathered."""

from dataclasses import dataclass, field
from typing import Any

from turntap.wire.json_values import as_count, as_object, as_text, fix_surrogates
from turntap.wire.tools import read_call
from turntap.wire.types import Finish, Json, Reply, ToolCall

_FINISHES = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "completed"), Finish.STOP),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), Finish.CALLS),
    **dict.fromkeys(
        ("length", "max_tokens", "max_output_tokens", "model_length", "model_context_window_exceeded"),
        Finish.LENGTH,
    ),
    **dict.fromkeys(("content_filter", "refusal"), Finish.FILTERED),
    **dict.fromkeys(("abort", "aborted", "error", "cancelled"), Finish.ABORTED),
}


@dataclass(slots=True)
class CallDraft:
    name: str = ""
    id: str = ""
    pieces: list[str] = field(default_factory=list)
    value: Any = None  # arguments that came as a value; text, if any comes, wins

    def add(self, arguments: Any) -> None:
        if type(arguments) is str:
            if arguments:
                self.pieces.append(arguments)
        elif arguments is not None:
            self.value = arguments or self.value or arguments

    def is_resumed_by(self, call_id: Any) -> bool:
        """Whether a heading with this id only repeats the call's own, between pieces of its arguments."""
        return bool(self.id and self.id == call_id and self.pieces and "}" not in self.pieces[-1])

    def call(self) -> ToolCall:
        return read_call(self.name, "".join(self.pieces) or self.value, self.id)


@dataclass(slots=True)
class Draft:
    """What can be set at once goes straight into `reply`; what comes in pieces waits here."""

    reply: Reply
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[CallDraft] = field(default_factory=list)
    recognised: bool = False  # something had the shape of this API's reply

    def begin_call(self, name: Any, call_id: Any, arguments: Any = None) -> CallDraft:
        call = CallDraft(as_text(name), as_text(call_id))
        call.add(arguments)
        self.calls.append(call)
        return call

    def identify(self, document: Json) -> None:
        reply = self.reply
        reply.id = reply.id or fix_surrogates(as_text(document.get("id")))
        reply.model = reply.model or fix_surrogates(as_text(document.get("model")))
        if "kv_transfer_params" in document:  # vLLM
            reply.marks["kv_transfer_params"] = True

    def finish(self, reason: Any) -> None:
        if reason and type(reason) is str and reason != "null":
            self.reply.finish = _FINISHES.get(reason.lower(), Finish.OTHER)
            self.reply.complete = True

    def count(self, prompt: Any, output: Any, reasoning: Any = None) -> None:
        """Later counts replace earlier ones, but a zero replaces nothing."""
        reply = self.reply
        reply.prompt_tokens = _later(reply.prompt_tokens, prompt)
        reply.output_tokens = _later(reply.output_tokens, output)
        reply.reasoning_tokens = _later(reply.reasoning_tokens, reasoning)

    def fail(self, error: Any) -> None:
        """Keep the first error, from any of the shapes that servers give one."""
        reply = self.reply
        if reply.error is not None:
            return
        for _ in range(3):  # gateways wrap the server's error in their own
            error = as_object(error).get("error") or as_object(error).get("detail") or error
        details = as_object(error)
        if kind := " ".join(filter(None, (as_text(details.get("type")), as_text(details.get("code"))))):
            reply.marks["error_type"] = fix_surrogates(kind)
        reply.error = fix_surrogates(as_text(details.get("message")) or as_text(error) or _spelled(error))

    def close(self) -> Reply:
        reply = self.reply
        reply.text = fix_surrogates("".join(self.text))
        reply.reasoning = fix_surrogates("".join(self.reasoning))
        reply.calls = [call.call() for call in self.calls]
        return reply


def _later(earlier: int | None, value: Any) -> int | None:
    count = as_count(value)
    return count if count or earlier is None else earlier


def _spelled(error: Any) -> str:
    """An error with no message, such as FastAPI's list of faults: the words on its top levels."""
    parts = error if type(error) is list else [error]
    pairs = (pair for part in parts for pair in as_object(part).items() if type(pair[1]) is str)
    return "; ".join(f"{key}: {value}" for key, value in pairs) or "no message"


def is_error(document: Json) -> bool:
    """For a document that holds nothing of a reply. Ollama has used a whole sentence as the key."""
    return (
        "error" in (document.get("object"), document.get("type"))
        or any(key.startswith("error") and value for key, value in document.items())
        or bool(document.get("detail"))
    )
