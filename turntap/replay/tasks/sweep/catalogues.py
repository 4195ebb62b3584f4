"""The settings of a sweep, and its cases: one for every size, axis and draw, each with its catalogue of tools."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from enum import StrEnum
from itertools import product
from pathlib import Path
from random import Random
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BeforeValidator, Field, field_validator

from turntap.errors import InputError
from turntap.replay.tasks.bench_settings import SuiteSettings
from turntap.replay.tasks.sweep.distractors import Distractor, generate_distractors, pad_tool, topic_words
from turntap.suites.case import SuiteCase, choose_cases
from turntap.suites.files import read_suite
from turntap.suites.judge import Judge
from turntap.suites.provider import Provider
from turntap.text import counted, one_line
from turntap.wire.types import Tool

_SPAN = re.compile(r"(?P<first>\d{1,4})(?::(?P<last>\d{1,4})(?::(?P<step>[1-9]\d{0,3}))?)?", re.ASCII)
BUILT_IN_CASES = Path(__file__).with_name("cases.jsonl")
MAX_TOOLS = 1000
MAX_REQUESTS, MAX_LISTINGS = 50_000, 2_000_000  # on one arm; a listing is one tool in one request


class ToolPosition(StrEnum):
    """Where the right tool stands among the distractors."""

    RANDOM = "random"
    FIRST = "first"
    MIDDLE = "middle"
    LAST = "last"


_SHARE_BEFORE = {ToolPosition.FIRST: 0.0, ToolPosition.MIDDLE: 0.5, ToolPosition.LAST: 1.0}


def _split_items(value: Any) -> list[Any]:
    """Return the items of one value, a list, or text with commas."""
    listed = value if isinstance(value, list | tuple) else [value]
    split = (re.findall(r"[^,\s]+", each) if isinstance(each, str) else [each] for each in listed)
    return [item for items in split for item in items]


def _parse_numbers(value: Any) -> list[int]:
    numbers: set[int] = set()
    for item in _split_items(value):
        span = _SPAN.fullmatch(str(item))
        if not span or int(span["first"]) > int(span["last"] or span["first"]):
            raise ValueError("give whole numbers as 5,10,20 or as FROM:TO:STEP")
        first, last, step = span.groups()
        numbers.update(range(int(first), int(last or first) + 1, int(step or 1)))
    return sorted(numbers)


_ITEMS, _NUMBERS = BeforeValidator(_split_items), BeforeValidator(_parse_numbers)
_NOT_EMPTY = Field(min_length=1)
_Size = Annotated[int, Field(ge=1, le=MAX_TOOLS)]
_NameLength = Annotated[int, Field(le=64)]  # OpenAI's limit


class SweepSettings(SuiteSettings):
    """The keys of a sweep's file, each a flag. A length of 0 leaves the text as it is written."""

    run: str | None = None  # an earlier sweep to print
    sizes: Annotated[tuple[_Size, ...], _NOT_EMPTY, _NUMBERS] = tuple(range(5, 46, 5))
    description_length: Annotated[tuple[Annotated[int, Field(le=2000)], ...], _NOT_EMPTY, _NUMBERS] = (0,)
    name_length: Annotated[tuple[_NameLength, ...], _NOT_EMPTY, _NUMBERS] = (0,)
    position: Annotated[tuple[ToolPosition, ...], _NOT_EMPTY, _ITEMS] = (ToolPosition.RANDOM,)
    repeat: int = Field(default=3, ge=1, le=1000)
    reuse_prefix: bool = False
    distractors: Path | None = None
    hold: float | None = None
    judge: Judge | None = None
    format: Literal["table", "markdown", "md", "json", "jsonl", "csv"] = "table"

    @property
    def chosen_judge(self) -> Judge | None:
        """The judge that was asked for, by name or by giving a provider."""
        return self.judge or (Judge.EXECUTION if self.provider else None)

    @field_validator("hold")
    @classmethod
    def _check_hold(cls, hold: float | None) -> float | None:
        if hold is not None and not 1 < hold < 100:
            raise ValueError("give a percentage above 1 and below 100, such as 75")
        return hold


class _CaseDraw(NamedTuple):
    """A case's tools in one draw. Each size takes its distractors from the front, so sizes nest."""

    case: SuiteCase
    number: int
    right: list[Tool]
    wrong: list[Tool]
    share_before: float  # of the distractors, where the position is random


class _CurveAxes(NamedTuple):
    """What stays the same along one curve. The fields are stored as labels."""

    description_length: int
    name_length: int
    position: ToolPosition


def select_sweep_cases(sweep: SweepSettings, warn: Callable[[str], None]) -> list[SuiteCase]:
    """Return the suite's single-turn cases that have a right tool, or a sample of them."""
    path = sweep.suite or BUILT_IN_CASES
    cases = read_suite(path).cases
    usable = [case for case in cases if case.expected and not case.multi_turn]
    if not usable:
        raise InputError(f"{path} has no single-turn case that expects a call. Name a suite that has.")
    if len(usable) < len(cases):
        warn(f"Leaving out {counted(len(cases) - len(usable), 'case')} with several turns or no right tool.")
    return choose_cases(usable, (), sweep.sample, sweep.seed)


