"""What turntap takes from an installed bfcl-eval: its data, its simulators and the sentences of its prompts.

Nothing is imported until one of these is asked for. A suite or a database can only choose among `SIMULATORS`, which
work in memory. The package's other classes use the network and the disk.
"""

import ast
import importlib
import importlib.metadata
import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from turntap.errors import InputError
from turntap.text import one_line

NAME = "bfcl-eval"
TESTED_VERSION = "2026.3.23"
SIMULATORS = (
    *("GorillaFileSystem", "MathAPI", "MessageAPI", "TicketAPI"),
    *("TradingBot", "TravelAPI", "TwitterAPI", "VehicleControlAPI"),
)
_INSTALL = f"pip install --no-deps {NAME}=={TESTED_VERSION} mpmath"
_BACKENDS = "bfcl_eval.constants.executable_backend_config"
_PROMPTS = "bfcl_eval.constants.default_prompts"


class BfclPackageError(InputError):
    """bfcl-eval is not installed, or lacks a part that turntap needs."""


class SimulatorClass(NamedTuple):
    """One of BFCL's simulated services."""

    make: type[Any]
    has_state: bool
    docs_file: str  # which describes its tools


class PromptSentences(NamedTuple):
    """The wording of BFCL's Prompt mode, in its default form."""

    system: str  # with {functions} where the tools go
    more_tools: str  # likewise
    language_hint: str  # ends each tool's description


def data_folder() -> Path:
    with _explaining_failure():
        return _package_folder() / "data"


def installed_version() -> str | None:
    try:
        return importlib.metadata.version(NAME)
    except importlib.metadata.PackageNotFoundError:
        return None


def load_simulator(name: str) -> SimulatorClass:
    if name not in SIMULATORS:
        raise BfclPackageError(f"{one_line(name)} is no simulator. Name one of: {', '.join(SIMULATORS)}.")
    with _explaining_failure():
        config = importlib.import_module(_BACKENDS)
        made = getattr(importlib.import_module(config.CLASS_FILE_PATH_MAPPING[name]), name)
        docs_file = config.MULTI_TURN_FUNC_DOC_FILE_MAPPING[name]
        return SimulatorClass(made, name not in config.STATELESS_CLASSES, docs_file)


def more_tools_message() -> str:
    """Return what the user says when tools that were withheld are offered."""
    with _explaining_failure():
        return str(importlib.import_module(_PROMPTS).DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC)


def load_prompt_sentences() -> PromptSentences:
    with _explaining_failure():
        prompts = importlib.import_module(_PROMPTS)
        style = prompts.PROMPT_STYLE_TEMPLATES["classic"]
        form = {"output_format": prompts.OUTPUT_FORMAT_MAPPING["python"]}
        form["param_types"] = prompts.PARAM_TYPE_MAPPING["python"]
        parts = style | {
            "tool_call_format": style["tool_call_no_tag"].format(**form),
            "available_tools": style["available_tools"].format(format="json", functions="{functions}"),
        }
        system = prompts.PROMPT_TEMPLATE_MAPPING["plaintext"].format(**parts)
        more_tools = prompts.DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_PROMPTING
        return PromptSentences(system, more_tools, _read_language_hint(_package_folder() / "utils.py"))


@cache
def _read_language_hint(source: Path) -> str:
    """Read the sentence from the module's text. Importing it would need more packages, and would make folders."""
    body = ast.parse(source.read_bytes()).body
    functions = {each.name: each for each in body if isinstance(each, ast.FunctionDef)}
    returned = (n.value for n in ast.walk(functions["_get_language_specific_hint"]) if type(n) is ast.Return)
    [hint] = (
        str(each.value) for each in returned if type(each) is ast.Constant and "Python" in str(each.value)
    )
    return hint


def _package_folder() -> Path:
    return Path(importlib.import_module("bfcl_eval").__path__[0])


@contextmanager
def _explaining_failure() -> Iterator[None]:
    if importlib.util.find_spec("bfcl_eval") is None:
        raise BfclPackageError(f"This needs BFCL's package, which is not installed. Run `{_INSTALL}`.")
    try:
        yield
    except (ImportError, AttributeError, LookupError, OSError, ValueError) as error:
        problem = one_line(f"{type(error).__name__}: {error}")
        raise BfclPackageError(
            f"The installed {NAME} cannot be used ({problem}). Run `{_INSTALL}`."
        ) from None
