"""Loads a model's chat template from a file, or fetches it from the server."""

from pathlib import Path
from typing import Any

from turntap.errors import InputError
from turntap.files import read_json_values, read_text
from turntap.stacks.metadata import Ask, special_tokens
from turntap.stacks.registry import STACKS
from turntap.wire.chat_template import ChatTemplate, TemplateError
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Json

# transformers saves these side by side.
_CONFIG_FILE, _JINJA_FILE = "tokenizer_config.json", "chat_template.jinja"


def load_template(path: Path) -> ChatTemplate:
    """Load a Jinja file or a tokenizer_config.json. If the other lies beside it, that fills the gaps."""
    path = path.expanduser()
    if path.suffix == ".json":
        config, beside = _read_config(path), path.parent / _JINJA_FILE
        sources = config.get("chat_template") or (read_text(beside) if beside.is_file() else "")
    else:
        sources, beside = read_text(path), path.parent / _CONFIG_FILE
        config = _read_config(beside) if beside.is_file() else {}
    named = _named_templates(sources)
    source = named.get("default") or named.get("tool_use") or ""
    if "{{" not in source and "{%" not in source:
        raise InputError(f"{path} holds no chat template. Give the model's {_JINJA_FILE} or {_CONFIG_FILE}.")
    adds_bos = config["add_bos_token"] if type(config.get("add_bos_token")) is bool else None
    template = ChatTemplate(source, named.get("tool_use"), special_tokens(config), adds_bos)
    try:
        template.check()
    except TemplateError as error:
        raise InputError(f"The chat template in {path} {error}. Give the model's Jinja template.") from None
    return template


async def fetch_template(ask: Ask, model: str) -> ChatTemplate | None:
    """Ask the server for its template in each way that some stack answers. Most stacks keep theirs."""
    for stack in STACKS.values():
        template = await stack.fetch_template(ask, model) if stack.fetch_template else None
        if template:
            return template
    return None


def _read_config(path: Path) -> Json:
    return as_object(next(iter(read_json_values(path)), None))


def _named_templates(sources: Any) -> dict[str, str]:
    if type(sources) is str:
        return {"default": sources}
    listed = {as_text(entry.get("name")): entry.get("template") for entry in as_objects(sources)}
    return {name: as_text(source) for name, source in (listed or as_object(sources)).items()}
