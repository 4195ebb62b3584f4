"""Reads a request's sampling settings, under one name for each, whichever API carried them."""

from typing import Any

from turntap.wire.apis import APIS
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Request

# Each setting's names in a body, or in Ollama's `options`. The first that is given decides.
_NAMES = {
    **{name: (name,) for name in ("temperature", "top_p", "top_k", "min_p", "typical_p", "seed")},
    "max_tokens": ("max_completion_tokens", "max_tokens", "max_output_tokens", "n_predict"),
    **{name: (name,) for name in ("presence_penalty", "frequency_penalty", "mirostat")},
    "repetition_penalty": ("repetition_penalty", "repeat_penalty"),
}
_OLLAMA_NAMES = _NAMES | {
    "max_tokens": ("num_predict",),
    "repetition_penalty": ("repeat_penalty",),
    "num_ctx": ("num_ctx",),
}

SAMPLING_SETTINGS = (*_OLLAMA_NAMES, "stop", "thinking")


def read_sampling(request: Request) -> Json:
    """Return the `SAMPLING_SETTINGS` that a request gives. One that it leaves to the server is left out."""
    body = request.body
    # Ollama's own APIs read these only from `options`, and no other API reads that.
    is_ollama = APIS[request.api].ollama_native
    fields, names = (as_object(body.get("options")), _OLLAMA_NAMES) if is_ollama else (body, _NAMES)
    settings = {setting: _first_given(*map(fields.get, spellings)) for setting, spellings in names.items()}
    settings |= {"stop": sorted(request.stop) or None, "thinking": _read_thinking(body)}
    return {setting: value for setting, value in settings.items() if value is not None}


def _read_thinking(body: Json) -> Any:
    """Return `off`, or else the effort, or else the budget in tokens, or else `on`."""
    variables, block = as_object(body.get("chat_template_kwargs")), as_object(body.get("thinking"))
    think = body.get("think")  # a boolean or an effort
    effort = _first_given(
        body.get("reasoning_effort"),
        as_object(body.get("reasoning")).get("effort"),
        as_object(body.get("output_config")).get("effort"),
        variables.get("reasoning_effort"),
        None if type(think) is bool else think,
    )
    switch = _first_given(
        think, variables.get("enable_thinking"), variables.get("thinking"), block.get("type")
    )
    if switch is False or switch == "disabled" or effort == "none":
        return "off"
    return _first_given(effort, block.get("budget_tokens"), None if switch is None else "on")


def _first_given(*values: Any) -> Any:
    return next((value for value in values if value is not None), None)
