"""What each place in a request or a reply holds, in any of the APIs. Only what is listed here survives stripping.

`FIELDS` gives the places inside each kind of object. A list holds things of its own place. One table serves all the
APIs, since no two give a field at the same place meanings that differ in how private they are.
"""

import re
from enum import Enum, auto
from typing import Any

from turntap.wire.json_values import as_text
from turntap.wire.tools import SCHEMA_KEYS


class Place(Enum):
    """A kind of value. Those up to UNKNOWN are redacted by a rule of their own, and the rest field by field."""

    WORD = auto()  # one of the API's own words, such as a role
    ID = auto()  # an id, or a model's name
    NAME = auto()  # of the tool that is called
    NUMBERS = auto()  # a number, or an object of numbers such as `usage`
    TEXT = auto()
    STOP = auto()  # a stop sequence
    ARGUMENTS = auto()  # JSON, or the text of JSON
    SCHEMA = auto()  # a tool's own text, which stripping leaves
    CREDENTIAL = auto()  # hidden whatever the patterns are
    URL = auto()
    TOKENS = auto()  # the text once more, in a form that no pattern would match
    PROMPT = auto()  # text, or token ids
    UNKNOWN = auto()

    REQUEST = auto()
    SETTINGS = auto()
    FORMAT = auto()
    TOOL = auto()
    TOOL_CHOICE = auto()
    MESSAGE = auto()  # also an item of the Responses API
    PART = auto()  # of a message's content
    RESULT = auto()  # a tool's result, or a part of one
    SOURCE = auto()  # of an image
    CALL = auto()
    REPLY = auto()  # a whole one, or an event
    CHOICE = auto()
    DELTA = auto()
    ERROR = auto()


Fields = dict[str, Place]


def _fields(**keys_by_place: str) -> Fields:
    return {key: Place[place.upper()] for place, keys in keys_by_place.items() for key in keys.split()}


_TOKEN_KEYS = frozenset({"completion_probabilities", "tokens", "context", "input_ids", "output_ids"})
_TOKEN_KEY = re.compile(r"(?:(?:prompt|input|output|response|token|top|ids)_)*(?:logprobs|token_ids)")
_SETTINGS = _fields(
    numbers="temperature top_p top_k min_p typical_p seed n best_of top_logprobs presence_penalty "
    "frequency_penalty repetition_penalty repeat_penalty repeat_last_n max_tokens max_completion_tokens "
    "max_output_tokens min_tokens max_tool_calls n_predict num_predict num_ctx num_keep num_gpu budget_tokens "
    "truncate_prompt_tokens stream include_usage parallel_tool_calls store background echo raw truncate shift "
    "enable_thinking skip_special_tokens include_stop_str_in_output no_stop_trim ignore_eos cache_prompt "
    "add_generation_prompt continue_final_message separate_reasoning include_reasoning",
    word="service_tier truncation reasoning_effort effort verbosity summary think include reasoning_format",
    id="keep_alive",
    stop="stop stop_sequences",
    settings="options stream_options chat_template_kwargs reasoning thinking text output_config",
    format="response_format format output_format",
    schema="json_schema structured_outputs",
    text="grammar regex ebnf guided_json guided_regex guided_choice guided_grammar",
)
_REQUEST = _SETTINGS | _fields(  # a reply of the Responses API repeats these
    id="model previous_response_id",
    message="messages input",
    part="system instructions",
    prompt="prompt",
    text="suffix template images user metadata",
    tool="tools functions mcp_servers",
    tool_choice="tool_choice function_call",
)
_MESSAGE = _fields(
    word="type role status execution phase",
    id="id call_id tool_call_id",
    name="namespace server_label",
    part="content summary reasoning_details",
    text="reasoning reasoning_content thinking refusal images input action actions operation encrypted_content "
    "error",  # a tool's error is its result, and not the server's
    arguments="arguments",
    result="output",
    call="tool_calls function_call",
    tool="tools",
)
_ENDING = _fields(word="finish_reason done_reason stop_type", stop="stop_sequence matched_stop")
_ERROR = _fields(
    error="error errors error_message error_msg error_description detail message msg",
    id="type code error_type error_code status object",
    numbers="n_prompt_tokens n_ctx",
    text="param input",
)

