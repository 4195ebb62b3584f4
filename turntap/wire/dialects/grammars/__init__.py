"""The grammars that the table of dialects refers to. Each is a class from this package, given its own tags."""

import re

from turntap.wire.dialects.cursor import NAME
from turntap.wire.dialects.grammars.attributes import CALL_TAGS, TagAttributes
from turntap.wire.dialects.grammars.base import NameFirst
from turntap.wire.dialects.grammars.json_objects import JsonObjects
from turntap.wire.dialects.grammars.nested_tags import NestedTags, ToolTag
from turntap.wire.dialects.grammars.pythonic import CallingTool, Pythonic
from turntap.wire.dialects.grammars.react import LabelledLines, React
from turntap.wire.dialects.grammars.tags import KeyValueTags
from turntap.wire.dialects.literals import Syntax
from turntap.wire.dialects.spelling import marker_pattern

_KEY = r"([^<>\"'\n]{1,200}+)"
_QUOTED_KEY = r'([^"\n]{1,200}+)'


def _invoke_tags(*prefixes: str, verbatim: bool = False, before: str = "") -> KeyValueTags:
    prefix = f"(?:{'|'.join(map(marker_pattern, prefixes))})"
    head = rf"""{before}<{prefix}invoke\s++name=["']?({NAME})["']?\s*+/?>"""
    pair = rf"""<{prefix}parameter\s++name=["']?{_KEY}["']?[^<>]{{0,80}}+>"""
    mark = rf"<{prefix}invoke\s++name="
    ends = [f"</{each}invoke>" for each in prefixes]
    return KeyValueTags(head, ends, pair, f"</{prefix}parameter>", mark, verbatim=verbatim)


def _key_value_tags(stem: str) -> KeyValueTags:
    key, value, kind = (f"{stem}_{part}>" for part in ("key", "value", "type"))
    separator, opening = marker_pattern("<tool_sep>"), marker_pattern("<" + key)
    head = rf"({NAME})(?:\s*+{separator}|(?=\s*+(?:{opening}|</[\w|]*tool_call)))"
    type_tags = rf"(?:{marker_pattern('<' + kind)}\w*+{marker_pattern('</' + kind)}\s*+)?"
    pair = rf"{opening}{_KEY}{marker_pattern('</' + key)}\s*+{type_tags}{marker_pattern('<' + value)}"
    grammar = KeyValueTags(head, (), pair, marker_pattern("</" + value), verbatim=True)
    grammar.name_end = f"{opening}|{separator}"
    grammar.name_alone = True
    return grammar


OBJECT = JsonObjects(r"\{")
ARRAY = JsonObjects(r"\[(?=\s*+(?:\{|\Z))")
PYTHON = Pythonic()
REACT = React("Action", r"Action(?: ?\d+)?[ _][Ii]nput")
QWEN_AGENT = React("✿FUNCTION✿", "✿ARGS✿", cues=["✿FUNCTION✿:"])
_TOOL_LABELS = ("Tool", "Tool call", "Tool Call", "Tool name", "Tool Name", "TOOL", "TOOL_CALL")
LABELLED = LabelledLines((*_TOOL_LABELS, "Action", "ACTION"), "(?i:arguments|args|tool[ _]input)")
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
    ["<|plamo:end_tool_arguments:plamo|>"],
    mark=r"<\|plamo:begin_tool_name",
)
_SOLAR_NAME = r"<\|tool_call:name\|>"
SOLAR = NameFirst(rf"[\w-]{{0,128}}+{_SOLAR_NAME}({NAME})\s*+<\|tool_call:args\|>", name_end=_SOLAR_NAME)
_NAME_TAG_HEAD = rf"<(?:tool_)?name>\s*+({NAME})\s*+</(?:tool_)?name>\s*+<arguments\s?/?>"
NAME_TAG = NameFirst(_NAME_TAG_HEAD, ["</arguments>"])
GEMMA = NameFirst(rf"call:({NAME})(?=\s*+[{{<])", mark=rf"call:{NAME}\{{", syntax=Syntax.GEMMA)

