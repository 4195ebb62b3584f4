"""Finding a model's chat template: in a file, or by asking its server."""

from pathlib import Path
from typing import Any
from urllib.parse import quote

from turntap.errors import InputError
from turntap.files import read_json_values, read_text
from turntap.stacks.identify import Ask
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Json
from turntap.wire.writers.template import ChatTemplate, TemplateError

# transformers saves these side by side.
_CONFIG, _TEMPLATE = "tokenizer_config.json", "chat_template.jinja"


def load_template(path: Path) -> ChatTemplate:
    """From a Jinja file or a tokenizer_config.json. Where the other lies beside it, that fills the gaps."""
    path = path.expanduser()
    if path.suffix == ".json":
        config, beside = _read_config(path), path.parent / _TEMPLATE
        sources = config.get("chat_template") or (read_text(beside) if beside.is_file() else "")
    else:
        sources, beside = read_text(path), path.parent / _CONFIG
        config = _read_config(beside) if beside.is_file() else {}
    named = _by_name(sources)
    source = named.get("default") or named.get("tool_use") or ""
    if "{{" not in source and "{%" not in source:
        raise InputError(f"{path} holds no chat template. Give the model's {_TEMPLATE} or {_CONFIG}.")
    adds_bos = config.get("add_bos_token")
    template = ChatTemplate(
        source, named.get("tool_use"), _tokens(config), adds_bos if type(adds_bos) is bool else None
    )
    try:
        template.check()
    except TemplateError as error:
        raise InputError(f"The chat template in {path} {error}. Give the model's Jinja template.") from None
    return template


async def template_from_server(ask: Ask, model: str) -> ChatTemplate | None:
    """Only llama.cpp tells. Ollama's templates are written in Go, and vLLM and SGLang keep theirs."""
    props = await ask(f"/props?model={quote(model, safe='')}" if model else "/props")
    if not (source := as_text(props.get("chat_template"))):
        return None
    added = (await ask("/tokenize", {"model": model, "content": "", "add_special": True})).get("tokens")
    tool_source = as_text(props.get("chat_template_tool_use")) or None
    return ChatTemplate(source, tool_source, _tokens(props), bool(added) if type(added) is list else None)


def _read_config(path: Path) -> Json:
    return as_object(next(iter(read_json_values(path)), None))


def _by_name(sources: Any) -> dict[str, str]:
    if type(sources) is str:
        return {"default": sources}
    listed = {as_text(entry.get("name")): entry.get("template") for entry in as_objects(sources)}
    return {name: as_text(source) for name, source in (listed or as_object(sources)).items()}


def _tokens(fields: Json) -> dict[str, str]:
    """A token is its text, or an object with `content`."""
    found = {key: as_text(as_object(value).get("content", value)) for key, value in fields.items()}
    return {key: text for key, text in found.items() if key.endswith("_token") and text}
