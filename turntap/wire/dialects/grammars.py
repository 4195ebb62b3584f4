"""The bodies that dialects share: each is one of a few grammars, with its own inner tags."""

import re

from turntap.wire.dialects.announced import Announced
from turntap.wire.dialects.attributes import CALL_TAGS, Attributes
from turntap.wire.dialects.body import Headed
from turntap.wire.dialects.cursor import NAME
from turntap.wire.dialects.objects import Objects
from turntap.wire.dialects.pythonic import Pythonic
from turntap.wire.dialects.react import Labelled, React
from turntap.wire.dialects.strings import Syntax
from turntap.wire.dialects.tags import Nested, Pairs, ToolTag

MINIMAX = "]<]minimax[>["
_KEY = r"([^<>\"'\n]{1,200}+)"


def spelling(marker: str) -> str:
    """A pattern for a marker. Clients flatten wide characters, and Hunyuan adds a suffix to its tags."""
    pattern = re.escape(marker).replace("｜", "[｜|]").replace("▁", "[▁_]")
    return pattern[:-1] + r"(?::\w{1,32})?>" if re.fullmatch(r"</?\w+>", marker) else pattern


def _invoke(prefix: str, verbatim: bool = False, before: str = "") -> Pairs:
    return Pairs(
        rf"""{before}<{prefix}invoke\s++name=["']?({NAME})["']?\s*+>""",
        rf"</{prefix}invoke>",
        rf"""<{prefix}parameter\s++name=["']?{_KEY}["']?[^<>]{{0,80}}+>""",
        rf"</{prefix}parameter>",
        mark=rf"<{prefix}invoke\s++name=",
        verbatim=verbatim,
    )


def _keyed(stem: str) -> Pairs:
    key, value, kind = (f"{stem}_{part}>" for part in ("key", "value", "type"))
    separator, opening = spelling("<tool_sep>"), spelling("<" + key)
    return Pairs(
        rf"({NAME})(?:\s*+{separator}|(?=\s*+(?:{opening}|</[\w|]*tool_call)))",
        "",
        rf"{opening}{_KEY}{spelling('</' + key)}\s*+"
        rf"(?:{spelling('<' + kind)}\w*+{spelling('</' + kind)}\s*+)?{spelling('<' + value)}",
        spelling("</" + value),
        joint=f"{opening}|{separator}",
        verbatim=True,
    )


OBJECT = Objects(r"\{")
ARRAY = Objects(r"\[(?=\s*+(?:\{|\Z))")
PYTHON = Pythonic()
REACT = React("Action", r"Action(?: ?\d+)?[ _][Ii]nput")
QWEN_AGENT = React("✿FUNCTION✿", "✿ARGS✿", cues=["✿FUNCTION✿:"])
LABELLED = Labelled(
    ("Tool", "Tool call", "Tool Call", "Tool name", "Tool Name", "TOOL", "TOOL_CALL", "Action", "ACTION"),
    "(?i:arguments|args|tool[ _]input)",
)
ANNOUNCED = Announced()
ATTRIBUTES = Attributes()
TOOL_TAG = ToolTag()

_SEP = spelling("<｜tool▁sep｜>")
_KIMI_SEP = r"<\|tool_call_argument_begin\|>"
NAME_JSON = Headed(rf"(?:function(?=\w++\n`))?({NAME})(?::\d++)?:?(?=\s*+(?:```\w*+\s*+)?\{{)")
MISTRAL = Headed(rf"({NAME})(?:\[CALL_ID\]\w++)?\s*+\[ARGS\]", joint=r"\[ARGS\]")
DEEPSEEK_V3 = Headed(rf"function{_SEP}({NAME})")
DEEPSEEK_V31 = Headed(rf"({NAME})\s*+{_SEP}(?!\w|<steptml)", joint=_SEP)
KIMI = Headed(rf"({NAME})(?::\d++)?\s*+{_KIMI_SEP}", joint=_KIMI_SEP)
PLAMO = Headed(
    rf"<\|plamo:begin_tool_name:plamo\|>({NAME})<\|plamo:end_tool_name:plamo\|>\s*+"
    r"<\|plamo:begin_tool_arguments:plamo\|>(?:<\|plamo:constrain\|>json)?(?:<\|plamo:msg\|>)?",
    r"<\|plamo:end_tool_arguments:plamo\|>",
    mark=r"<\|plamo:begin_tool_name",
)
NAME_TAG = Headed(rf"<(?:tool_)?name>\s*+({NAME})\s*+</(?:tool_)?name>\s*+<arguments>", "</arguments>")
GEMMA = Headed(rf"call:({NAME})(?=\s*+[{{<])", mark=rf"call:{NAME}\{{", syntax=Syntax.GEMMA)

