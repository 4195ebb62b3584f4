"""Counting a group's turns as they stream by, without keeping them."""

from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from turntap.analysis import rates
from turntap.analysis.rates import Score
from turntap.classify.stack import Stack
from turntap.classify.turn import Turn
from turntap.classify.verdict import ANSWERED, Code, Outcome

QUANTITIES = ("latency", "first_token", "prompt_tokens", "output_tokens")


class Setting(NamedTuple):
    run: str
    arm: str
    model: str
    channel: str
    stack: Stack

    @classmethod
    def of(cls, turn: Turn) -> "Setting":
        return cls(turn.run, turn.arm, turn.model, turn.channel, turn.stack)


@dataclass(slots=True)
class EpisodeTally:
    offered: int = 0
    passed: int = 0  # of those offered
    counted: int = 0
    faithful: int = 0  # of those counted
    judged: int = 0
    valid: int = 0  # of those judged
    empty: int = 0

    def score(self, rate: str) -> Score:
        if rate == "naive":
            return Score(self.passed, self.offered)
        if rate == "fidelity":
            return Score(self.faithful, self.counted, self.empty)
        return Score(self.valid, self.judged, self.empty)

    def absorb(self, other: "EpisodeTally") -> None:
        for name in self.__slots__:
            setattr(self, name, getattr(self, name) + getattr(other, name))


class Tally:
    __slots__ = ("causes", "counts", "episodes", "findings", "outcomes", "samples", "settings")

    def __init__(self) -> None:
        self.settings: Counter[Setting] = Counter()
        self.episodes: defaultdict[str, EpisodeTally] = defaultdict(EpisodeTally)
        self.outcomes: Counter[Outcome] = Counter()
        self.causes: Counter[str] = Counter()
        self.findings: Counter[Code] = Counter()
        self.counts: Counter[str] = Counter()
        self.samples = {name: array("d") for name in QUANTITIES}

    def add(self, turn: Turn) -> None:
        self.settings[Setting.of(turn)] += 1
        self.outcomes[turn.outcome] += 1
        self.counts["attempts"] += len(turn.attempt_outcomes)
        if turn.provisional:
            self.counts["provisional"] += 1
        if turn.cause:
            self.causes[turn.cause] += 1
        if turn.findings:
            self.findings.update({finding.code for finding in turn.findings})
        if turn.outcome in ANSWERED:  # a quick refusal says nothing about speed
            for name, sample in self.samples.items():
                if (value := getattr(turn, name)) is not None:
                    sample.append(value)
        self._score(turn, self.episodes[turn.episode])

    def absorb(self, other: "Tally") -> None:
        for name in ("settings", "outcomes", "causes", "findings", "counts"):
            getattr(self, name).update(getattr(other, name))
        for name, sample in other.samples.items():
            self.samples[name].extend(sample)
        for name, episode in other.episodes.items():
            self.episodes[name].absorb(episode)

    def _score(self, turn: Turn, episode: EpisodeTally) -> None:
        if (passed := rates.naive(turn)) is None:
            self.counts["no_tools"] += 1
            return
        episode.offered += 1
        episode.passed += passed
        if (faithful := rates.fidelity(turn)) is None:
            self.counts["prompt_lost" if turn.outcome in ANSWERED else "unanswered"] += 1
            episode.empty += turn.outcome is Outcome.EMPTY and turn.measurable
            return
        episode.counted += 1
        episode.faithful += faithful
        if (valid := rates.call_validity(turn)) is not None:
            episode.judged += 1
            episode.valid += valid
        elif turn.attempted_call:
            self.counts["unjudged"] += 1
