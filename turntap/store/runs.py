"""Lists runs and their arms, and finds the ones that a user names."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any, NamedTuple

import orjson

from turntap.errors import InputError
from turntap.store.database import Connection, wrap_connection
from turntap.text import one_line

SIDE_KINDS = ("probe", "shrink", "verify")  # such runs are left out wherever no run is named
IN_RUN = "run = (SELECT id FROM runs WHERE name = :run)"


@dataclass(frozen=True)
class Run:
    """A run, with its counts of exchanges."""

    name: str
    kind: str  # recording, replay, bench, sweep, or one of SIDE_KINDS
    created: float
    plan: dict[str, Any] | None
    exchanges: int
    lost: int  # exchanges that were forwarded and could not be written
    unclassified: int  # exchanges on which the classifier failed
    waiting: int = 0  # exchanges in the backlog, not yet classified


@dataclass(frozen=True)
class Selection:
    """A run, or some of its arms."""

    run: str
    arms: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return f"{self.run}:{self.arms[0]}" if self.arms and len(self.arms) == 1 else self.run


def arm_name(upstream: str, model: str, channel: str) -> str:
    return f"{upstream.rpartition('://')[2]}/{model}/{channel}"


def save_plan(db: Connection, run_id: int, plan: dict[str, Any]) -> None:
    wrap_connection(db).table("runs").update(run_id, {"plan": orjson.dumps(plan).decode()})


def list_runs(db: Connection, unstored_losses: Mapping[str, int]) -> list[Run]:
    """Return every run, oldest first, with those that are known only by losses that are not stored yet."""
    rows = db.execute(
        """SELECT id, name, kind, created, plan, (SELECT count(*) FROM exchanges WHERE run = runs.id), lost,
                  (SELECT count(*) FROM unclassified CROSS JOIN exchanges USING (seq) WHERE run = runs.id)
           FROM runs ORDER BY created"""
    )
    backlog = db.execute("SELECT run, count(*) FROM backlog CROSS JOIN exchanges USING (seq) GROUP BY run")
    waiting = dict(backlog)
    found = {}
    for run_id, name, kind, created, encoded_plan, exchanges, lost, unclassified in rows:
        plan = encoded_plan and orjson.loads(encoded_plan)
        found[name] = Run(name, kind, created, plan, exchanges, lost, unclassified, waiting.get(run_id, 0))
    for name, lost in unstored_losses.items():
        run = found.get(name) or Run(name, "recording", time.time(), None, 0, 0, 0)
        found[name] = replace(run, lost=run.lost + lost)
    return list(found.values())


class RunTotals(NamedTuple):
    episodes: int
    turns: int


def list_arms(db: Connection, run: str) -> list[str]:
    query = f"SELECT arm FROM settings WHERE {IN_RUN} GROUP BY arm ORDER BY min(id)"
    return [arm for (arm,) in db.execute(query, {"run": run})]


def parse_selection(db: Connection, spec: str) -> Selection:
    """Parse RUN or RUN:ARM. An arm may be named by some of its parts, as `text` or `ollama/text`."""
    names = [name for (name,) in db.execute("SELECT name FROM runs ORDER BY created DESC")]
    if spec in names:
        return Selection(spec)
    run = max((name for name in names if spec.startswith(f"{name}:")), key=len, default=None)
    if run is None:
        close = get_close_matches(spec.partition(":")[0], names, n=1)
        advice = f"Did you mean {one_line(close[0])}? " if close else ""
        raise InputError(f"There is no run named {one_line(spec)}. {advice}`turntap runs` lists them.")
    wanted, arms = spec[len(run) + 1 :], list_arms(db, run)
    if wanted in arms:
        return Selection(run, (wanted,))
    parts = set(wanted.split("/"))
    matching = tuple(arm for arm in arms if parts <= set(arm.split("/")))
    if matching:
        return Selection(run, matching)
    listed = one_line(", ".join(arms), 600) or "none"
    raise InputError(f"Run {one_line(run)} has no arm {one_line(wanted)}. Name one of its arms: {listed}.")
