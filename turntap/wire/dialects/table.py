"""The table of dialects: each one's grammar, the markers around it, and the parsers that read it.

Parser names are those of vLLM 0.35.0 and SGLang 1.0.1. Where two rows fit a text equally, the first names it.
"""

from dataclasses import dataclass

from turntap.wire.dialects import grammars as g
from turntap.wire.dialects.grammars.base import Grammar


@dataclass(frozen=True, slots=True)
class Dialect:
    """One way to write calls as text."""

    name: str
    title: str
    grammar: Grammar
    openers: str = ""  # the markers before a body, outermost first, one a line
    closers: str = ""  # those after it
    vllm: str = ""  # the name of the stack's parser for it, if it has one
    sglang: str = ""
    only_if: str = ""  # a pattern for the start of the body that sets this row apart from the next


_DEEPSEEK = "<｜tool▁calls▁begin｜>\n<｜tool▁call▁begin｜>", "<｜tool▁call▁end｜>\n<｜tool▁calls▁end｜>"
_DSML = "<｜DSML｜function_calls>", "</｜DSML｜function_calls>"

# fmt: off
DIALECTS = (
    # JSON objects that hold the name
    Dialect("hermes", "Hermes", g.OBJECT, "<tool_call>", "</tool_call>", vllm="hermes", sglang="hermes"),
    Dialect("longcat", "LongCat", g.OBJECT, "<longcat_tool_call>", "</longcat_tool_call>", vllm="longcat"),
    Dialect("llama3_python_tag", "Llama 3 python tag", g.OBJECT, "<|python_tag|>", vllm="llama3_json", sglang="llama3"),
    Dialect("mistral_array", "Mistral array", g.ARRAY, "[TOOL_CALLS]", vllm="mistral", sglang="mistral"),
    Dialect("granite3_0", "Granite 3.0", g.ARRAY, "<|tool_call|>", vllm="granite"),
    Dialect("granite3_1", "Granite 3.1", g.ARRAY, "<tool_call>", vllm="granite"),
    Dialect("granite_20b_fc", "Granite 20B", g.OBJECT, "<function_call>", vllm="granite-20b-fc"),
    Dialect("phi4_mini", "Phi-4-mini", g.ARRAY, "functools", vllm="phi4_mini_json"),
    Dialect("tool_calls_array", "Hunyuan A13B, Jamba", g.ARRAY, "<tool_calls>", "</tool_calls>", vllm="hunyuan_a13b"),
    Dialect("minimax_m1", "MiniMax M1", g.OBJECT, "<tool_calls>", "</tool_calls>"),
    Dialect("internlm", "InternLM2", g.OBJECT, "<|action_start|><|plugin|>", "<|action_end|>", vllm="internlm"),
    Dialect("interns1", "Intern-S1", g.OBJECT, "<|action_start|> <|plugin|>", "<|action_end|>", sglang="interns1"),
    Dialect("apertus", "Apertus", g.ARRAY, "<|tools_prefix|>", "<|tools_suffix|>", vllm="apertus",
            sglang="apertus2509"),
    Dialect("cohere", "Cohere Command", g.ARRAY, "<|START_ACTION|>", "<|END_ACTION|>",
            vllm="cohere_command3", sglang="cohere_command4"),
    Dialect("gigachat3", "GigaChat 3", g.OBJECT, "function call<|role_sep|>", vllm="gigachat3", sglang="gigachat3"),
    Dialect("gigachat3_1", "GigaChat 3.1", g.OBJECT, "<|function_call|>", vllm="gigachat3", sglang="gigachat3"),
    Dialect("inkling", "Inkling", g.OBJECT, "<|content_invoke_tool_json|>", "<|end_message|>",
            vllm="inkling", sglang="inkling"),
    Dialect("k2_horizon_json", "K2 Horizon JSON", g.OBJECT, "<ifm|tool_calls>\n<ifm|tool_call>",
            "</ifm|tool_call>\n</ifm|tool_calls>", vllm="k2_horizon", sglang="k2_horizon"),
    Dialect("dots_json", "dots JSON", g.OBJECT, "<dots_function_call>", "</dots_function_call>", vllm="dots",
            sglang="dots"),
    Dialect("lfm2_json", "LFM2 JSON", g.ARRAY, "<|tool_call_start|>", "<|tool_call_end|>", sglang="lfm2"),
    Dialect("nemotron_v2", "Nemotron Nano v2", g.ARRAY, "<TOOLCALL>", "</TOOLCALL>"),
    # JSON with no marker
    Dialect("envelope", "tool_calls envelope", g.OBJECT, only_if=r'\{\s*"tool_calls"'),
    Dialect("react_json", "ReAct JSON", g.OBJECT, only_if=r'\{\s*"action"'),
    Dialect("llama3_json", "Llama 3 JSON", g.OBJECT, vllm="llama3_json", sglang="llama3",
            only_if=r'\{[^{]{0,200}"parameters"'),
    Dialect("bare_json", "Bare JSON", g.OBJECT),
    Dialect("json_array", "JSON array", g.ARRAY, vllm="xlam"),
    Dialect("json_fenced", "Fenced JSON", g.OBJECT, "```json"),
    Dialect("json_array_fenced", "Fenced JSON array", g.ARRAY, "```json", vllm="xlam"),
    # A name, then its arguments as an object
    Dialect("mistral_args", "Mistral", g.MISTRAL, "[TOOL_CALLS]", vllm="mistral", sglang="mistral"),
    Dialect("mistral_compact", "Mistral compact", g.NAME_JSON, "[TOOL_CALLS]", vllm="mistral", sglang="mistral"),
    Dialect("deepseek_v3", "DeepSeek V3", g.DEEPSEEK_V3, *_DEEPSEEK, vllm="deepseek_v3", sglang="deepseekv3"),
    Dialect("deepseek_v31", "DeepSeek V3.1", g.DEEPSEEK_V31, *_DEEPSEEK, vllm="deepseek_v31", sglang="deepseekv31"),
    Dialect("kimi_k2", "Kimi K2", g.KIMI, "<|tool_calls_section_begin|>\n<|tool_call_begin|>",
            "<|tool_call_end|>\n<|tool_calls_section_end|>", vllm="kimi_k2", sglang="kimi_k2"),
    Dialect("solar_open", "Solar Open", g.SOLAR, "<|tool_calls|>\n<|tool_call:begin|>",
            "<|tool_call:end|>\n<|calls|>"),
    Dialect("beam", "Beam", g.ADDRESSED, vllm="beam", sglang="beam", only_if=r"[^{]{0,200}?(?:xml<\|message|<rfl:)"),
    Dialect("harmony", "Harmony", g.ADDRESSED, vllm="openai", sglang="gpt-oss"),
    Dialect("plamo3", "PLaMo 3", g.PLAMO,
            "<|plamo:begin_tool_requests:plamo|>\n<|plamo:begin_tool_request:plamo|>",
            "<|plamo:end_tool_request:plamo|>\n<|plamo:end_tool_requests:plamo|>", vllm="plamo3"),
    Dialect("gemma4", "Gemma 4", g.GEMMA, "<|tool_call>", "<tool_call|>", vllm="gemma4", sglang="gemma4"),
    Dialect("functiongemma", "FunctionGemma", g.GEMMA, "<start_function_call>", "<end_function_call>",
            vllm="functiongemma"),
    Dialect("function_json", "Function tag with JSON", g.FUNCTION, only_if=r"[^{>]{0,200}>?\s*\{"),
    Dialect("name_tag", "Name and arguments tags", g.NAME_TAG, "<tool_call>", "</tool_call>"),
    Dialect("name_json", "Name and JSON", g.NAME_JSON, only_if=r"(?!call:|Action)"),
    # Python
    Dialect("pythonic", "Pythonic", g.PYTHON, vllm="pythonic", sglang="pythonic"),
    Dialect("llama4_pythonic", "Llama 4 pythonic", g.PYTHON, "<|python_start|>", "<|python_end|>",
            vllm="llama4_pythonic", sglang="pythonic"),
    Dialect("olmo3", "Olmo 3", g.PYTHON, "<function_calls>", "</function_calls>", vllm="olmo3"),
    Dialect("lfm2", "LFM2", g.PYTHON, "<|tool_call_start|>", "<|tool_call_end|>", vllm="lfm2", sglang="lfm2"),
    Dialect("tool_code", "tool_code fence", g.PYTHON, "```tool_code"),
    # Tags around keys and values
    Dialect("mimo", "MiMo", g.FUNCTION, "<tool_call>", "</tool_call>", vllm="mimo", sglang="mimo",
            only_if=r"[^>]{0,200}>\s*<parameter=[^>]{0,200}>[^\r\n]"),
    Dialect("qwen3_xml", "Qwen3 XML", g.FUNCTION, "<tool_call>", "</tool_call>", vllm="qwen3_coder",
            sglang="qwen3_coder"),
    Dialect("seed_oss", "Seed-OSS", g.FUNCTION, "<seed:tool_call>", "</seed:tool_call>", vllm="seed_oss"),
    Dialect("zaya", "ZAYA", g.FUNCTION, "<zyphra_tool_call>", "</zyphra_tool_call>", vllm="zaya", sglang="zyphra_xml"),
    Dialect("glm45", "GLM-4.5", g.ARG_KEY, "<tool_call>", "</tool_call>", vllm="glm45", sglang="glm",
            only_if=r"[^\s<]{1,200}\n"),
    Dialect("glm47", "GLM-4.7", g.ARG_KEY, "<tool_call>", "</tool_call>", vllm="glm47", sglang="glm47"),
    Dialect("hunyuan_v3", "Hunyuan V3", g.ARG_KEY, "<tool_calls>\n<tool_call>",
            "</tool_call>\n</tool_calls>", vllm="hy_v3", sglang="hunyuan", only_if=r"[^<]{1,200}<tool_sep"),
    Dialect("hunyuan_v4", "Hunyuan V4", g.ARG_KEY, "<tool_calls>\n<tool_call>",
            "</tool_call>\n</tool_calls>", vllm="hy_v4", sglang="hunyuan"),
    Dialect("iquest", "IQuest Q1", g.ARG_KEY, "<iquest_tool_call>", "</iquest_tool_call>", sglang="iquest_q1"),
    Dialect("xing4", "Xing4", g.PARAM_KEY, "<tool_call>", "</tool_call>", sglang="xing4_0"),
    Dialect("k2_horizon_xml", "K2 Horizon XML", g.IFM_KEY, "<ifm|tool_calls>\n<ifm|tool_call>",
            "</ifm|tool_call>\n</ifm|tool_calls>", vllm="k2_horizon", sglang="k2_horizon"),
    Dialect("invoke_xml", "Invoke XML", g.INVOKE, "<function_calls>", "</function_calls>"),
    Dialect("minimax_m2", "MiniMax M2", g.INVOKE, "<minimax:tool_call>", "</minimax:tool_call>",
            vllm="minimax_m2", sglang="minimax-m2"),
    Dialect("minimax_m3", "MiniMax M3", g.MINIMAX_TAGS, "]<]minimax[>[<tool_call>",
            "]<]minimax[>[</tool_call>", vllm="minimax_m3", sglang="minimax-m3"),
    Dialect("dots", "dots", g.INVOKE, "<dots_function_call>", "</dots_function_call>", vllm="dots", sglang="dots"),
    Dialect("ernie55", "ERNIE 5.5", g.INVOKE, "<ernie:tool_call>", "</ernie:tool_call>", sglang="ernie55"),
    Dialect("step3", "Step 3", g.STEPTML, "<｜tool_calls_begin｜>\n<｜tool_call_begin｜>",
            "<｜tool_call_end｜>\n<｜tool_calls_end｜>", vllm="step3", sglang="step3"),
    Dialect("muse_atem", "Muse", g.ATEM, "<atem:function_calls>", "</atem:function_calls>", vllm="muse", sglang="muse"),
    Dialect("deepseek_v32_json", "DeepSeek V3.2 JSON", g.DSML, *_DSML, sglang="deepseekv32",
            only_if=r"[^>]{0,200}>\s*\{"),
    Dialect("deepseek_v32", "DeepSeek V3.2", g.DSML, *_DSML, vllm="deepseek_v32", sglang="deepseekv32"),
    Dialect("deepseek_v4", "DeepSeek V4", g.DSML, "<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>",
            vllm="deepseek_v4", sglang="deepseekv4"),
    Dialect("deepseek_v41", "DeepSeek V4.1", g.DSML, "<｜DSML｜ calls>", "</｜DSML｜ calls>",
            vllm="deepseek_v41", sglang="deepseekv41"),
    Dialect("gigachat_gcml", "GigaChat GCML", g.GCML, "<｜GCML｜tool_calls>", "</｜GCML｜tool_calls>",
            sglang="gigachat35"),
    Dialect("minicpm5", "MiniCPM5", g.MINICPM, vllm="minicpm5", sglang="minicpm5"),
    Dialect("kimi_k3", "Kimi K3", g.KIMI_K3, "<|open|>tools<|sep|>", "<|close|>tools<|sep|>", vllm="kimi_k3",
            sglang="kimi_k3"),
    # Forms that harnesses ask for in their prompts, or write in the history
    Dialect("labelled", "Tool and Arguments lines", g.LABELLED),
    Dialect("react", "ReAct", g.REACT),
    Dialect("qwen_agent", "Qwen-Agent", g.QWEN_AGENT),
    Dialect("calling_tool", "Calling tool, in brackets", g.CALLING_TOOL),
    Dialect("named_tag", "Tag with a name attribute", g.NAMED_TAG),
    Dialect("attribute_tag", "Tag with an arguments attribute", g.ATTRIBUTES),
    Dialect("tool_tag", "Tag named after the tool", g.TOOL_TAG),
)
# fmt: on

TITLES = {row.name: row.title for row in DIALECTS}
PARSERS = {
    row.name: {stack: parser for stack, parser in (("vllm", row.vllm), ("sglang", row.sglang)) if parser}
    for row in DIALECTS
}
