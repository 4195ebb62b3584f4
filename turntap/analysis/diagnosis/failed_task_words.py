"""Words a study's failed plays. The terminal, Markdown and the viewer all show these sentences."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from turntap.analysis.diagnosis.build import Diagnoses
from turntap.analysis.diagnosis.failed_tasks import FailedPlays, PlayEvidence
from turntap.text import counted, one_line

_WORDS = {
    PlayEvidence.SERVING_FAULT: "with a serving fault",
    PlayEvidence.SUSPECTED_SERVING_FAULT: "with a suspected serving fault",
    PlayEvidence.OTHER_FAULT: "with a harness or unknown fault",
    PlayEvidence.MODEL_FAULT: "with a fault of the model",
    PlayEvidence.TURN_CAP: "reached the turn cap",
    PlayEvidence.TIMED_OUT: "timed out",
    PlayEvidence.NO_REQUEST: "sent no request",
    PlayEvidence.NOT_CHECKED: "not fully checked",
    PlayEvidence.NO_CALL: "called no tool",
    PlayEvidence.NO_FAULT_SEEN: "with no fault seen",
}
_ADVICE = {
    PlayEvidence.NO_FAULT_SEEN: (
        "No fault seen is not proof that the model is at fault: a template, a sampling setting, a bug in the "
        "harness or the task's own check can fail a task and leave no sign. To tell, read the harness's output, and "
        "compare the same model on another stack or channel."
    ),
    PlayEvidence.TURN_CAP: "A play that reached the cap with no other fault may only need a higher --max-turns.",
    PlayEvidence.TIMED_OUT: "A play that timed out may only need a faster server, or a longer time limit.",
    PlayEvidence.NO_REQUEST: "A play that sent no request failed in the harness, or did not use the base URL.",
}


class FailedArmRow(NamedTuple):
    name: str
    share: str  # as "3 of 4"
    evidence: list[str]


class FailedTaskWords(NamedTuple):
    headline: str
    arms: list[FailedArmRow]
    advice: list[str]
    command: str  # prints the output of one failed play

    @property
    def all_advice(self) -> list[str]:
        return [*self.advice, f"`{self.command}` shows what the harness printed in one failed play."]

    def sentences(self) -> list[str]:
        arms = (f"{arm.name}: {arm.share} ({', '.join(arm.evidence)})." for arm in self.arms)
        return [f"{self.headline}.", *arms, *self.all_advice]


def word_failed_tasks(found: Diagnoses) -> FailedTaskWords | None:
    """Say how many plays failed, what turntap saw in them, and what to do. Return None if none failed."""
    if not found.tasks:
        return None
    names_run = found.runs > 1 or len({arm.run for arm in found.tasks}) > 1
    rows = [
        FailedArmRow(
            one_line(f"{arm.run}:{arm.arm}" if names_run else arm.arm, 400),
            f"{arm.failed:,} of {arm.plays:,}",
            [f"{count:,} {_WORDS[evidence]}" for evidence, count in arm.evidence.items()],
        )
        for arm in found.tasks
    ]
    failed = sum(arm.failed for arm in found.tasks)
    headline = f"The task failed in {failed:,} of {counted(found.plays, 'play')}"
    advice = [text for each, text in _ADVICE.items() if any(each in arm.evidence for arm in found.tasks)]
    return FailedTaskWords(headline, rows, advice, _output_command(found.tasks))


def _output_command(arms: Sequence[FailedPlays]) -> str:
    """Name a play in which no fault was seen, if there is one, since only its output can explain it."""
    arm = next((arm for arm in arms if PlayEvidence.NO_FAULT_SEEN in arm.evidence), arms[0])
    selection, label = one_line(f"{arm.run}:{arm.arm}", 400), one_line(arm.examples[0])
    return shlex.join(["turntap", "plays", selection, "--episode", label, "--full"])
