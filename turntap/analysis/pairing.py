"""Finding the turns on two sides that answer the same question."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle
from typing import NamedTuple

import orjson

from turntap.analysis.rates import Measure
from turntap.analysis.tally import Setting
from turntap.classify.turn import Turn
from turntap.classify.verdict import Outcome


class Trace(NamedTuple):
    """The little that a comparison keeps of a turn."""

    id: str
    source: str | None
    episode: str
    repeat: int
    setting: Setting
    outcome: Outcome
    tools: int | None  # a hash of the names called, in any order; None with no call
    calls: int | None  # the same, with the arguments
    prompt_tokens: int | None
    scores: tuple[bool | None, ...]  # by each measure


class Question(NamedTuple):
    """One source turn: each side's answers to it, in order of repeat."""

    a: Sequence[Trace]
    b: Sequence[Trace]

    def answers(self) -> Iterable[tuple[Trace, Trace]]:
        """Repeat against repeat. The side with fewer goes round again."""
        if len(self.a) < len(self.b):
            return zip(cycle(self.a), self.b)
        return zip(self.a, cycle(self.b))


class Pairing(NamedTuple):
    relation: str | None  # a key of RELATIONS; None where no turn pairs
    questions: list[Question]


_Key = Callable[[Trace], str | None]
RELATIONS: dict[str, tuple[_Key, _Key]] = {
    "same_source": (lambda a: a.source, lambda b: b.source),
    "b_replays_a": (lambda a: a.id, lambda b: b.source),
    "a_replays_b": (lambda a: a.source, lambda b: b.id),
}


def trace(turns: Iterable[Turn], measures: Sequence[Measure]) -> list[Trace]:
    settings: dict[Setting, Setting] = {}  # one copy of each, to save memory
    traces = []
    for turn in turns:
        setting = Setting.of(turn)
        calls = sorted(
            (
                call.name,
                orjson.dumps(
                    call.raw if call.arguments is None else call.arguments, option=orjson.OPT_SORT_KEYS
                ),
            )
            for call in turn.calls
        )
        traces.append(
            Trace(
                id=turn.id,
                source=turn.source_turn,
                episode=turn.episode,
                repeat=turn.repeat or 0,
                setting=settings.setdefault(setting, setting),
                outcome=turn.outcome,
                tools=hash(tuple(name for name, _ in calls)) if calls else None,
                calls=hash(tuple(calls)) if calls else None,
                prompt_tokens=turn.prompt_tokens,
                scores=tuple(measure(turn) for measure in measures),
            )
        )
    return traces


def pair(a: Sequence[Trace], b: Sequence[Trace]) -> Pairing:
    """By the relation that pairs the most turns."""

    def shared(relation: str) -> int:
        of_a, of_b = RELATIONS[relation]
        return len(set(map(of_a, a)).intersection(map(of_b, b)) - {None})

    relation = max(RELATIONS, key=shared)
    left, right = map(_by_question, (a, b), RELATIONS[relation])
    questions = [Question(answers, right[key]) for key, answers in left.items() if key in right]
    return Pairing(relation if questions else None, questions)


def _by_question(traces: Sequence[Trace], key_of: _Key) -> dict[str, list[Trace]]:
    answers = defaultdict(list)
    for each in sorted(traces, key=lambda each: each.repeat):
        if key := key_of(each):
            answers[key].append(each)
    return answers