def check_provider(cases: Sequence[SuiteCase], provider: Provider) -> None:
    """Refuse a provider that has none of the right tools, before anything is sent."""
    if not any(call.name in provider.schemas for case in cases for call in case.expected or ()):
        raise InputError(
            f"The provider {provider.name} has none of these cases' tools. Give its own --suite."
        )


def expand_cases(
    cases: Sequence[SuiteCase], sweep: SweepSettings, own_tools: Sequence[Tool] = ()
) -> list[SuiteCase]:
    """Return all the sweep's cases, in the order in which to send them. `own_tools` replace the distractors."""
    all_axes = list(product(sweep.description_length, sweep.name_length, dict.fromkeys(sweep.position)))
    requests_per_size = len(cases) * sweep.repeat * len(all_axes)
    requests, listings = requests_per_size * len(sweep.sizes), requests_per_size * sum(sweep.sizes)
    if requests > MAX_REQUESTS or listings > MAX_LISTINGS:
        raise InputError(
            f"That is {requests:,} requests listing {listings:,} tools, and the limits are {MAX_REQUESTS:,} "
            f"and {MAX_LISTINGS:,}. Give fewer --sizes, or take a --sample."
        )
    pool = [Distractor(tool) for tool in own_tools] or generate_distractors(str(sweep.seed))
    pool = list({each.tool.name: each for each in pool}.values())
    draws = [_draw_tools(case, n, pool, sweep) for n in range(1, sweep.repeat + 1) for case in cases]
    expanded = []
    for axes in all_axes:
        curve = list(_make_curve(draws, sweep.sizes, _CurveAxes(*axes)))
        if sweep.reuse_prefix:  # so each request begins as much like the one before as it can
            curve.sort(key=lambda case: [tool.name for tool in case.tools])
        expanded += curve
    return expanded


def _draw_tools(case: SuiteCase, number: int, pool: Sequence[Distractor], sweep: SweepSettings) -> _CaseDraw:
    """Shuffle the distractors for a case, leaving out any on its own topic."""
    wanted, taken = {call.name for call in case.expected or ()}, {tool.name for tool in case.tools}
    right, name = [tool for tool in case.tools if tool.name in wanted], one_line(case.id, 60)
    if len(right) > sweep.sizes[0]:
        raise InputError(f"Case {name} needs {len(right)} tools. Begin --sizes at {len(right)} or more.")
    questions = [str(message.get("content")) for message in case.messages]
    topic = topic_words([*questions, *wanted, *(tool.description for tool in right)])
    random = Random(f"{sweep.seed} {number} {case.id}")
    shuffled = (Random(f"{sweep.seed} {number}") if sweep.reuse_prefix else random).sample(pool, len(pool))
    wrong = [tool for tool in case.tools if tool.name not in wanted]
    wrong += [each.tool for each in shuffled if each.tool.name not in taken and topic.isdisjoint(each.topic)]
    available = len(right) + len(wrong)
    if available < sweep.sizes[-1]:
        raise InputError(
            f"There are only {counted(available, 'tool')} for case {name}. "
            f"End --sizes at {available:,}, or give more with --distractors."
        )
    return _CaseDraw(case, number, right, wrong[: sweep.sizes[-1]], random.random())


def _make_curve(draws: Sequence[_CaseDraw], sizes: Sequence[int], axes: _CurveAxes) -> Iterator[SuiteCase]:
    padded: dict[int, Tool] = {}  # by identity: two cases may have different tools of one name

    def pad(tool: Tool) -> Tool:
        if id(tool) not in padded:
            padded[id(tool)] = pad_tool(tool, axes.name_length, axes.description_length)
        return padded[id(tool)]

    axis_labels = axes._asdict() | {"position": axes.position.value}
    lengths = {"text": axes.description_length, "name": axes.name_length}
    length_names = [f"{word}-{length}" for word, length in lengths.items() if length]
    for size, draw in product(sizes, draws):
        wrong = draw.wrong[: size - len(draw.right)]
        index = min(int(_SHARE_BEFORE.get(axes.position, draw.share_before) * (len(wrong) + 1)), len(wrong))
        names = {tool.name: pad(tool).name for tool in draw.right}
        label = {"size": size, "draw": draw.number, "place": index + 1, **axis_labels}
        yield replace(
            draw.case,
            tools=[pad(tool) for tool in (*wrong[:index], *draw.right, *wrong[index:])],
            expected=[replace(call, name=names[call.name]) for call in draw.case.expected or ()],
            labels={**draw.case.labels, "sweep": label},
            variant="/".join([f"{size}-tools", *length_names, axes.position, f"draw-{draw.number}"]),
        )
