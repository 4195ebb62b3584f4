"""Each case once for every size, axis and draw, with its catalogue of tools."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from random import Random
from typing import NamedTuple

from turntap.errors import InputError
from turntap.replay.tasks.sweep.distractors import Distractor, generate_distractors, pad_tool, topic_words
from turntap.replay.tasks.sweep.settings import SweepSettings, ToolPosition
from turntap.suites import Case, choose
from turntap.suites.files import read_suite
from turntap.text import counted, one_line
from turntap.wire.types import Tool

BUILT_IN_CASES = Path(__file__).with_name("cases.jsonl")
MAX_REQUESTS, MAX_LISTINGS = 50_000, 2_000_000  # on one arm; a listing is one tool in one request
_SHARES = {ToolPosition.FIRST: 0.0, ToolPosition.MIDDLE: 0.5, ToolPosition.LAST: 1.0}


class _Hand(NamedTuple):
    """What a case is dealt in one draw. Each size takes its distractors from the front, so sizes nest."""

    case: Case
    draw: int
    right: list[Tool]
    wrong: list[Tool]
    share: float  # of the distractors that come first, where the position is random


def choose_cases(sweep: SweepSettings, warn: Callable[[str], None]) -> list[Case]:
    """The cases that have a right tool."""
    path = sweep.suite or BUILT_IN_CASES
    cases = read_suite("starter" if str(path) == "starter" else path).cases
    usable = [case for case in cases if case.expected and not case.multi_turn]
    if not usable:
        raise InputError(f"{path} has no single-turn case that expects a call. Name a suite that has.")
    if len(usable) < len(cases):
        warn(f"Leaving out {counted(len(cases) - len(usable), 'case')} with several turns or no right tool.")
    return choose(usable, (), sweep.sample, sweep.seed)


def expand_cases(cases: Sequence[Case], sweep: SweepSettings, own_tools: Sequence[Tool] = ()) -> list[Case]:
    """In the order in which to send them."""
    axes = list(product(sweep.description_length, sweep.name_length, dict.fromkeys(sweep.position)))
    _check_total(len(cases) * sweep.repeat * len(axes), sweep.sizes)
    pool = [Distractor(tool) for tool in own_tools] or generate_distractors(str(sweep.seed))
    pool = list({each.tool.name: each for each in pool}.values())
    hands = [_deal(case, draw, pool, sweep) for draw in range(1, sweep.repeat + 1) for case in cases]
    made = []
    for description_length, name_length, position in axes:
        curve = list(_curve(hands, sweep.sizes, description_length, name_length, position))
        if sweep.reuse_prefix:  # so each request begins as much like the one before as it can
            curve.sort(key=lambda case: [tool.name for tool in case.tools])
        made += curve
    return made


def _check_total(per_size: int, sizes: Sequence[int]) -> None:
    requests, listings = per_size * len(sizes), per_size * sum(sizes)
    if requests > MAX_REQUESTS or listings > MAX_LISTINGS:
        raise InputError(
            f"That is {requests:,} requests listing {listings:,} tools, and the limits are {MAX_REQUESTS:,} "
            f"and {MAX_LISTINGS:,}. Give fewer --sizes, or take a --sample."
        )


def _deal(case: Case, draw: int, pool: Sequence[Distractor], sweep: SweepSettings) -> _Hand:
    wanted, taken = {call.name for call in case.expected or ()}, {tool.name for tool in case.tools}
    right = [tool for tool in case.tools if tool.name in wanted]
    if len(right) > sweep.sizes[0]:
        raise InputError(
            f"Case {one_line(case.id, 60)} needs {len(right)} tools. Begin --sizes at {len(right)} or more."
        )
    asked = [str(message.get("content")) for message in case.messages]
    topic = topic_words([*asked, *wanted, *(tool.description for tool in right)])
    own = Random(f"{sweep.seed} {draw} {case.id}")
    shuffled = (Random(f"{sweep.seed} {draw}") if sweep.reuse_prefix else own).sample(pool, len(pool))
    wrong = [tool for tool in case.tools if tool.name not in wanted]
    wrong += [each.tool for each in shuffled if each.tool.name not in taken and topic.isdisjoint(each.topic)]
    if (most := len(right) + len(wrong)) < sweep.sizes[-1]:
        raise InputError(
            f"There are only {counted(most, 'tool')} for case {one_line(case.id, 60)}. "
            f"End --sizes at {most:,}, or give more with --distractors."
        )
    return _Hand(case, draw, right, wrong[: sweep.sizes[-1]], own.random())


def _curve(
    hands: Sequence[_Hand],
    sizes: Sequence[int],
    description_length: int,
    name_length: int,
    position: ToolPosition,
) -> Iterator[Case]:
    longer: dict[int, Tool] = {}  # by identity: two cases may have different tools of one name

    def pad(tool: Tool) -> Tool:
        if id(tool) not in longer:
            longer[id(tool)] = pad_tool(tool, name_length, description_length)
        return longer[id(tool)]

    axes = {"description_length": description_length, "name_length": name_length, "position": position.value}
    suffix = [
        f"{word}-{length}" for word, length in (("text", description_length), ("name", name_length)) if length
    ]
    for size, hand in product(sizes, hands):
        wrong = hand.wrong[: size - len(hand.right)]
        place = min(int(_SHARES.get(position, hand.share) * (len(wrong) + 1)), len(wrong))
        names = {tool.name: pad(tool).name for tool in hand.right}
        yield replace(
            hand.case,
            tools=[pad(tool) for tool in (*wrong[:place], *hand.right, *wrong[place:])],
            expected=[replace(call, name=names[call.name]) for call in hand.case.expected or ()],
            labels={
                **hand.case.labels,
                "sweep": {"size": size, "draw": hand.draw, "place": place + 1, **axes},
            },
            variant="/".join([f"{size}-tools", *suffix, position, f"draw-{hand.draw}"]),
        )


OWN_CASES = BUILT_IN_CASES  # SHIM
targets = choose_cases  # SHIM
expand = expand_cases  # SHIM
