"""Build one `Reply` from the pieces that a stream's events, or a whole document, give."""

from dataclasses import dataclass, field
from typing import Any

from turntap.wire.json_values import as_count, as_object, as_text, fix_surrogates
from turntap.wire.tools import read_call
from turntap.wire.types import Finish, Json, Reply

_FINISH_REASONS = {
    **dict.fromkeys(("stop", "end_turn", "stop_sequence", "eos", "eos_token", "completed"), Finish.STOP),
    **dict.fromkeys(("tool_calls", "function_call", "tool_use"), Finish.CALLS),
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), Finish.LENGTH),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), Finish.LENGTH),
    **dict.fromkeys(("content_filter", "refusal"), Finish.FILTERED),
    **dict.fromkeys(("abort", "aborted", "error", "cancelled"), Finish.ABORTED),
    "server_interrupted": Finish.ABORTED,  # SGLang 1.0, for Kimi K3
    "repetition": Finish.REPETITION,  # vLLM 0.35
}


@dataclass(slots=True)
class CallBuilder:
    """A tool call whose arguments may still be arriving."""

    name: str = ""
    id: str = ""
    pieces: list[str] = field(default_factory=list)  # of the arguments, as text
    value: Any = None  # arguments that came as a value; text, if any comes, wins
    namespace: str = ""

    def add_arguments(self, arguments: Any) -> None:
        if type(arguments) is str:
            if arguments:
                self.pieces.append(arguments)
        elif arguments is not None:
            self.value = arguments or self.value or arguments

    def is_repeated_start(self, call_id: Any) -> bool:
        """Whether a start event with this id only repeats the call's own, between pieces of its arguments."""
        return bool(self.id and self.id == call_id and self.pieces and "}" not in self.pieces[-1])


@dataclass(slots=True)
class ReplyBuilder:
    """A reply in progress. What is known at once goes straight into `reply`; pieces wait here for `build`."""

    reply: Reply
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)
    calls: list[CallBuilder] = field(default_factory=list)
    recognised: bool = False  # something had the shape of this API's reply

    def begin_call(self, name: Any, call_id: Any, arguments: Any = None) -> CallBuilder:
        call = CallBuilder(as_text(name), as_text(call_id))
        call.add_arguments(arguments)
        self.calls.append(call)
        return call

    def read_id_and_model(self, document: Json) -> None:
        reply = self.reply
        reply.id = reply.id or fix_surrogates(as_text(document.get("id")))
        reply.model = reply.model or fix_surrogates(as_text(document.get("model")))
        if "kv_transfer_params" in document:  # vLLM
            reply.stack_hints["kv_transfer_params"] = True

    def set_finish(self, reason: Any) -> None:
        """Take a finish reason in any API's words. It also marks the reply as complete."""
        if reason and type(reason) is str and reason != "null":
            self.reply.finish = _FINISH_REASONS.get(reason.lower(), Finish.OTHER)
            self.reply.complete = True

    def set_stop_sequence(self, matched: Any) -> None:
        """Take what the server says that it stopped at. A number is a token's id, and no stop sequence."""
        if matched and type(matched) is str:
            self.reply.stop_sequence = fix_surrogates(matched)

    def infer_calls_finish(self) -> None:
        """Take a stop after calls as Finish.CALLS, for an API that has no word of its own for it."""
        if self.calls and self.reply.finish is Finish.STOP:
            self.reply.finish = Finish.CALLS

    def set_token_counts(self, prompt: Any, output: Any, reasoning: Any = None) -> None:
        """Replace earlier counts with these. A zero replaces nothing."""
        reply = self.reply
        reply.prompt_tokens = _updated_count(reply.prompt_tokens, prompt)
        reply.output_tokens = _updated_count(reply.output_tokens, output)
        reply.reasoning_tokens = _updated_count(reply.reasoning_tokens, reasoning)

    def set_cached_tokens(self, count: Any) -> None:
        """Take the count of prompt tokens that came from the server's cache. A zero replaces nothing."""
        self.reply.cached_tokens = _updated_count(self.reply.cached_tokens, count)

    def set_error(self, error: Any) -> None:
        """Keep the first error, from any of the shapes that servers give one."""
        reply = self.reply
        if reply.error is not None:
            return
        for _ in range(3):  # gateways wrap the server's error in their own
            error = as_object(error).get("error") or as_object(error).get("detail") or error
        details = as_object(error)
        kind = " ".join(filter(None, (as_text(details.get("type")), as_text(details.get("code")))))
        if kind:
            reply.stack_hints["error_type"] = fix_surrogates(kind)
        reply.error = fix_surrogates(as_text(details.get("message")) or as_text(error) or _describe(error))

    def build(self) -> Reply:
        reply = self.reply
        reply.text = fix_surrogates("".join(self.text))
        reply.reasoning = fix_surrogates("".join(self.reasoning))
        reply.calls = [
            read_call(call.name, "".join(call.pieces) or call.value, call.id) for call in self.calls
        ]
        for call in self.calls:
            if call.namespace:
                reply.call_namespaces = [fix_surrogates(each.namespace) for each in self.calls]
                break
        return reply


def _updated_count(earlier: int | None, value: Any) -> int | None:
    count = as_count(value)
    return count if count or earlier is None else earlier


def _describe(error: Any) -> str:
    """List the top-level strings of an error that has no message, such as FastAPI's list of faults."""
    parts = error if type(error) is list else [error]
    fields = (each for part in parts for each in as_object(part).items())
    return "; ".join(f"{key}: {value}" for key, value in fields if type(value) is str) or "no message"


def is_error(document: Json) -> bool:
    """Whether a document that holds no reply is an error. Ollama has used a whole sentence as the key."""
    if "error" in (document.get("object"), document.get("type")) or document.get("detail"):
        return True
    return any(key.startswith("error") and value for key, value in document.items())
