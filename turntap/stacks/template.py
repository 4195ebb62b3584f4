"""Loads a model's chat template from a file, or fetches it from the server."""

from pathlib import Path

from turntap.classify.stack_info import JINJA_TEMPLATE, StackInfo
from turntap.errors import InputError
from turntap.files import read_json_values, read_text
from turntap.stacks.llama_cpp import LLAMA_CPP
from turntap.stacks.metadata import Ask, read_template
from turntap.stacks.registry import STACKS
from turntap.wire.chat_template import ChatTemplate, TemplateError
from turntap.wire.json_values import as_object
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
    template = read_template(sources, config)
    if template is None:
        raise InputError(f"{path} holds no chat template. Give the model's {_JINJA_FILE} or {_CONFIG_FILE}.")
    try:
        template.check()
    except TemplateError as error:
        raise InputError(f"The chat template in {path} {error}. Give the model's Jinja template.") from None
    return template


async def fetch_template(ask: Ask, model: str) -> ChatTemplate | None:
    """Ask the server for its template in each way that some stack answers."""
    for stack in STACKS.values():
        template = await stack.fetch_template(ask, model) if stack.fetch_template else None
        if template:
            return template
    return None


def gives_template(server: StackInfo) -> bool:
    """Return whether a look-up shows that `fetch_template` will work. On llama.cpp it always does."""
    return server.prompt_source == JINJA_TEMPLATE or server.name == LLAMA_CPP.name


def _read_config(path: Path) -> Json:
    return as_object(next(iter(read_json_values(path)), None))
