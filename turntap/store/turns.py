"""Rows into turns."""

import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from turntap.classify.linking.retries import patience
from turntap.classify.stack import Stack
from turntap.classify.turn import Turn
from turntap.classify.verdict import ANSWERED, Blame, Code, Finding, Outcome
from turntap.store import spool
from turntap.store.database import Connection
from turntap.wire.neutral import Call

_SELECT = """
SELECT opening.id, r.name, s.arm, root.id, s.upstream, s.model, s.stack, s.channel, s.api,
       v.outcome, v.cause, v.blame, v.evidence, v.guess, l.outcomes, v.calls, v.valid, v.dialect, v.findings,
       v.tools_sent, v.offered, v.faithful, v.unrunnable AND NOT l.continued AND e.arm IS NULL,
       l.link, l.certain, l.continued, l.ended, l.gap, e.connection, e.source_turn, e.repeat,
       v.streamed, opening.started, e.ended - e.started, e.first_byte - e.started, v.prompt_tokens, v.output_tokens
FROM exchanges opening JOIN links l ON l.seq = opening.seq JOIN exchanges root ON root.seq = l.episode
JOIN verdicts v ON v.seq = l.deciding JOIN exchanges e ON e.seq = l.deciding
JOIN runs r ON r.id = opening.run JOIN settings s ON s.id = v.setting
"""
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
_IGNORED = Finding(
    Code.CALL_IGNORED,
    Blame.HARNESS,
    "The episode ends here: no later request carries a result for this call, or any complaint about it.",
    guess=True,
)


def read_turns(db: Connection, path: Path, clauses: str, parameters: Sequence[Any] = ()) -> Iterator[Turn]:
    folder, now = spool.folder_of(path), time.time()
    recording = tuple(name for name in spool.recorders_in(folder) if spool.is_alive(folder, name))
    for row in db.execute(_SELECT + clauses, parameters):
        (turn_id, run, arm, episode, upstream, model, stack, channel, api) = row[:9]
        (outcome, cause, blame, evidence, guess, outcomes, calls, valid, dialect, findings) = row[9:19]
        (tools_sent, offered, faithful, unrun, link, certain, continued, ended, gap, connection) = row[19:29]
        (source_turn, repeat, streamed, started, latency, first_byte, prompt_tokens, output_tokens) = row[29:]
        attempts = outcomes.split()
        exhausted = len(attempts) > 1 and outcome not in ANSWERED
        # Giving up is known only from silence, which counts once it has lasted or the recorder has gone.
        settled = continued or now > ended + patience(gap) or not (connection or "").startswith(recording)
        found = _findings(findings) if findings else []
        if unrun and settled:
            found.append(_IGNORED)
        yield Turn(
            id=turn_id,
            run=run,
            arm=arm,
            episode=episode,
            upstream=upstream,
            model=model,
            stack=_stack(stack),
            channel=channel,
            api=api,
            outcome=Outcome.RETRY_EXHAUSTION if exhausted else _OUTCOMES[outcome],
            cause=cause,
            blame=blame and Blame(blame),
            evidence=f"All {len(attempts)} attempts failed. The last: {evidence}" if exhausted else evidence,
            guess=bool(guess),
            provisional=exhausted and not settled,
            attempt_outcomes=attempts,
            calls=[Call(**call) for call in orjson.loads(calls)] if calls else (),
            valid=None if valid is None else bool(valid),
            dialect=dialect,
            findings=found,
            tools_sent=bool(tools_sent),
            offered=bool(offered),
            faithful=bool(faithful),
            link=link,
            link_certain=bool(certain),
            source_turn=source_turn,
            repeat=repeat,
            streamed=bool(streamed),
            started=started,
            latency=latency,
            first_token=first_byte if streamed else None,
            prompt_tokens=prompt_tokens,
            output_tokens=output_tokens,
        )


@lru_cache(maxsize=256)
def _stack(encoded: str) -> Stack:
    return Stack(**orjson.loads(encoded))


def _findings(encoded: str) -> list[Finding]:
    return [
        Finding(Code(each["code"]), Blame(each["blame"]), each["evidence"], each["guess"])
        for each in orjson.loads(encoded)
    ]