FUNCTION = Pairs(
    rf"""<function=["']?({NAME})["']?(?:\s*+>|(?=\{{))""",
    "</function>",
    rf"""<parameter=["']?{_KEY}["']?>""",
    "</parameter>",
    mark="<function=",
)
_MINICPM_GOES_ON = r"(?=\s*+(?:<param|</function>|\{|[</a-z]*+\Z))"
MINICPM = Pairs(
    rf'<function name="({NAME})">{_MINICPM_GOES_ON}',
    "</function>",
    rf'<param(?:eter)? name="{_KEY}">',
    "</param(?:eter)?>",
    mark=rf'<function name=(?="?[^"]{{0,200}}+"?\Z|"[^"]{{0,200}}+">{_MINICPM_GOES_ON})',
)
_CALL_TAG = f"(?:{'|'.join(CALL_TAGS)})"
_ID = r"""(?: id=["'][^"'<>]{0,128}+["'])?"""
NAMED_TAG = Pairs(
    rf"""<{_CALL_TAG}{_ID} name=["']({NAME})["']{_ID}\s*+>(?:\s*+<arguments>)?""",
    rf"(?:</arguments>\s*+)?</{_CALL_TAG}>",
    rf'<param(?:eter)? name="{_KEY}"[^<>]{{0,80}}+>',
    "</param(?:eter)?>",
    mark=rf"""<{_CALL_TAG}{_ID} name=["']{NAME}["']{_ID}\s*+>""",
)
ARG_KEY = _keyed("arg")
PARAM_KEY = _keyed("param")
IFM_KEY = _keyed("ifm|arg")
INVOKE = _invoke("")
STEPTML = _invoke("steptml:", before=rf"(?:function{_SEP}\s*+)?")
ATEM = _invoke("atem:")
DSML = _invoke("[｜|]DSML[｜|] ?", verbatim=True)
GCML = _invoke("[｜|]GCML[｜|]", verbatim=True)
KIMI_K3 = Pairs(
    rf'<\|open\|>call tool="({NAME})"[^<>]{{0,80}}+<\|sep\|>',
    r"<\|close\|>call<\|sep\|>",
    rf'<\|open\|>argument key="{_KEY}"[^<>]{{0,80}}+<\|sep\|>',
    r"<\|close\|>argument<\|sep\|>",
    mark=r"<\|open\|>call",
    verbatim=True,
)
_CHANNEL = r"(?:(?:<\|channel\|>)?(?:commentary|analysis)\s*+)?"
ADDRESSED = Pairs(
    rf"{_CHANNEL}to=({NAME})\s*+{_CHANNEL}(?:<\|constrain\|>\s*+)?(?:json|xml|code)?\s*+"
    r"(?:<\|message\|>|(?=\{))",
    "",
    rf'<rfl:parameter name="{_KEY}">',
    "</rfl:parameter>",
    mark=rf"<\|channel\|>\w++\s++to=|to=functions\.|to={NAME}\s*+(?:json|xml)?<\|",
)
MINIMAX_TAGS = Nested(
    rf'{re.escape(MINIMAX)}<invoke name="({NAME})">',
    rf"{re.escape(MINIMAX)}</invoke>",
    mark=rf"{re.escape(MINIMAX)}<invoke",
    prefix=MINIMAX,
)
