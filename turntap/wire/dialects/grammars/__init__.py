"""The grammars that the table of dialects refers to. Each is a class from this package, given its own tags."""

import re

from turntap.wire.dialects.cursor import NAME
from turntap.wire.dialects.grammars.attributes import CALL_TAGS, TagAttributes
from turntap.wire.dialects.grammars.base import NameFirst
from turntap.wire.dialects.grammars.json_objects import JsonObjects
from turntap.wire.dialects.grammars.pythonic import CallingTool, Pythonic
from turntap.wire.dialects.grammars.react import LabelledLines, React
from turntap.wire.dialects.grammars.tags import KeyValueTags, NestedTags, ToolTag
from turntap.wire.dialects.literals import Syntax

_MINIMAX = "]<]minimax[>["
_KEY = r"([^<>\"'\n]{1,200}+)"


def marker_pattern(marker: str) -> str:
    """Return a pattern for a marker. Clients flatten wide characters, and Hunyuan adds a suffix to its tags."""
    pattern = re.escape(marker).replace("｜", "[｜|]").replace("▁", "[▁_]")
    return pattern[:-1] + r"(?::\w{1,32})?>" if re.fullmatch(r"</?\w+>", marker) else pattern


def _invoke_tags(prefix: str, verbatim: bool = False, before: str = "") -> KeyValueTags:
    return KeyValueTags(
        rf"""{before}<{prefix}invoke\s++name=["']?({NAME})["']?\s*+>""",
        rf"</{prefix}invoke>",
        rf"""<{prefix}parameter\s++name=["']?{_KEY}["']?[^<>]{{0,80}}+>""",
        rf"</{prefix}parameter>",
        mark=rf"<{prefix}invoke\s++name=",
        verbatim=verbatim,
    )


def _key_value_tags(stem: str) -> KeyValueTags:
    key, value, kind = (f"{stem}_{part}>" for part in ("key", "value", "type"))
    separator, opening = marker_pattern("<tool_sep>"), marker_pattern("<" + key)
    return KeyValueTags(
        rf"({NAME})(?:\s*+{separator}|(?=\s*+(?:{opening}|</[\w|]*tool_call)))",
        "",
        rf"{opening}{_KEY}{marker_pattern('</' + key)}\s*+"
        rf"(?:{marker_pattern('<' + kind)}\w*+{marker_pattern('</' + kind)}\s*+)?{marker_pattern('<' + value)}",
        marker_pattern("</" + value),
        name_end=f"{opening}|{separator}",
        verbatim=True,
    )


OBJECT = JsonObjects(r"\{")
ARRAY = JsonObjects(r"\[(?=\s*+(?:\{|\Z))")
PYTHON = Pythonic()
REACT = React("Action", r"Action(?: ?\d+)?[ _][Ii]nput")
QWEN_AGENT = React("✿FUNCTION✿", "✿ARGS✿", cues=["✿FUNCTION✿:"])
LABELLED = LabelledLines(
    ("Tool", "Tool call", "Tool Call", "Tool name", "Tool Name", "TOOL", "TOOL_CALL", "Action", "ACTION"),
    "(?i:arguments|args|tool[ _]input)",
)
CALLING_TOOL = CallingTool()
ATTRIBUTES = TagAttributes()
TOOL_TAG = ToolTag()

_SEP = marker_pattern("<｜tool▁sep｜>")
_KIMI_SEP = r"<\|tool_call_argument_begin\|>"
NAME_JSON = NameFirst(rf"(?:function(?=\w++\n`))?({NAME})(?::\d++)?:?(?=\s*+(?:```\w*+\s*+)?\{{)")
MISTRAL = NameFirst(rf"({NAME})(?:\[CALL_ID\]\w++)?\s*+\[ARGS\]", name_end=r"\[ARGS\]")
DEEPSEEK_V3 = NameFirst(rf"function{_SEP}({NAME})")
DEEPSEEK_V31 = NameFirst(rf"({NAME})\s*+{_SEP}(?!\w|<steptml)", name_end=_SEP)
KIMI = NameFirst(rf"({NAME})(?::\d++)?\s*+{_KIMI_SEP}", name_end=_KIMI_SEP)
PLAMO = NameFirst(
    rf"<\|plamo:begin_tool_name:plamo\|>({NAME})<\|plamo:end_tool_name:plamo\|>\s*+"
    r"<\|plamo:begin_tool_arguments:plamo\|>(?:<\|plamo:constrain\|>json)?(?:<\|plamo:msg\|>)?",
    r"<\|plamo:end_tool_arguments:plamo\|>",
    mark=r"<\|plamo:begin_tool_name",
)
NAME_TAG = NameFirst(rf"<(?:tool_)?name>\s*+({NAME})\s*+</(?:tool_)?name>\s*+<arguments>", "</arguments>")
GEMMA = NameFirst(rf"call:({NAME})(?=\s*+[{{<])", mark=rf"call:{NAME}\{{", syntax=Syntax.GEMMA)

