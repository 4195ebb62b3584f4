"""Diagnoses and their verification in words, the same in the terminal and in Markdown."""

from turntap.analysis.change import LEAST_EPISODES, Change, Reading
from turntap.analysis.diagnosis import Diagnoses, Diagnosis
from turntap.analysis.diagnosis.recovered import Recovered
from turntap.analysis.diagnosis.verification import Conclusion, Tried, Verification
from turntap.classify.describe import SHORT_ID
from turntap.classify.verdict import Blame
from turntap.cli.output import NO_TURNS
from turntap.text import counted, one_line

FAULTS = {
    Blame.STACK: "the stack's fault",
    Blame.HARNESS: "the harness's fault",
    Blame.MODEL: "the model's fault",
    Blame.UNKNOWN: "blame unknown",
}
HEADINGS = ("channel", "good>", "fixed>", "broken>", "change (95%)")
STILL_WRONG = "still wrong"


def all_clear(found: Diagnoses) -> str:
    if not found.turns:
        return "There are no turns to diagnose." if found.notes else NO_TURNS
    return f"Found nothing wrong in {counted(found.turns, 'turn')}."


def share(diagnosis: Diagnosis, found: Diagnoses) -> str:
    return f"{diagnosis.turns:,} of {counted(found.turns, 'turn')}"


def setting(diagnosis: Diagnosis) -> str:
    case = diagnosis.case
    known = case.stack.name != "unknown"
    server = f"{case.server} {case.stack.version or ''}" if known else case.upstream
    parts = (diagnosis.cause, one_line(case.model, 80), one_line(server, 80))
    return " · ".join(filter(None, parts))


def examples(diagnosis: Diagnosis) -> list[str]:
    return [turn[:SHORT_ID] for turn in diagnosis.examples]


def runs(diagnosis: Diagnosis, found: Diagnoses) -> str:
    """Blank where all the turns are of one run."""
    return one_line(", ".join(diagnosis.runs)) if found.runs > 1 else ""


def evidence(diagnosis: Diagnosis) -> str:
    more = [*["That is a guess."] * diagnosis.guess, *diagnosis.notes]
    return " ".join([f"{diagnosis.evidence.rstrip('.')}.", *more]) if more else diagnosis.evidence


def scope(made: Verification) -> str:
    failing, passing = counted(len(made.sample.failing), "failing turn"), len(made.sample.passing)
    return f"Sent again: {failing}" + (f" and {passing:,} passing" if passing else "")


def cells(tried: Tried, made: Verification) -> list[str]:
    """Those under HEADINGS."""
    good = f"{tried.good + tried.still_passing:,} of {tried.failing + tried.passing:,}"
    if tried is made.control:
        return ["unchanged", good, "", "", ""]
    if tried.change is None:
        return [tried.channel, "not sent", "", "", ""]
    return [tried.channel, good, f"{tried.fixed:,}", f"{tried.broken:,}", _points(tried.change)]


def rule(made: Verification) -> str:
    """How the answers were judged."""
    prose = len(made.sample.may_be_prose)
    allowed = f", or prose in the {counted(prose, 'turn')} after a tool's result or first answered in prose"
    return f"Good is a valid call{allowed * bool(prose)}. The change is in points, paired with the unchanged request."


def sent_again(recovered: Recovered) -> str:
    return f"Asked turn {recovered.turn[:SHORT_ID]} again, the model wrote this before any parser saw it:"


def conclusion(made: Verification) -> str:
    if made.conclusion is Conclusion.CONTROL_PASSES:
        return "The control passes now: sent unchanged, every failing turn was good. No channel is needed."
    winner = made.winner
    if winner is None or winner.change is None:
        return _why_nothing_helped(made)
    result = f"{winner.channel} channel fixes {winner.fixed:,} of {counted(winner.failing, 'turn')}"
    if winner.passing or winner.broken:
        result = f"{winner.channel} channel fixes {counted(winner.fixed, 'turn')} and breaks {winner.broken or 'none'}"
    if winner.prose and winner.fixed == winner.good:
        result += f" ({counted(winner.calls, 'call')}, {counted(winner.prose, 'answer')})"
    if winner.change.verdict is Reading.BETTER:
        return f"Verified: the {result}. To use it:"
    few = winner.change.episodes < LEAST_EPISODES
    doubt = f"Proof takes {LEAST_EPISODES} episodes or more" if few else "That could still be chance"
    return f"The {result}. {doubt}. To try it:"


def _why_nothing_helped(made: Verification) -> str:
    if fault := made.next_fault:
        return (
            f"No channel helped yet: with them, most turns fail for another reason, {fault}. "
            f"`turntap diagnose {one_line(made.run)}` has its fix."
        )
    return "No channel helped. The cause itself needs mending, as above."


def _points(change: Change) -> str:
    points, low, high = (round(share * 100) for share in (change.change, change.ci_low, change.ci_high))
    return f"{f'{points:+}' if points else 0:>4} ({low} to {high})"