_FUNCTION_HEAD = rf"""<function=["']?({NAME})["']?(?:\s*+/?>|(?=\{{))"""
_FUNCTION_PAIR = rf"""<parameter=["']?{_KEY}["']?>"""
FUNCTION = KeyValueTags(_FUNCTION_HEAD, ["</function>"], _FUNCTION_PAIR, "</parameter>", mark="<function=")
_MINICPM_CONTINUES = r"(?=\s*+(?:<param|</function>|\{|[</a-z]*+\Z))"
_MINICPM_HEAD = rf'<function name="({NAME})">{_MINICPM_CONTINUES}'
_MINICPM_PAIR = rf'<param(?:eter)? name="{_QUOTED_KEY}"\s?/?>'
_MINICPM_MARK = rf'<function name=(?="?[^"]{{0,200}}+"?\Z|"[^"]{{0,200}}+">{_MINICPM_CONTINUES})'
MINICPM = KeyValueTags(
    _MINICPM_HEAD, ["</function>"], _MINICPM_PAIR, "</param(?:eter)?>", _MINICPM_MARK, escaped=True
)
_CALL_TAG = f"(?:{'|'.join(CALL_TAGS)})"
_ID = r"""(?: id=["'][^"'<>]{0,128}+["'])?"""
_NAMED_HEAD = rf"""<{_CALL_TAG}{_ID} name=["']({NAME})["']{_ID}\s*+>(?:\s*+<arguments\s?/?>)?"""
_NAMED_ENDS = [f"</{tag}>" for tag in ("arguments", *CALL_TAGS)]
_NAMED_PAIR = rf'<param(?:eter)? name="{_QUOTED_KEY}"[^<>]{{0,80}}+>'
_NAMED_MARK = rf"""<{_CALL_TAG}{_ID} name=["']{NAME}["']{_ID}\s*+>"""
NAMED_TAG = KeyValueTags(_NAMED_HEAD, _NAMED_ENDS, _NAMED_PAIR, "</param(?:eter)?>", _NAMED_MARK)
ARG_KEY = _key_value_tags("arg")
PARAM_KEY = _key_value_tags("param")
IFM_KEY = _key_value_tags("ifm|arg")
INVOKE = _invoke_tags("")
STEPTML = _invoke_tags("steptml:", before=rf"(?:function{_SEP}\s*+)?")
ATEM = _invoke_tags("atem:")
DSML = _invoke_tags("｜DSML｜", "｜DSML｜ ", verbatim=True)
GCML = _invoke_tags("｜GCML｜", verbatim=True)
_K3_HEAD = rf'<\|open\|>call tool="{_QUOTED_KEY}"[^<>]{{0,80}}+<\|sep\|>'
_K3_PAIR = rf'<\|open\|>argument key="{_QUOTED_KEY}"[^<>]{{0,80}}+<\|sep\|>'
_K3_ENDS, _K3_PAIR_END = ["<|close|>call<|sep|>"], r"<\|close\|>argument<\|sep\|>"
KIMI_K3 = KeyValueTags(_K3_HEAD, _K3_ENDS, _K3_PAIR, _K3_PAIR_END, mark=r"<\|open\|>call", verbatim=True)
_CHANNEL = r"(?:(?:<\|channel\|>)?(?:commentary|analysis)\s*+)?"
_CONTENT_TYPE = r"(?:<\|constrain\|>\s*+)?(?:json|xml|code)?"
_ADDRESS = rf"{_CHANNEL}to=({NAME})\s*+{_CHANNEL}{_CONTENT_TYPE}\s*+(?:<\|message\|>|(?=\{{))"
_ADDRESS_MARK = rf"<\|channel\|>\w++\s++to=|to=functions\.|to={NAME}\s*+(?:json|xml)?<\|"
ADDRESSED = KeyValueTags(_ADDRESS, (), rf'<rfl:parameter name="{_KEY}">', "</rfl:parameter>", _ADDRESS_MARK)
_MINIMAX = "]<]minimax[>["
_MINIMAX_CALL = re.escape(f"{_MINIMAX}<invoke")
_MINIMAX_HEAD = rf'{_MINIMAX_CALL} name="({NAME})"\s*+/?>'
MINIMAX_TAGS = NestedTags(_MINIMAX_HEAD, [f"{_MINIMAX}</invoke>"], _MINIMAX_CALL, _MINIMAX)
