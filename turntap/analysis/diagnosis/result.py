"""The result of `turntap diagnose`: a diagnosis for each cause, and their JSON."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.classify.catalogue import CATALOGUE, Blame
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import FixContext, fix_text, server_fixes, workarounds
from turntap.wire.types import Json


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """One cause, the turns that it explains, and its fix."""

    fix_context: FixContext
    turns: int
    evidence: str  # that of the first example
    guess: bool
    examples: Sequence[str]  # turn ids
    runs: Sequence[str]
    notes: Sequence[str] = ()
    origin: str | None = None  # the turn whose broken call poisoned the history

    @property
    def cause(self) -> str:
        return self.fix_context.cause

    @property
    def blame(self) -> Blame:
        return self.fix_context.blame

    @property
    def headline(self) -> str:
        return CATALOGUE[self.cause].headline

    @property
    def steps(self) -> list[FixStep]:
        """The fix of the fault itself, and then the channel that avoids it."""
        return [*server_fixes(self.fix_context), *workarounds(self.fix_context)]

    def record(self) -> Json:
        return {
            "cause": self.cause,
            "blame": self.blame,
            "turns": self.turns,
            "headline": self.headline,
            "evidence": self.evidence,
            "guess": self.guess,
            "fix": fix_text(self.steps),
            "examples": list(self.examples),
            "origin": self.origin,
            "notes": list(self.notes),
            "runs": list(self.runs),
            "upstream": self.fix_context.upstream,
            "model": self.fix_context.model,
            "stack": self.fix_context.stack.name,
            "stack_version": self.fix_context.stack.version,
            "dialect": self.fix_context.dialect,
        }


@dataclass(frozen=True)
class Diagnoses:
    """Every diagnosis of a set of turns."""

    diagnoses: Sequence[Diagnosis]  # the one that explains most turns first
    turns: int
    runs: int
    notes: Sequence[str] = ()  # worth knowing, and no turn's first cause

    def record(self) -> Json:
        """Return the JSON. For a healthy run it is `{"diagnoses": []}` and no more."""
        record: Json = {"diagnoses": [diagnosis.record() for diagnosis in self.diagnoses]}
        if self.notes:
            record["notes"] = list(self.notes)
        return record if self.turns else record | {"empty": True}
