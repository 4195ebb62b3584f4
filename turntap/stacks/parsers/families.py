"""Tells a model's family, and so the dialect in which it writes calls, from its name."""

import re
from typing import NamedTuple

_MAX_NAME = 200
_NO_SIZE = r"(?![\d.]*b\b|\d)"  # after a generation's number: in qwen-4b and gemma-4b, the 4 is a size


class ModelFamily(NamedTuple):
    """Models that need the same parsers."""

    name: str
    pattern: str  # searched for in the model's name, in lower case, with hyphens for underscores and spaces
    dialects: tuple[str, ...]  # the usual one, then others that its calls may be read as


def _family(name: str, pattern: str, *dialects: str) -> ModelFamily:
    return ModelFamily(name, pattern, dialects)


_XML = ("qwen3_xml", "mimo")  # these differ only in line breaks
_ARG_KEY = ("glm47", "glm45")

MODEL_FAMILIES = (  # the first match decides, so fine-tunes come before the models that their names mention
    _family("hermes", r"hermes", "hermes"),
    _family("xlam", r"xlam", "json_array", "json_array_fenced"),
    _family("nemotron-nano-v2", r"nemotron-nano-\d+b-v2", "nemotron_v2"),
    _family("nemotron3", rf"nemotron-?3{_NO_SIZE}(?:\.\d)?(?:-(?:nano|super|ultra)|:|$)", *_XML),
    _family("deepseek-r1", r"deepseek-?r1-0528(?!.*qwen)", "deepseek_v3"),
    _family("qwen4", rf"qwen-?4{_NO_SIZE}", *_XML),
    _family("qwen3-coder", r"qwen-?3.*coder", *_XML),
    _family("qwen3.5", rf"qwen-?3\.[5-9]{_NO_SIZE}", *_XML),
    _family("qwen3", rf"qwen-?3{_NO_SIZE}(?!.*instruct)|qwq", "hermes"),
    _family("qwen", r"qwen", "hermes"),
    _family("llama4", rf"llama-?4{_NO_SIZE}", "llama4_pythonic", "pythonic"),
    _family("llama3", r"llama-?3\.[1-3]", "llama3_json", "llama3_python_tag"),
    _family("mistral-reasoning", r"magistral|ministral.*reasoning", "mistral_args", "mistral_compact"),
    _family(
        "mistral", r"(?:mi[sx]|minis|devs|codes)tral", "mistral_args", "mistral_compact", "mistral_array"
    ),
    _family("gpt-oss", r"gpt-oss", "harmony"),
    _family("glm4.5", r"glm-?4\.[56]", "glm45"),
    _family("glm4.7", rf"glm-?(?:4\.7|5{_NO_SIZE})", "glm47"),
    _family("deepseek-v4.1", r"deepseek-?v4\.1", "deepseek_v41"),
    _family("deepseek-v4", r"deepseek-?v4", "deepseek_v4"),
    _family("deepseek-v3.1", r"deepseek-?v3\.(?:1|2-exp)", "deepseek_v31"),
    _family("deepseek-v3.2", r"deepseek-?v3\.2", "deepseek_v32"),
    _family("deepseek-v3", r"deepseek-?v3", "deepseek_v3"),
    _family("kimi-k3", r"kimi-?k3", "kimi_k3"),
    _family("kimi-k2", r"kimi-?k2", "kimi_k2"),
    _family("minimax-m3", r"minimax-?m3", "minimax_m3"),
    _family("minimax-m2", r"minimax-?m2", "minimax_m2"),
    _family("minimax-m1", r"minimax-?m1", "minimax_m1"),
    _family("functiongemma", r"functiongemma", "functiongemma"),
    _family("gemma4", rf"gemma-?4{_NO_SIZE}", "gemma4"),
    _family("phi4-mini", r"phi-?4-mini", "phi4_mini"),
    _family("granite4.2", rf"granite-?4\.[2-9]{_NO_SIZE}", *_XML),
    _family("granite4", rf"granite-?4{_NO_SIZE}", "hermes"),
    _family("granite3", r"granite-?3\.[1-3]", "granite3_1"),
    _family("granite3.0", r"granite-?3\.0", "granite3_0"),
    _family("smollm2", r"smollm2", "granite3_1"),
    _family("lfm3", rf"lfm-?3{_NO_SIZE}", *_XML),
    _family("lfm2", r"lfm-?2", "lfm2"),
    _family("olmo3", rf"olmo-?3{_NO_SIZE}", "olmo3"),
    _family("seed-oss", r"seed-oss", "seed_oss"),
    _family("mimo", r"\bmimo-?v2", "mimo", "qwen3_xml"),
    _family("minicpm5", r"minicpm-?5", "minicpm5"),
    _family("step5", rf"\bstep-?5{_NO_SIZE}(?!k)", *_XML),
    _family("step3.5", r"\bstep-?3[.p][5-9]", *_XML),
    _family("step3", rf"\bstep-?3{_NO_SIZE}(?!k)", "step3"),
    _family("laguna", r"laguna", *_ARG_KEY),
    _family("ling3", rf"\bling-?3{_NO_SIZE}", *_ARG_KEY),
    _family("spark2.5", r"\bspark-?x?2[.-]5", *_ARG_KEY),
    _family("cohere4", r"command-a-plus|north-mini", "cohere"),
    _family("cohere3", r"command-a\b|command-r7b", "cohere"),
    _family("solar-open", r"solar-open", "solar_open"),
    _family("apertus", r"apertus", "apertus"),
    _family("hunyuan-a13b", r"hunyuan-a13b", "tool_calls_array"),
    _family("jamba", r"jamba", "tool_calls_array"),
    _family("longcat", r"longcat-flash", "longcat"),
    _family("internlm", r"internlm-?2", "internlm"),
    _family("gigachat3", r"gigachat-?3(?!\.[5-9])", "gigachat3", "gigachat3_1"),
)


def find_family(model: str) -> ModelFamily | None:
    """Return the family that a model's name suggests. Its last part counts most: the rest may name a folder."""
    name = re.sub(r"[_ ]", "-", model[-_MAX_NAME:].lower())
    for part in (name.rpartition("/")[2], name):
        for family in MODEL_FAMILIES:
            if re.search(family.pattern, part):
                return family
    return None
