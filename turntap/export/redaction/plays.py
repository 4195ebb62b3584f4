"""Redacts what a study stores of its tasks: their text, their short names, and the harness's command and output."""

import re
from dataclasses import replace
from typing import Any

from turntap.classify.plays import read_play_note
from turntap.export.redaction.bodies import redact_data
from turntap.export.redaction.mask import Mask
from turntap.store.records import RunRecord
from turntap.store.runs import STUDY_KIND
from turntap.store.task_results import decode_result, holds_result
from turntap.wire.exchange import Exchange, PlayNote

_SHORTENED = re.compile(r".*-[0-9a-f]{8}")
_PRIVATE_IN_PLAN = ("tasks", "command")


class PlayRedactor:
    """Gives a task one name throughout an export, and two tasks two names, so that rates do not change."""

    def __init__(self, mask: Mask) -> None:
        self._mask = mask
        self._names: dict[str, str] = {}

    def redact_plan(self, run: RunRecord) -> dict[str, Any] | None:
        """Return the run's plan, with what a study's holds of the user's own text hidden."""
        plan = run.plan
        if run.kind != STUDY_KIND or plan is None:
            return plan
        return plan | {key: redact_data(plan[key], self._mask) for key in _PRIVATE_IN_PLAN if key in plan}

    def redact(self, original: Exchange, redacted: Exchange) -> Exchange:
        """Finish redacting an exchange of a play. `redacted` has had all that any exchange gets."""
        play = read_play_note(original)
        if play is None:
            return redacted
        name = self._rename(play)
        note = PlayNote(id=play["id"], arm=self._mask.hide_matches(play["arm"]), task=name)
        redacted = replace(redacted, episode_label=f"{name}#{original.repeat}", notes=redacted.notes.copy())
        redacted.notes["play"] = note
        if holds_result(original):
            task, output = (
                each.decode(errors="replace") for each in (original.request_body, original.response_body)
            )
            hidden = self._mask.hide_matches(task)
            # Two exports number their placeholders alike, and `compare` must not pair other tasks by them.
            shown = name if self._mask.strip else hidden if hidden == task else f"{hidden} ({name})"
            redacted.request_body, redacted.response_body = shown.encode(), self._hide_output(output).encode()
            if result := decode_result(original):  # a pattern may have matched its ending
                redacted.notes["task_result"] = {
                    "exit_status": result.exit_status,
                    "ending": str(result.ending),
                }
        return redacted

    def _hide_output(self, output: str) -> str:
        return self._mask.hide_value(output) if self._mask.strip else self._mask.hide_matches(output)

    def _rename(self, play: PlayNote) -> str:
        """Keep only a name that is its whole task. A shortened one may hold part of a secret, and match nothing."""
        name = play["task"]
        if name not in self._names:
            is_safe = not (self._mask.strip or _SHORTENED.fullmatch(name) or self._mask.still_matches(name))
            self._names[name] = name if is_safe else f"task-{play['id'][:8]}"
        return self._names[name]