FIELDS: dict[Place, Fields] = {
    Place.REQUEST: _REQUEST,
    Place.SETTINGS: _SETTINGS | _fields(word="type"),
    Place.FORMAT: _fields(word="type", schema="name description strict schema json_schema"),
    Place.TOOL: _fields(
        schema=f"type name description strict format defer_loading execution server_label {' '.join(SCHEMA_KEYS)}",
        tool="function custom tools definition",
        settings="cache_control",
        url="server_url url",
        credential="authorization authorization_token headers api_key env",
    ),
    Place.TOOL_CHOICE: _fields(
        word="type mode",
        name="name namespace server_label",
        numbers="disable_parallel_tool_use",
        tool_choice="function custom allowed_tools tools",
    ),
    Place.MESSAGE: _MESSAGE,
    Place.PART: _fields(text="type text"),  # of a type that `_PARTS` lacks, so it may be anyone's data
    Place.RESULT: _fields(text="type text"),
    Place.SOURCE: _fields(word="type detail", id="media_type", text="url data"),
    Place.CALL: _fields(
        word="type",
        id="id",
        numbers="index",
        name="name namespace",
        arguments="arguments",
        text="input",
        call="function custom",
    ),
    Place.REPLY: _REQUEST
    | _ENDING
    | _fields(
        word="type object status role stop_reason reason",
        id="id item_id call_id system_fingerprint created_at",
        name="name",
        numbers="created completed_at usage timings index output_index content_index summary_index "
        "sequence_number done total_duration load_duration prompt_eval_count prompt_eval_duration eval_count "
        "eval_duration tokens_evaluated tokens_predicted truncated prompt_eval_cached_count metrics",
        text="text thinking refusal kv_transfer_params",
        arguments="arguments",
        part="content content_block part",
        message="output item",
        call="tool_calls",
        choice="choices",
        delta="delta",
        reply="response message incomplete_details",
        error="error errors error_message error_msg error_description detail",
    )
    | _fields(text="reasoning_content images"),
    Place.CHOICE: _ENDING
    | _fields(numbers="index", message="message delta", text="text", stop="stop_reason", error="error"),
    Place.DELTA: _ENDING
    | _fields(word="type stop_reason", text="text thinking signature", arguments="partial_json"),
    Place.ERROR: _ERROR,
}

_TEXT_PART = _fields(
    word="type", text="text refusal signature data", part="thinking", settings="cache_control"
)
_IMAGE_PART = _fields(word="type detail", source="image_url source")
_RESULT_PARTS: dict[str, Fields] = {
    **dict.fromkeys(("text", "input_text", "output_text"), _TEXT_PART),
    **dict.fromkeys(("image", "image_url", "input_image", "computer_screenshot"), _IMAGE_PART),
    "tool_reference": _fields(word="type", name="name tool_name"),
}
_PARTS: dict[str, Fields] = {
    **_RESULT_PARTS,
    **dict.fromkeys(
        ("refusal", "thinking", "redacted_thinking", "reasoning_text", "summary_text"), _TEXT_PART
    ),
    **dict.fromkeys(
        ("tool_use", "server_tool_use", "mcp_tool_use"),
        _fields(word="type", id="id", name="name", arguments="input"),
    ),
    **dict.fromkeys(
        ("tool_result", "mcp_tool_result"),
        _fields(word="type", id="tool_use_id", numbers="is_error", result="content"),
    ),
    **dict.fromkeys(("tool_addition", "tool_removal"), _fields(word="type", tool="tool")),
    "compaction": _fields(word="type", text="content", part="tool_changes"),
}
_NAMED_MESSAGE = _MESSAGE | _fields(name="name")  # elsewhere `name` is a person's
_TOOL_MESSAGE = _NAMED_MESSAGE | _fields(result="content", name="tool_name")
_ARGUMENTS_EVENT = FIELDS[Place.REPLY] | _fields(arguments="delta")
_ERROR_EVENT = FIELDS[Place.REPLY] | _ERROR


def holds_tokens(key: str) -> bool:
    """Whether a field of this name holds tokens or their ids, wherever a stack puts it."""
    return key in _TOKEN_KEYS or _TOKEN_KEY.fullmatch(key) is not None


def find_fields(place: Place, value: dict[str, Any]) -> Fields:
    """Return the places inside an object. Some depend on its `type` or its `role`."""
    kind, role = as_text(value.get("type")), value.get("role")
    if place is Place.PART:
        return _PARTS.get(kind, FIELDS[place])
    if place is Place.RESULT:
        return _RESULT_PARTS.get(kind, FIELDS[place])
    if place is Place.MESSAGE and role in ("tool", "function"):
        return _TOOL_MESSAGE
    if place is Place.MESSAGE and role is None and kind:
        return _NAMED_MESSAGE
    if place is Place.REPLY and "error" in (kind, value.get("object")):
        return _ERROR_EVENT
    if place is Place.REPLY and "arguments" in kind:
        return _ARGUMENTS_EVENT
    return FIELDS.get(place, {})
