"""Words a change of server with which `healthy` fell, for the terminal, JSON and the viewer alike."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from turntap.analysis.diagnosis.server_changes import HealthFall
from turntap.analysis.statistics import Rate, format_rate, percent
from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import StackInfo
from turntap.stacks.definition import FixStep
from turntap.stacks.fixes import fix_text
from turntap.stacks.registry import STACKS
from turntap.store.scope import Scope, Subset
from turntap.text import counted, one_line
from turntap.times import format_time
from turntap.wire.types import Json

_OTHER_SETTINGS = {"tool_parser": "tool parser", "context_size": "context size"}
_MARKS_OF_WEIGHTS = {"quantisation": "quantisation", "trained_context": "trained context"}


@dataclass(frozen=True)
class ChangedServer:
    """A change of a server's version or template, and the fall in `healthy` that came with it."""

    fall: HealthFall
    subset: Subset | None = None  # its commands keep to this

    @property
    def old(self) -> StackInfo:
        return self.fall.last_before.stack

    @property
    def new(self) -> StackInfo:
        return self.fall.first_after.stack

    @property
    def changed(self) -> list[str]:
        """`version`, `template` or both."""
        old, new = self.old, self.new
        differs = {
            "version": old.version and new.version and (old.name, old.version) != (new.name, new.version),
            "template": old.template_hash and new.template_hash and old.template_hash != new.template_hash,
        }
        return [name for name, has_changed in differs.items() if has_changed]

    @property
    def headline(self) -> str:
        return f"The server's {' and '.join(self.changed)} changed, and healthy fell"

    @property
    def context(self) -> str:
        turn = self.fall.first_after
        return " · ".join(
            one_line(each, 80) for each in (f"run {turn.run}", turn.model, turn.upstream) if each
        )

    @property
    def fields(self) -> list[tuple[str, str]]:
        """A label and a sentence for each fact."""
        fall = self.fall
        causes = (f"{each.reason} {percent(each.before)} → {percent(each.after)}" for each in fall.causes)
        low, high = (round(-100 * each) for each in (fall.change.ci_high, fall.change.ci_low))
        fields = {
            "change": self._describe_change(),
            "also": ", ".join(self._differences(_OTHER_SETTINGS)),
            "when": f"between {format_time(fall.last_before.started)} and {format_time(fall.first_after.started)}",
            "healthy": f"{self._describe_rates()}: down {low} to {high} points",
            "rose": ", ".join(causes),
            "since": self._describe_next_change(),
        }
        return [(label, words) for label, words in fields.items() if words]

    @property
    def steps(self) -> list[FixStep]:
        turn, later = self.fall.first_after, self.fall.next_change
        if later:
            words = "See the faults of that time, and whether they have gone since:"
            return [
                FixStep(words, (self._command(turn.started, later.started), self._command(later.started)))
            ]
        command = self._command(turn.started)
        earlier = {"version": _name_version(self.old), "template": "the earlier chat template"}
        undo = f"Go back to {' with '.join(earlier[each] for each in self.changed)}"
        if settings := self._differences(_OTHER_SETTINGS):  # any of them may be the cause instead
            undo += f" and undo {' and '.join(settings)}"
        return [FixStep(f"{undo}, or fix the faults that came with the change:", (command,))]

    def _command(self, since: float, until: float | None = None) -> str:
        """Return the command that diagnoses that time."""
        run = self.fall.first_after.run
        scope, named = (self.subset.scope, self.subset.runs) if self.subset else (Scope(), ())
        arms = [each for each in named if each.startswith(f"{run}:")]
        window = replace(scope, since=since, until=until or scope.until)
        return shlex.join(["turntap", "diagnose", *map(one_line, arms or [run]), *window.flags()])

    @property
    def doubt(self) -> str | None:
        """Why the fall cannot be laid on the change, if it cannot."""
        if weights := self._differences(_MARKS_OF_WEIGHTS):
            return f"The model changed too: {', '.join(weights)}."
        if self._may_be_new_date():
            return "If the template prints the date, only that may have changed."
        if self.fall.has_recovered:
            return "It rose again with no other change of server, so the fall may have had another cause."
        return None if self.fall.is_proven else "That is too few episodes to rule out chance."

    @property
    def summary(self) -> str:
        turn = self.fall.first_after
        subject = (
            f"The server of {one_line(turn.model, 80) or 'the model'} in run {one_line(turn.run, 80)} changed"
        )
        change = f"{subject} by {format_time(turn.started)}: {self._describe_change()}."
        return " ".join(filter(None, (change, f"Healthy was {self._describe_rates()}.", self.doubt)))

    def record(self) -> Json:
        fall, turn = self.fall, self.fall.first_after
        return {
            "headline": self.headline,
            "evidence": self.summary,
            "changed": self.changed,
            **{name: getattr(turn, name) for name in ("run", "arm", "upstream", "model")},
            "before": _side_record(self.old, fall.before, fall.last_before.id, fall.last_before.started),
            "after": _side_record(self.new, fall.after, turn.id, turn.started),
            **{name: getattr(fall.change, name) for name in ("change", "ci_low", "ci_high")},
            "causes": {each.reason: {"before": each.before, "after": each.after} for each in fall.causes},
            "changed_again": fall.next_change and fall.next_change.started,
            "fix": fix_text(self.steps),
        }

    def _describe_change(self) -> str:
        words = {
            "version": f"{_name_version(self.old)} → {_name_version(self.new)}",
            "template": one_line(f"template {self.old.template_hash} → {self.new.template_hash}"),
        }
        return ", ".join(words[each] for each in self.changed)

    def _describe_rates(self) -> str:
        before, after = (
            f"{format_rate(rate)} in {counted(rate.episodes, 'episode')}"
            for rate in (self.fall.before, self.fall.after)
        )
        return f"{before} before, and {after} after"

    def _describe_next_change(self) -> str:
        turn = self.fall.next_change
        if turn is None:
            return ""
        is_back = (turn.stack.version, turn.stack.template_hash) == (self.old.version, self.old.template_hash)
        return f"it changed {'back' if is_back else 'again'} by {format_time(turn.started)}, turn {turn.id[:SHORT_ID]}"

    def _differences(self, labels: dict[str, str]) -> list[str]:
        values = ((label, getattr(self.old, name), getattr(self.new, name)) for name, label in labels.items())
        return [
            one_line(f"{label} {old} → {new}") for label, old, new in values if old and new and old != new
        ]

    def _may_be_new_date(self) -> bool:
        """Whether only a sample's hash changed, and midnight passed meanwhile, here or in UTC."""
        stack = STACKS.get(self.new.name)
        # A look-up may be that old.
        times = (self.fall.last_before.started - 120, self.fall.first_after.started)
        is_new_day = any(
            len({datetime.fromtimestamp(each, zone).date() for each in times}) > 1 for zone in (None, UTC)
        )
        return bool(stack and stack.hashes_sample and self.changed == ["template"] and is_new_day)


def word_falls(falls: Iterable[HealthFall]) -> tuple[list[ChangedServer], list[str]]:
    """Return the changes with which `healthy` surely fell, and a note for each of the others."""
    changes = list(map(ChangedServer, falls))
    return [each for each in changes if not each.doubt], [each.summary for each in changes if each.doubt]


def _name_version(stack: StackInfo) -> str:
    title = STACKS[stack.name].title if stack.name in STACKS else stack.name
    return one_line(f"{title} {stack.version}", 80)


def _side_record(stack: StackInfo, healthy: Rate, turn: str, started: float) -> Json:
    server = {"stack": stack.name, "stack_version": stack.version, "template_hash": stack.template_hash}
    rate = {
        "healthy": healthy.episode_mean,
        "healthy_ci_low": healthy.ci_low,
        "healthy_ci_high": healthy.ci_high,
    }
    return (
        server
        | rate
        | {"episodes": healthy.episodes, "turns": healthy.turns, "turn": turn, "started": started}
    )
