"""Which tool parser to start vLLM or SGLang with."""

import re
from typing import NamedTuple

from turntap.stacks.fixes.case import Case, Step, step
from turntap.text import one_line
from turntap.wire.dialects import PARSERS, TITLES

FLAGS = {"vllm": "--enable-auto-tool-choice --tool-call-parser", "sglang": "--tool-call-parser"}
_COMMONEST = "hermes"
_BEFORE_SGLANG_1 = {"qwen": "qwen25", "hermes": "qwen25", "glm": "glm45"}  # 1.0 removed the old names


class Family(NamedTuple):
    pattern: str  # in the model's name, in lower case
    dialect: str
    sglang: str = ""  # where SGLang has a parser for the family itself


FAMILIES = (  # the first match decides
    Family(r"hermes", "hermes"),
    Family(r"qwen-?3.*coder|qwen-?3\.[5-9](?!b)", "qwen3_xml"),
    Family(r"qwen|qwq", "hermes", sglang="qwen"),
    Family(r"llama-?4(?!\d|b)", "llama4_pythonic"),
    Family(r"llama-?3\.[1-3]", "llama3_json"),
    Family(r"(?:mi[sx]|minis|devs|magis)tral", "mistral_args"),
    Family(r"gpt-oss", "harmony"),
    Family(r"glm-?4\.[56]", "glm45"),
    Family(r"glm-?4\.7", "glm47"),
    Family(r"deepseek-?v3\.1", "deepseek_v31"),
    Family(r"deepseek-?v3\.2", "deepseek_v32"),
    Family(r"deepseek-?v3", "deepseek_v3"),
    Family(r"kimi-?k2", "kimi_k2"),
    Family(r"minimax-?m2", "minimax_m2"),
    Family(r"functiongemma", "functiongemma"),
    Family(r"gemma-?4(?!\d|b)", "gemma4"),
    Family(r"phi-?4-mini", "phi4_mini"),
    Family(r"granite-?3\.[1-3]", "granite3_1"),
    Family(r"smollm2", "granite3_1"),
    Family(r"lfm2", "lfm2"),
    Family(r"olmo-?3(?!\d|b)", "olmo3"),
)


def parser_for(case: Case) -> str | None:
    """The one that reads the dialect, by its name in this version of the stack."""
    return _as_named(case, PARSERS[case.dialect].get(case.stack.name)) if case.dialect else None


def parser_step(case: Case) -> Step:
    """For a stack in FLAGS."""
    # With no parser, `tool_choice: required` makes SGLang 1.0 dictate this form, whatever the model's own is.
    dictated = case.dialect == "json_array" and case.stack.tool_parser == "none"
    return _from_dialect(case, case.dialect) if case.dialect and not dictated else _guessed(case)


def _from_dialect(case: Case, dialect: str) -> Step:
    writes = f"The model writes {TITLES[dialect]} calls"
    running = case.stack.tool_parser
    parser = parser_for(case)
    if parser is None:
        return step(
            f"{writes}, and turntap knows no parser of {case.server} for them. Restart it with a chat template "
            f"that asks for {TITLES[_COMMONEST]} calls, and their parser:",
            f"--chat-template FILE {FLAGS[case.stack.name]} {_as_named(case, _COMMONEST)}",
        )
    if parser == running:
        return step(
            f"{writes}, and `{parser}` is the parser for them, yet it missed these. Update {case.server}, "
            "and try with streaming switched the other way."
        )
    if running == "none" or case.cause == "parser_flag_missing":
        return _restart(case, f"{writes}, and this server has no parser.", parser)
    if running:
        return _restart(case, f"{writes}, and this server's parser is `{one_line(running)}`.", parser)
    return _restart(case, f"{writes}, and this server did not read them.", parser)


def _guessed(case: Case) -> Step:
    name = case.model[:200].lower()
    family = next((each for each in FAMILIES if re.search(each.pattern, name)), None)
    own = family and case.stack.name == "sglang" and family.sglang
    parser = family and _as_named(case, own or PARSERS[family.dialect].get(case.stack.name))
    if parser and parser != case.stack.tool_parser:
        return _restart(case, f"`{parser}` is a guess from the model's name.", parser)
    if case.cause != "parser_flag_missing" and case.stack.tool_parser != "none":
        return _restart(case, "The parser must be the one that the model's card names.", "PARSER")
    parser = _as_named(case, _COMMONEST) or _COMMONEST
    words = f"`{parser}`, the commonest, is a guess: the next diagnosis will tell."
    return _restart(case, words, parser)


def _restart(case: Case, why: str, parser: str) -> Step:
    return step(f"{why} Restart {case.server} with:", f"{FLAGS[case.stack.name]} {parser}")


def _as_named(case: Case, parser: str | None) -> str | None:
    is_old = case.stack.name == "sglang" and (case.stack.version or "").startswith("0.")
    return _BEFORE_SGLANG_1.get(parser, parser) if parser and is_old else parser
