"""Expands each case of a sweep into one for every size, axis and draw, with its catalogue of tools."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

from turntap.errors import InputError
from turntap.replay.tasks.sweep.distractors import Distractor, generate_distractors, pad_tool, topic_words
from turntap.replay.tasks.sweep.settings import SweepSettings, ToolPosition
from turntap.suites.case import SuiteCase, choose_cases
from turntap.suites.files import read_suite
from turntap.text import counted, one_line
from turntap.wire.types import Tool

BUILT_IN_CASES = Path(__file__).with_name("cases.jsonl")
MAX_REQUESTS, MAX_LISTINGS = 50_000, 2_000_000  # on one arm; a listing is one tool in one request
_SHARE_BEFORE = {ToolPosition.FIRST: 0.0, ToolPosition.MIDDLE: 0.5, ToolPosition.LAST: 1.0}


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
    cases = read_suite("starter" if str(path) == "starter" else path).cases
    usable = [case for case in cases if case.expected and not case.multi_turn]
    if not usable:
        raise InputError(f"{path} has no single-turn case that expects a call. Name a suite that has.")
    if len(usable) < len(cases):
        warn(f"Leaving out {counted(len(cases) - len(usable), 'case')} with several turns or no right tool.")
    return choose_cases(usable, (), sweep.sample, sweep.seed)


def expand_cases(
    cases: Sequence[SuiteCase], sweep: SweepSettings, own_tools: Sequence[Tool] = ()
) -> list[SuiteCase]:
    """Return all the sweep's cases, in the order in which to send them. `own_tools` replace the distractors."""
    all_axes = list(product(sweep.description_length, sweep.name_length, dict.fromkeys(sweep.position)))
    _check_limits(len(cases) * sweep.repeat * len(all_axes), sweep.sizes)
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


def _check_limits(requests_per_size: int, sizes: Sequence[int]) -> None:
    requests, listings = requests_per_size * len(sizes), requests_per_size * sum(sizes)
    if requests > MAX_REQUESTS or listings > MAX_LISTINGS:
        raise InputError(
            f"That is {requests:,} requests listing {listings:,} tools, and the limits are {MAX_REQUESTS:,} "
            f"and {MAX_LISTINGS:,}. Give fewer --sizes, or take a --sample."
        )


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