FUNCTION = KeyValueTags(
    rf"""<function=["']?({NAME})["']?(?:\s*+>|(?=\{{))""",
    "</function>",
    rf"""<parameter=["']?{_KEY}["']?>""",
    "</parameter>",
    mark="<function=",
)
_MINICPM_CONTINUES = r"(?=\s*+(?:<param|</function>|\{|[</a-z]*+\Z))"
MINICPM = KeyValueTags(
    rf'<function name="({NAME})">{_MINICPM_CONTINUES}',
    "</function>",
    rf'<param(?:eter)? name="{_KEY}">',
    "</param(?:eter)?>",
    mark=rf'<function name=(?="?[^"]{{0,200}}+"?\Z|"[^"]{{0,200}}+">{_MINICPM_CONTINUES})',
)
_CALL_TAG = f"(?:{'|'.join(CALL_TAGS)})"
_ID = r"""(?: id=["'][^"'<>]{0,128}+["'])?"""
NAMED_TAG = KeyValueTags(
    rf"""<{_CALL_TAG}{_ID} name=["']({NAME})["']{_ID}\s*+>(?:\s*+<arguments>)?""",
    rf"(?:</arguments>\s*+)?</{_CALL_TAG}>",
    rf'<param(?:eter)? name="{_KEY}"[^<>]{{0,80}}+>',
    "</param(?:eter)?>",
    mark=rf"""<{_CALL_TAG}{_ID} name=["']{NAME}["']{_ID}\s*+>""",
)
ARG_KEY = _key_value_tags("arg")
PARAM_KEY = _key_value_tags("param")
IFM_KEY = _key_value_tags("ifm|arg")
INVOKE = _invoke_tags("")
STEPTML = _invoke_tags("steptml:", before=rf"(?:function{_SEP}\s*+)?")
ATEM = _invoke_tags("atem:")
DSML = _invoke_tags("[｜|]DSML[｜|] ?", verbatim=True)
GCML = _invoke_tags("[｜|]GCML[｜|]", verbatim=True)
KIMI_K3 = KeyValueTags(
    rf'<\|open\|>call tool="({NAME})"[^<>]{{0,80}}+<\|sep\|>',
    r"<\|close\|>call<\|sep\|>",
    rf'<\|open\|>argument key="{_KEY}"[^<>]{{0,80}}+<\|sep\|>',
    r"<\|close\|>argument<\|sep\|>",
    mark=r"<\|open\|>call",
    verbatim=True,
)
_CHANNEL = r"(?:(?:<\|channel\|>)?(?:commentary|analysis)\s*+)?"
ADDRESSED = KeyValueTags(
    rf"{_CHANNEL}to=({NAME})\s*+{_CHANNEL}(?:<\|constrain\|>\s*+)?(?:json|xml|code)?\s*+"
    r"(?:<\|message\|>|(?=\{))",
    "",
    rf'<rfl:parameter name="{_KEY}">',
    "</rfl:parameter>",
    mark=rf"<\|channel\|>\w++\s++to=|to=functions\.|to={NAME}\s*+(?:json|xml)?<\|",
)
MINIMAX_TAGS = NestedTags(
    rf'{re.escape(_MINIMAX)}<invoke name="({NAME})">',
    rf"{re.escape(_MINIMAX)}</invoke>",
    mark=rf"{re.escape(_MINIMAX)}<invoke",
    prefix=_MINIMAX,
)
